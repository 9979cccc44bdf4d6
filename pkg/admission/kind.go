package admission

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

type object[T any] interface {
	metav1.Object
	DeepCopy() T
}

type client[T, L any] interface {
	List(ctx context.Context, options metav1.ListOptions) (L, error)
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, options metav1.CreateOptions) (T, error)
	Update(ctx context.Context, obj T, options metav1.UpdateOptions) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// kind writes whole objects, since a field that someone adds, such as a match condition, can switch a rule off.
type kind[T object[T], L runtime.Object] struct {
	name        string
	client      client[T, L]
	setDefaults func(T)
	// adjust gives live the wanted content, and reports whether that changed it.
	adjust func(live, wanted T) bool
}

func (k kind[T, L]) sync(ctx context.Context, marks metav1.ObjectMeta, wanted []T) error {
	list, err := k.client.List(ctx, metav1.ListOptions{LabelSelector: labels.Set(marks.Labels).String()})
	if err != nil {
		return fmt.Errorf("listing each %s: %w", k.name, err)
	}
	present := map[string]T{}
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		live := item.(T)
		present[live.GetName()] = live
		return nil
	}); err != nil {
		return err
	}
	for _, obj := range wanted {
		obj = obj.DeepCopy()
		obj.SetLabels(labels.Merge(obj.GetLabels(), marks.Labels))
		obj.SetOwnerReferences(marks.OwnerReferences)
		k.setDefaults(obj)
		if live, found := present[obj.GetName()]; found {
			err = k.update(ctx, live, obj)
		} else {
			err = k.create(ctx, obj)
		}
		if err != nil {
			return fmt.Errorf("writing %s %q: %w", k.name, obj.GetName(), err)
		}
		delete(present, obj.GetName())
	}
	for name, live := range present {
		options := metav1.NewPreconditionDeleteOptions(string(live.GetUID()))
		if err := k.client.Delete(ctx, name, *options); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting %s %q: %w", k.name, name, err)
		}
	}
	return nil
}

// create also takes back an object that has lost its labels.
func (k kind[T, L]) create(ctx context.Context, wanted T) error {
	_, err := k.client.Create(ctx, wanted, metav1.CreateOptions{FieldManager: manager})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := k.client.Get(ctx, wanted.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	return k.update(ctx, live, wanted)
}

func (k kind[T, L]) update(ctx context.Context, live, wanted T) error {
	merged := labels.Merge(live.GetLabels(), wanted.GetLabels())
	marked := labels.Equals(merged, live.GetLabels()) && equality.Semantic.DeepEqual(live.GetOwnerReferences(), wanted.GetOwnerReferences())
	if changed := k.adjust(live, wanted); marked && !changed {
		return nil
	}
	live.SetLabels(merged)
	live.SetOwnerReferences(wanted.GetOwnerReferences())
	_, err := k.client.Update(ctx, live, metav1.UpdateOptions{FieldManager: manager})
	return err
}
