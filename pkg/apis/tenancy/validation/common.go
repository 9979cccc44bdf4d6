// Package validation checks Tenantry's objects by themselves, with no look at other objects or at the cluster.
package validation

import (
	"slices"
	"strings"
	"unicode"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// Limits, each well above real use.
const (
	MaxMembers      = 2000
	MaxResources    = 200
	MaxTemplates    = 32
	MaxListItems    = 100
	MaxSubjectBytes = 1024
	MaxTextBytes    = 256
	MaxValueBytes   = 4096
)

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
)

// Invalid turns the messages of a Kubernetes name check into field errors.
func Invalid(path *field.Path, value string, messages []string) field.ErrorList {
	var errs field.ErrorList
	for _, message := range messages {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

// Each checks a list of at most limit items, whose keys must differ. A longer list is refused unread.
func Each[T any, K comparable](path *field.Path, items []T, limit int, key func(T) K, check func(*field.Path, T) field.ErrorList) field.ErrorList {
	if len(items) > limit {
		return field.ErrorList{field.TooMany(path, len(items), limit)}
	}
	var errs field.ErrorList
	seen := make(sets.Set[K], len(items))
	for i, item := range items {
		errs = append(errs, check(path.Index(i), item)...)
		if k := key(item); seen.Has(k) {
			errs = append(errs, field.Duplicate(path.Index(i), k))
		} else {
			seen.Insert(k)
		}
	}
	return errs
}

// Names checks a set of strings with a Kubernetes name check.
func Names(path *field.Path, names []string, check func(string) []string) field.ErrorList {
	return Each(path, names, MaxListItems, func(name string) string { return name }, func(path *field.Path, name string) field.ErrorList {
		return Invalid(path, name, check(name))
	})
}

// OneOf checks an enum.
func OneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, value, allowed)}
}

// Text checks free text that will be shown in tables and messages.
func Text(path *field.Path, value string, limit int) field.ErrorList {
	switch {
	case len(value) > limit:
		return field.ErrorList{field.TooLong(path, "", limit)}
	case strings.ContainsFunc(value, unicode.IsControl):
		return field.ErrorList{field.Invalid(path, value, "must not contain control characters")}
	}
	return nil
}

func subject(path *field.Path, subject v1alpha1.Subject) field.ErrorList {
	errs := OneOf(path.Child("kind"), subject.Kind, v1alpha1.UserKind, v1alpha1.GroupKind, v1alpha1.ServiceAccountKind)
	switch {
	case subject.Name == "":
		errs = append(errs, field.Required(path.Child("name"), ""))
	case subject.Kind == v1alpha1.ServiceAccountKind:
		errs = append(errs, Invalid(path.Child("name"), subject.Name, apivalidation.ValidateServiceAccountName(subject.Name, false))...)
	default:
		errs = append(errs, Text(path.Child("name"), subject.Name, MaxSubjectBytes)...)
	}
	switch {
	case subject.Kind != v1alpha1.ServiceAccountKind && subject.Namespace != "":
		errs = append(errs, field.Forbidden(path.Child("namespace"), "only a ServiceAccount has a namespace"))
	case subject.Kind == v1alpha1.ServiceAccountKind && subject.Namespace == "":
		errs = append(errs, field.Required(path.Child("namespace"), "a ServiceAccount is named by its namespace and name"))
	case subject.Kind == v1alpha1.ServiceAccountKind:
		errs = append(errs, Invalid(path.Child("namespace"), subject.Namespace, validation.IsDNS1123Label(subject.Namespace))...)
	}
	return errs
}

func members(members []v1alpha1.Member, check func(*field.Path, v1alpha1.Member) *field.Error) field.ErrorList {
	key := func(member v1alpha1.Member) string { return member.Subject().String() + " as " + string(member.Role) }
	return Each(specPath.Child("members"), members, MaxMembers, key, func(path *field.Path, member v1alpha1.Member) field.ErrorList {
		errs := subject(path, member.Subject())
		if member.Role == "" {
			errs = append(errs, field.Required(path.Child("role"), "for example admin, edit or view"))
		} else if err := check(path, member); err != nil {
			errs = append(errs, err)
		}
		return errs
	})
}
