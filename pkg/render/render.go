// Package render computes what should exist in a workspace's namespace. It does no I/O.
package render

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
)

// Input is everything that a workspace's objects depend on.
type Input struct {
	Tenant    *v1alpha1.Tenant
	Workspace *v1alpha1.Workspace
	// Template and Secret return nil for a name that does not exist, or a Secret that is not shared.
	Template func(name string) *v1alpha1.WorkspaceTemplate
	Secret   func(name string) *corev1.Secret
	// Cluster names a member cluster, and is empty for the host.
	Cluster string
	Epoch   int64
}

// Phase orders the objects of a plan. Each phase is in force before the next begins.
type Phase int

const (
	// Guards limit what can be done in the namespace.
	Guards Phase = iota
	// Contents are there to be used.
	Contents
	// Access lets people in.
	Access
)

// PhaseOf returns the phase of a kind.
func PhaseOf(kind schema.GroupKind) Phase {
	switch kind {
	case QuotaKind.GroupKind(), schema.GroupKind{Kind: "LimitRange"}, networkPolicyKind.GroupKind():
		return Guards
	case RoleBindingKind.GroupKind():
		return Access
	default:
		return Contents
	}
}

// RoleBindingKind is the kind that grants access.
var RoleBindingKind = rbacv1.SchemeGroupVersion.WithKind("RoleBinding")

// QuotaKind is the kind that limits what a namespace holds.
var QuotaKind = corev1.SchemeGroupVersion.WithKind("ResourceQuota")

// Claim is a workspace's title to the namespace of its name.
type Claim struct {
	Name  string
	Owner types.UID
	// Predecessor is an earlier owner whose namespace may be taken back.
	Predecessor types.UID
	// Adopt allows taking any namespace of the name.
	Adopt bool
}

// ClaimOf returns a workspace's claim.
func ClaimOf(workspace *v1alpha1.Workspace) Claim {
	return Claim{Name: workspace.Name, Owner: workspace.UID, Predecessor: workspace.Status.PredecessorUID, Adopt: workspace.Spec.Adopt}
}

// Plan is what should exist for one workspace on one cluster.
type Plan struct {
	Claim
	Tenant string
	Stamp  Stamp
	// Labels and Annotations go on the namespace.
	Labels, Annotations map[string]string
	// Objects are in a stable order. They carry no namespace and none of Tenantry's marks; the applier adds those.
	Objects []*unstructured.Unstructured
	// Problems say what could not be rendered.
	Problems []error
	// Partial means that objects may be missing which are still wanted, so nothing but access may be pruned.
	Partial bool
}

// Part adds one feature's share to a plan, after the contents and before the bindings.
type Part func(in Input, plan *Plan)

// Renderer renders workspaces.
type Renderer struct {
	Parts []Part
}

// Render returns the plan for a workspace.
func (r *Renderer) Render(in Input) *Plan {
	workspace := in.Workspace
	plan := &Plan{
		Claim: ClaimOf(workspace), Tenant: in.Tenant.Name, Stamp: Stamp{},
		Labels: map[string]string{}, Annotations: map[string]string{},
	}
	plan.Stamp.add(in.Tenant, in.Tenant.Status.ExpiredThrough)
	plan.Stamp.add(workspace, workspace.Status.ExpiredThrough)
	if in.Epoch > 0 {
		plan.Stamp[epochKey] = in.Epoch
	}
	// Tenant and template metadata may set other levels to warn about or audit.
	level := string(in.Tenant.Spec.Policy.PodSecurity)
	plan.Labels["pod-security.kubernetes.io/warn"] = level

	addIsolation(in, plan)
	roles := addContents(in, plan)
	for _, part := range r.Parts {
		part(in, plan)
	}
	addBindings(in, roles, plan)

	maps.Copy(plan.Labels, plan.Marks())
	plan.Labels["pod-security.kubernetes.io/enforce"] = level
	plan.Annotations[v1alpha1.WorkspaceUIDAnnotation] = string(workspace.UID)
	if expires := workspace.Spec.Expires; expires != nil {
		plan.Annotations[v1alpha1.ExpiresAnnotation] = expires.UTC().Format(time.RFC3339)
	}
	return plan
}

// Marks are the labels of the namespace and of each object in the plan.
func (p *Plan) Marks() map[string]string {
	return map[string]string{v1alpha1.TenantLabel: p.Tenant, v1alpha1.WorkspaceLabel: p.Name}
}

// Find returns the plan's object of a kind and name, or nil.
func (p *Plan) Find(kind schema.GroupKind, name string) *unstructured.Unstructured {
	for _, obj := range p.Objects {
		if obj.GetName() == name && obj.GroupVersionKind().GroupKind() == kind {
			return obj
		}
	}
	return nil
}

// Add adds an object, unless an earlier source defines it.
func (p *Plan) Add(source string, obj *unstructured.Unstructured) {
	if p.Find(obj.GroupVersionKind().GroupKind(), obj.GetName()) != nil {
		p.Problems = append(p.Problems, status.Problemf("DuplicateResource", "%s defines %s %q, which is already defined", source, obj.GetKind(), obj.GetName()))
		return
	}
	p.Objects = append(p.Objects, obj)
}

// Manifest turns an object of a built-in kind into a manifest.
func Manifest(kind schema.GroupVersionKind, obj runtime.Object) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	// Only a type that has no JSON form can fail.
	utilruntime.Must(err)
	delete(content, "status")
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(kind)
	return manifest
}
