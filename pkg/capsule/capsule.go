// Package capsule translates Capsule's v1beta2 Tenants into Tenantry's objects. It does not talk to a cluster.
//
// Where a rule has no exact counterpart, the translation allows less than Capsule did. Where even that is not
// possible, the finding is Looser.
package capsule

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Capsule's API.
const (
	Group   = "capsule.clastix.io"
	Version = "v1beta2"
)

// Effect says how Tenantry will differ from Capsule.
type Effect string

const (
	// Looser means that a rule would no longer be enforced, or might not be.
	Looser Effect = "looser"
	// Stricter means that something which Capsule allowed will be refused.
	Stricter Effect = "stricter"
	// Note is a difference that neither allows nor refuses anything.
	Note Effect = "note"
)

// Finding is a field or an object that was not translated exactly.
type Finding struct {
	Effect Effect
	// Object is a kind and a name, as in "Tenant/shop".
	Object, Field, Message string
}

// Result is a translation.
type Result struct {
	Tenants    []*v1alpha1.Tenant
	Workspaces []*v1alpha1.Workspace
	Findings   []Finding
}

// Loosened counts the findings that are Looser.
func (r *Result) Loosened() int {
	count := 0
	for _, finding := range r.Findings {
		if finding.Effect == Looser {
			count++
		}
	}
	return count
}

// inventory is the input, by what each object is used for.
type inventory struct {
	tenants, namespaces map[string]Object
	// classes are by kind.
	classes map[string][]Object
}

// Translate turns Tenants into Tenants, and their namespaces into Workspaces that adopt them.
// Storage, ingress, priority and runtime classes among the objects serve to resolve selectors and patterns.
// With names, only those Tenants are translated.
func Translate(objects []Object, names ...string) (*Result, error) {
	result := &Result{}
	in := inventory{tenants: map[string]Object{}, namespaces: map[string]Object{}, classes: map[string][]Object{}}
	var errs []error
	for _, obj := range objects {
		errs = append(errs, in.add(obj, result))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(in.tenants) == 0 {
		instead := "the input is empty"
		if len(objects) > 0 {
			instead = fmt.Sprintf("%s has the apiVersion %q and the kind %q", objects[0].Source, objects[0].APIVersion, objects[0].Kind)
		}
		return nil, fmt.Errorf("found no Tenant of %s/%s; %s", Group, Version, instead)
	}
	claims := map[string]string{}
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(in.tenants))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if _, found := in.tenants[name]; !found {
			return nil, fmt.Errorf("found no Capsule Tenant %q", name)
		}
		t := &translation{inventory: in, result: result, claims: claims}
		if err := t.run(in.tenants[name]); err != nil {
			errs = append(errs, fmt.Errorf("%s: Tenant %q: %w", in.tenants[name].Source, name, err))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(in.namespaces)) {
		if tenant := in.namespaces[name].Labels[tenantLabel]; slices.Contains(names, tenant) && claims[name] == "" {
			result.skip(Note, in.namespaces[name], fmt.Sprintf("is labelled for tenant %q, which does not own it, and is left out", tenant))
		}
	}
	return result, nil
}

func (r *Result) skip(effect Effect, obj Object, message string) {
	name := obj.Name
	if obj.Namespace != "" {
		name = obj.Namespace + "/" + name
	}
	r.Findings = append(r.Findings, Finding{Effect: effect, Object: obj.Kind + "/" + name, Message: message})
}

func (in inventory) add(obj Object, result *Result) error {
	gvk := obj.GroupVersionKind()
	switch gvk.GroupKind().String() {
	case "Tenant." + Group:
		if gvk.Version != Version {
			return fmt.Errorf("%s: only %s can be imported, not %s; export it with: kubectl get tenants.%[2]s.%[4]s -o yaml", obj.Source, Version, gvk.Version, Group)
		}
		if first, repeated := in.tenants[obj.Name]; repeated {
			return fmt.Errorf("%s: Tenant %q is already defined in %s", obj.Source, obj.Name, first.Source)
		}
		in.tenants[obj.Name] = obj
	case "Namespace":
		in.namespaces[obj.Name] = obj
	case "StorageClass.storage.k8s.io", "IngressClass.networking.k8s.io", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io":
		in.classes[gvk.Kind] = append(in.classes[gvk.Kind], obj)
	case "RuleStatus." + Group, "QuantityLedger." + Group:
		// Capsule derives these from objects that are reported themselves.
	case "TenantOwner." + Group:
		result.skip(Stricter, obj, "is not imported; add the owner to spec.members of its tenants")
	case "CapsuleConfiguration." + Group:
		return result.configuration(obj)
	default:
		if gvk.Group == Group {
			result.skip(Looser, obj, "is not imported, so what it limits or distributes is lost; use spec.quotas, spec.resources or a WorkspaceTemplate")
		} else {
			result.skip(Note, obj, "is not Capsule's, and is left out")
		}
	}
	return nil
}
