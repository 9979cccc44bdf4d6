package plugin

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenantry/tenantry/pkg/worker"
)

// guardedKind is a kind that the guardrails look into.
type guardedKind struct {
	apiVersion, kind, resource string
	// assigned is a field of spec that the cluster fills in, and that a tenant may not.
	assigned string
}

var guardedKinds = []guardedKind{
	{"v1", "Pod", "pods", "nodeName"},
	{"v1", "ReplicationController", "replicationcontrollers", ""},
	{"v1", "Service", "services", ""},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims", "volumeName"},
	{"apps/v1", "Deployment", "deployments", ""},
	{"apps/v1", "ReplicaSet", "replicasets", ""},
	{"apps/v1", "StatefulSet", "statefulsets", ""},
	{"apps/v1", "DaemonSet", "daemonsets", ""},
	{"batch/v1", "Job", "jobs", ""},
	{"batch/v1", "CronJob", "cronjobs", ""},
	{"networking.k8s.io/v1", "Ingress", "ingresses", ""},
	{"gateway.networking.k8s.io/v1", "Gateway", "gateways", ""},
	{"gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes", ""},
	{"gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes", ""},
}

// specimen is an object as it would be created again.
type specimen struct {
	resource schema.GroupVersionResource
	*unstructured.Unstructured
}

// guardrails tries what is in the namespace against the tenant's policy.
func (a *arrival) guardrails(ctx context.Context, topic string) error {
	specimens, err := a.specimens(ctx)
	if err != nil || len(specimens) == 0 {
		return err
	}
	judge, passed := newJudge(a.tenant, a.namespace.Name), 0
	for _, s := range specimens {
		name := s.GetKind() + "/" + s.GetName()
		refusals, err := judge.refusals(ctx, s)
		if err != nil {
			a.addf(unchecked, topic, "%s: %v", name, err)
		} else if len(refusals) == 0 {
			passed++
		}
		for _, refusal := range refusals {
			a.addf(warns, topic, "%s: %s", name, refusal)
		}
	}
	if passed < len(specimens) {
		a.addf(warns, topic, "these objects stay, but new ones like them, and their pods, may be refused")
	}
	a.addf(informs, topic, "%d of %s passed the tenant's policy", passed, count(len(specimens), "object"))
	return nil
}

func (a *arrival) specimens(ctx context.Context) ([]specimen, error) {
	found, errs := fanOut(guardedKinds, func(guarded guardedKind) ([]specimen, error) {
		kind := schema.FromAPIVersionAndKind(guarded.apiVersion, guarded.kind)
		resource := kind.GroupVersion().WithResource(guarded.resource)
		var list page
		if err := decode(a.at("GET", resource, a.namespace.Name).Do(ctx), &list); err != nil {
			return nil, worker.IgnoreGone(err)
		}
		objects, err := appendItems(nil, []page{list}, kind)
		var specimens []specimen
		for _, obj := range objects {
			if !writtenByTenantry(obj) && !madeByWorkload(obj) {
				unstructured.RemoveNestedField(obj.Object, "spec", guarded.assigned)
				obj.SetLabels(nil)
				specimens = append(specimens, specimen{resource, obj})
			}
		}
		return specimens, err
	})
	return slices.Concat(found...), errors.Join(errs...)
}

// madeByWorkload reports whether the object comes from the template of another that is tried itself.
func madeByWorkload(obj metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(obj)
	return owner != nil && slices.ContainsFunc(guardedKinds, func(kind guardedKind) bool { return kind.apiVersion == owner.APIVersion && kind.kind == owner.Kind })
}
