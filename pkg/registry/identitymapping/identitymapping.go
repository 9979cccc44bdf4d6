// Package identitymapping holds what is particular to serving IdentityMappings.
package identitymapping

import (
	"context"
	"fmt"
	"strings"
	"time"

	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/access"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/identity/aws"
	"github.com/tenantry/tenantry/pkg/registry"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

type (
	mapping = v1alpha1.IdentityMapping
	write   = registry.Write[*mapping]
)

// Registry is what serving IdentityMappings depends on.
type Registry struct {
	Mappings *aws.Mappings
	Recorder record.EventRecorder
	// SignInOff makes each write warn that the mapping has no effect yet.
	SignInOff bool
}

// Kind describes IdentityMappings.
func (r *Registry) Kind() *registry.Kind[*mapping] {
	return &registry.Kind[*mapping]{
		Table: r.Mappings.Table, Name: "IdentityMapping", ShortNames: []string{"idm"},
		Columns: []registry.Column[*mapping]{
			{Name: "ARN", Description: "The principal, in canonical form.", Cell: func(_ access.Caller, m *mapping) string { return m.Status.CanonicalARN }},
			{Name: "Username", Description: "Its name in the cluster.", Cell: func(_ access.Caller, m *mapping) string { return m.Spec.Username }},
			{Name: "Groups", Description: "Its groups in the cluster.", Cell: func(_ access.Caller, m *mapping) string { return strings.Join(m.Spec.Groups, ",") }},
		},
		Fields: map[string]registry.Field[*mapping]{
			"status.canonicalARN": {Value: func(m *mapping) string { return m.Status.CanonicalARN }, Index: r.Mappings.OfPrincipal},
		},
		Prepare:  r.prepare,
		Validate: func(m, _ *mapping) field.ErrorList { return validation.IdentityMapping(m) },
		Checks:   []registry.Check[*mapping]{r.checkNames, r.checkUnique},
	}
}

// prepare stores the status with the spec, since a mapping is in force from that same write.
func (r *Registry) prepare(ctx context.Context, w *write) error {
	if w.Deleting() {
		return nil
	}
	generation := int64(1)
	if !w.Creating() {
		if generation = w.Old.Generation; !apiequality.Semantic.DeepEqual(w.New.Spec, w.Old.Spec) {
			generation++
		}
	}
	r.describe(w.New, generation)
	if r.SignInOff {
		warning.AddWarning(ctx, "", "the mapping signs nobody in until the server has --aws-cluster-id")
	}
	return w.Txn.Lock(ctx, "principal/"+w.New.Status.CanonicalARN)
}

func (r *Registry) describe(m *mapping, generation int64) {
	m.Status.CanonicalARN = aws.CanonicalARN(m)
	err := r.Mappings.SystemNames.Check(m.Spec.Username, m.Spec.Groups[:min(len(m.Spec.Groups), validation.MaxListItems)])
	if err != nil {
		err = status.Problemf("NameNotAllowed", "%v", err)
	}
	status.Set(m, generation, status.Ready(err, "the principal is mapped"))
}

func (r *Registry) checkNames(_ context.Context, w *write) error {
	// A mapping that an earlier setting allowed must still be able to lose a finalizer.
	if len(w.Errors) > 0 || !w.Creating() && apiequality.Semantic.DeepEqual(w.New.Spec, w.Old.Spec) {
		return nil
	}
	refuse := func(path *field.Path, err error) {
		if err != nil {
			w.Errors = append(w.Errors, field.Forbidden(path, err.Error()))
		}
	}
	refuse(field.NewPath("spec", "username"), r.Mappings.SystemNames.CheckUser(w.New.Spec.Username))
	for i, group := range w.New.Spec.Groups {
		refuse(field.NewPath("spec", "groups").Index(i), r.Mappings.SystemNames.CheckGroup(group))
	}
	return nil
}

func (r *Registry) checkUnique(_ context.Context, w *write) error {
	arn := w.New.Status.CanonicalARN
	for _, other := range r.Mappings.OfPrincipal(arn) {
		if other.Name != w.New.Name {
			w.Errors = append(w.Errors, field.Invalid(field.NewPath("spec", "aws"), arn,
				fmt.Sprintf("IdentityMapping %q already maps this principal; change that one, or delete it first", other.Name)))
		}
	}
	return nil
}

// StatusLoop keeps each status true when the server's settings change, or someone writes to it.
func (r *Registry) StatusLoop() *worker.Loop {
	table := r.Mappings.Table
	loop := &worker.Loop{Name: "identitymappings", Workers: 1, All: table.Names}
	loop.Reconcile = func(ctx context.Context, name string) (time.Duration, error) {
		stored := table.Get(name)
		if stored == nil {
			return 0, nil
		}
		_, err := status.Update(ctx, table, r.Recorder, stored, func(latest *mapping) { r.describe(latest, latest.Generation) })
		return 0, err
	}
	table.OnChange(func(old, current *mapping) {
		if old != nil && current != nil {
			loop.Add(current.Name)
		}
	})
	return loop
}
