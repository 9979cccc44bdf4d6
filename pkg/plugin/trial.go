package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// guardedKind is a kind that the guardrails look into.
type guardedKind struct {
	apiVersion, kind, resource string
	// assigned are the fields of spec that the cluster filled in, or that hold in only one namespace.
	assigned []string
}

var guardedKinds = []guardedKind{
	{"v1", "Pod", "pods", []string{"nodeName", "serviceAccount", "serviceAccountName", "ephemeralContainers", "priority", "preemptionPolicy", "overhead"}},
	{"v1", "ReplicationController", "replicationcontrollers", nil},
	{"v1", "Service", "services", []string{"clusterIP", "clusterIPs", "healthCheckNodePort"}},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims", []string{"volumeName"}},
	{"apps/v1", "Deployment", "deployments", nil},
	{"apps/v1", "ReplicaSet", "replicasets", nil},
	{"apps/v1", "StatefulSet", "statefulsets", nil},
	{"apps/v1", "DaemonSet", "daemonsets", nil},
	{"batch/v1", "Job", "jobs", []string{"selector", "manualSelector", "template.metadata.labels"}},
	{"batch/v1", "CronJob", "cronjobs", nil},
	{"networking.k8s.io/v1", "Ingress", "ingresses", nil},
	{"gateway.networking.k8s.io/v1", "Gateway", "gateways", nil},
	{"gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes", nil},
	{"gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes", nil},
}

var guardrailRefusal = regexp.MustCompile(`(?s)ValidatingAdmissionPolicy 'tenantry-.*? denied request: (.*)`)

// specimen is a copy of an object that could be created in another namespace.
type specimen struct {
	resource schema.GroupVersionResource
	*unstructured.Unstructured
}

// guardrails leaves the judging to the cluster: it makes dry runs of copies in one of the tenant's workspaces.
// They are made as one of the tenant's people, since the guardrails do not bind a cluster admin.
func (a *arrival) guardrails(ctx context.Context, topic string) error {
	specimens, err := a.specimens(ctx)
	if err != nil || len(specimens) == 0 {
		return err
	}
	sibling := slices.IndexFunc(a.siblings, func(workspace v1alpha1.Workspace) bool {
		return isReady(&workspace) && workspace.DeletionTimestamp == nil
	})
	writer, found := writerOf(a.tenant)
	if sibling < 0 || !found || a.tenant.Spec.Cordon != nil {
		a.addf(unchecked, topic, "to try %s against its policy, tenant %q needs a ready workspace, an owner, admin or editor, and no cordon",
			count(len(specimens), "object"), a.tenant.Name)
		return nil
	}
	config := rest.CopyConfig(a.config)
	config.Impersonate, config.WarningHandlerWithContext = writer, rest.NoWarnings{}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	member := &session{kube: kube}
	_, errs := fanOut(specimens, func(s specimen) (struct{}, error) {
		body, err := json.Marshal(s.Object)
		if err == nil {
			err = member.at("POST", s.resource, a.siblings[sibling].Name).Param("dryRun", metav1.DryRunAll).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
		}
		return struct{}{}, err
	})
	passed, refused := 0, 0
	for i, err := range errs {
		name := specimens[i].GetKind() + "/" + specimens[i].GetName()
		// Names and quota are looked at after the policies.
		if err == nil || apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) && quotaRefusal.MatchString(err.Error()) {
			passed++
		} else if refusal := guardrailRefusal.FindStringSubmatch(err.Error()); refusal != nil {
			refused++
			a.addf(warns, topic, "%s: %s", name, refusal[1])
		} else if strings.Contains(err.Error(), "cannot impersonate") {
			return err
		} else {
			a.addf(unchecked, topic, "%s: %v", name, err)
		}
	}
	if refused > 0 {
		a.addf(warns, topic, "these objects stay, but new ones like them, and their pods, may be refused")
	}
	a.addf(informs, topic, "%d of %s passed the tenant's policy", passed, count(len(specimens), "object"))
	return nil
}

var quotaRefusal = regexp.MustCompile(`forbidden: (exceeded quota|failed quota|status unknown for quota)`)

// writerOf returns someone who may create workloads in each of the tenant's workspaces.
func writerOf(tenant *v1alpha1.Tenant) (rest.ImpersonationConfig, bool) {
	for _, member := range access.TenantGrants(tenant) {
		if member.Role != v1alpha1.RoleOwner && member.Role != v1alpha1.RoleAdmin && member.Role != v1alpha1.RoleEdit {
			continue
		}
		switch member.Kind {
		case v1alpha1.GroupKind:
			return rest.ImpersonationConfig{UserName: fieldManager, Groups: []string{member.Name}}, true
		case v1alpha1.ServiceAccountKind:
			return rest.ImpersonationConfig{UserName: serviceaccount.MakeUsername(member.Namespace, member.Name)}, true
		default:
			return rest.ImpersonationConfig{UserName: member.Name}, true
		}
	}
	return rest.ImpersonationConfig{}, false
}

func (a *arrival) specimens(ctx context.Context) ([]specimen, error) {
	found, errs := fanOut(guardedKinds, func(guarded guardedKind) ([]specimen, error) {
		kind := schema.FromAPIVersionAndKind(guarded.apiVersion, guarded.kind)
		resource := kind.GroupVersion().WithResource(guarded.resource)
		var list page
		if err := decode(a.at("GET", resource, a.namespace.Name).Do(ctx), &list); err != nil {
			return nil, ignoreNotFound(err)
		}
		objects, err := appendItems(nil, []page{list}, kind)
		var specimens []specimen
		for _, obj := range objects {
			if !writtenByTenantry(obj) && !madeByWorkload(obj) {
				specimens = append(specimens, specimen{resource, copyOf(obj, guarded.assigned)})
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

func copyOf(obj *unstructured.Unstructured, assigned []string) *unstructured.Unstructured {
	spec, _ := obj.Object["spec"].(map[string]any)
	for _, field := range assigned {
		unstructured.RemoveNestedField(spec, strings.Split(field, ".")...)
	}
	ports, _ := spec["ports"].([]any)
	for _, port := range ports {
		if port, isMap := port.(map[string]any); isMap {
			delete(port, "nodePort")
		}
	}
	copied := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	copied.SetGroupVersionKind(obj.GroupVersionKind())
	copied.SetName(obj.GetName())
	copied.SetAnnotations(obj.GetAnnotations())
	return copied
}
