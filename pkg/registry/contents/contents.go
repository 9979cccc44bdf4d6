// Package contents checks the manifests of Tenants and WorkspaceTemplates against the cluster, as they are written.
package contents

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/parameters"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/render"
	"github.com/tenantry/tenantry/pkg/status"
)

const (
	parallelChecks = 8
	checkTimeout   = 20 * time.Second
	// valuesTimeout is short, since a slow cluster must not fail the create of a workspace.
	valuesTimeout = 2 * time.Second
)

// Source is a template's spec, or a tenant's contents in the same form.
type Source = v1alpha1.WorkspaceTemplateSpec

// Checker checks contents.
type Checker struct {
	Host       *provision.Cluster
	Authorizer authorizer.UnconditionalAuthorizer
	// Namespace is where manifests are tried out, by dry runs.
	Namespace string
}

// Normalize spells each manifest one way, so that the order of its keys is no change to the spec.
func Normalize(contents *v1alpha1.Contents) {
	for i, raw := range contents.Resources {
		if manifest, err := parameters.Values(nil).Manifest(raw); err == nil {
			if encoded, err := json.Marshal(manifest.Object); err == nil {
				contents.Resources[i] = runtime.RawExtension{Raw: encoded}
			}
		}
	}
}

// Check adds to errs what the cluster has against the manifests and roles that are new in source,
// and the rights in them that the request's user could not grant directly.
func (c *Checker) Check(ctx context.Context, source, old Source, errs field.ErrorList) (field.ErrorList, error) {
	if len(source.Resources) > validation.MaxResources || len(source.Roles) > validation.MaxListItems {
		return errs, nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	values := validation.SampleValues(source.Parameters)
	var undefaulted []string
	for _, parameter := range source.Parameters {
		if parameter.Default == nil {
			undefaulted = append(undefaulted, parameter.Name)
		}
	}
	sameParameters := apiequality.Semantic.DeepEqual(source.Parameters, old.Parameters)

	var checks []func() (*field.Error, error)
	for i, raw := range source.Resources {
		path := field.NewPath("spec", "resources").Index(i)
		written, invalid := validation.Manifest(path, raw)
		if len(invalid) > 0 || sameParameters && slices.ContainsFunc(old.Resources, func(was runtime.RawExtension) bool { return bytes.Equal(was.Raw, raw.Raw) }) {
			continue
		}
		checks = append(checks, func() (*field.Error, error) {
			manifest, err := values.Manifest(raw)
			if err != nil {
				return nil, err
			}
			if manifest.GroupVersionKind() != written.GroupVersionKind() {
				return field.Forbidden(path, "apiVersion and kind cannot hold parameters"), nil
			}
			refusal, err := c.try(ctx, path, manifest)
			// A made-up value may be wrong for its field. Each workspace's own value is tried when it is set.
			if refusal != nil && uses(raw, undefaulted) && refusal.Type == field.ErrorTypeInvalid && !strings.Contains(refusal.Detail, "strict decoding error") {
				refusal = nil
			}
			if refusal != nil || err != nil {
				return refusal, err
			}
			return c.checkRights(ctx, path, written, source)
		})
	}
	for i, role := range source.Roles {
		if !slices.ContainsFunc(old.Roles, func(was v1alpha1.TemplateRole) bool { return apiequality.Semantic.DeepEqual(was, role) }) {
			checks = append(checks, func() (*field.Error, error) {
				path, manifest := field.NewPath("spec", "roles").Index(i), render.RoleManifest(role)
				if refusal, err := c.try(ctx, path, manifest); refusal != nil || err != nil {
					return refusal, err
				}
				return c.checkRights(ctx, path, manifest, source)
			})
		}
	}
	refusals, err := runAll(checks)
	if err != nil {
		err = apierrors.NewServiceUnavailable(fmt.Sprintf("the cluster could not check the manifests: %v", err))
	}
	return append(errs, refusals...), err
}

// CheckValues tries the parts of a template that the given parameters change.
func (c *Checker) CheckValues(ctx context.Context, path *field.Path, template *v1alpha1.WorkspaceTemplate, values parameters.Values, given map[string]string) field.ErrorList {
	var changed []string
	for _, parameter := range template.Spec.Parameters {
		if value, set := given[parameter.Name]; set && (parameter.Default == nil || value != *parameter.Default) {
			changed = append(changed, parameter.Name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, valuesTimeout)
	defer cancel()
	var checks []func() (*field.Error, error)
	for _, raw := range template.Spec.Resources {
		if manifest, err := values.Manifest(raw); err == nil && uses(raw, changed) {
			checks = append(checks, func() (*field.Error, error) { return c.try(ctx, path, manifest) })
		}
	}
	// If the cluster does not answer, the workspace's status will report what it later refuses.
	refusals, _ := runAll(checks)
	return append(refusals, validation.NamespaceMetadata(path, values.Metadata(template.Spec.NamespaceMetadata))...)
}

func uses(raw runtime.RawExtension, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(raw.Raw, []byte("${"+name+"}")) })
}

func (c *Checker) try(ctx context.Context, path *field.Path, manifest *unstructured.Unstructured) (*field.Error, error) {
	err := c.Host.Try(ctx, c.Namespace, render.Tidy(manifest))
	var problem *status.Problem
	switch {
	case errors.As(err, &problem):
		return field.Forbidden(path, problem.Message), nil
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return field.Invalid(path, field.OmitValueType{}, err.Error()), nil
	default:
		return nil, err
	}
}

func runAll(checks []func() (*field.Error, error)) (field.ErrorList, error) {
	refusals := make(field.ErrorList, len(checks))
	var group errgroup.Group
	group.SetLimit(parallelChecks)
	for i, check := range checks {
		group.Go(func() (err error) {
			refusals[i], err = check()
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(refusals, func(refusal *field.Error) bool { return refusal == nil }), err
}
