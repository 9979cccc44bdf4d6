// Package status turns outcomes into conditions and Events.
package status

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/store"
)

// ReasonRollingOut is on a Tenant or template whose latest change has not reached all of its workspaces.
const ReasonRollingOut = "RollingOut"

const (
	maxMessageBytes = 2048
	maxNamesListed  = 10
)

// Problem is an error with a reason for a condition.
type Problem struct {
	Reason, Message string
}

func (p *Problem) Error() string { return p.Message }

// Problemf returns a Problem.
func Problemf(reason, format string, args ...any) error {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Reason returns the reason of the first Problem in err. Any other error came from a call to a cluster.
func Reason(err error) string {
	if problem := (*Problem)(nil); errors.As(err, &problem) {
		return problem.Reason
	}
	return "ClusterError"
}

// Ready returns a Ready condition: True with the message if err is nil, and otherwise False with its reason.
func Ready(err error, message string) metav1.Condition {
	if err == nil {
		return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "Ready", Message: message}
	}
	message = strings.ReplaceAll(err.Error(), "\n", "; ")
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: Reason(err), Message: message}
}

// Set records conditions that were observed at a generation.
func Set(obj store.Object, generation int64, conditions ...metav1.Condition) {
	common := obj.CommonStatus()
	common.ObservedGeneration = generation
	for _, condition := range conditions {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(&common.Conditions, condition)
	}
}

// IsReady reports whether the object's Ready condition is True.
func IsReady(obj store.Object) bool {
	return meta.IsStatusConditionTrue(obj.CommonStatus().Conditions, v1alpha1.ConditionReady)
}

// SetOrRemove sets a condition at the observed generation, or removes its type if it is nil.
func SetOrRemove(obj store.Object, conditionType string, condition *metav1.Condition) {
	if condition == nil {
		meta.RemoveStatusCondition(&obj.CommonStatus().Conditions, conditionType)
	} else {
		Set(obj, obj.CommonStatus().ObservedGeneration, *condition)
	}
}

// Update is the table's Update, with an Event for each condition whose status or reason it changes.
func Update[T store.Kind](ctx context.Context, table *store.Table[T], recorder record.EventRecorder, obj T, change func(T)) (T, error) {
	var before []metav1.Condition
	updated, err := table.Update(ctx, obj, func(latest T) {
		before = slices.Clone(latest.CommonStatus().Conditions)
		change(latest)
	})
	if err == nil {
		recordTransitions(recorder, before, updated)
	}
	return updated, err
}

func recordTransitions(recorder record.EventRecorder, before []metav1.Condition, after store.Object) {
	for _, condition := range after.CommonStatus().Conditions {
		old := meta.FindStatusCondition(before, condition.Type)
		if old != nil && old.Status == condition.Status && old.Reason == condition.Reason {
			continue
		}
		kind := corev1.EventTypeWarning
		if slices.Contains([]string{"Ready", ReasonRollingOut, "Terminating"}, condition.Reason) {
			kind = corev1.EventTypeNormal
		}
		recorder.Event(&corev1.ObjectReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: reflect.TypeOf(after).Elem().Name(), Name: after.GetName(), UID: after.GetUID(),
		}, kind, condition.Reason, condition.Message)
	}
}

// Names lists the first few names in order, and counts the rest.
func Names(names []string) string {
	names = slices.Sorted(slices.Values(names))
	if len(names) <= maxNamesListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamesListed], ", "), len(names)-maxNamesListed)
}
