// Package parameters resolves a template's parameters and substitutes them into its contents.
package parameters

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

var placeholder = regexp.MustCompile(`\$\{\w+\}`)

// Values are parameter values by name.
type Values map[string]string

// BuiltIn returns the values that every workspace has.
func BuiltIn(tenant, workspace string) Values {
	return Values{"tenant": tenant, "workspace": workspace}
}

// Compile prepares a pattern for matching whole values.
func Compile(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(pattern)
	if err == nil {
		compiled.Longest()
	}
	return compiled, err
}

// Matches reports whether the whole value matches. It compares the match with the value, because a pattern
// such as "a)|(b" could break out of anchors written around it.
func Matches(pattern, value string) bool {
	compiled, err := Compile(pattern)
	return err == nil && slices.Equal(compiled.FindStringIndex(value), []int{0, len(value)})
}

// With returns the values together with a template's parameters, from what was given or else from the defaults.
func (v Values) With(path *field.Path, declared []v1alpha1.Parameter, given map[string]string) (Values, field.ErrorList) {
	values := maps.Clone(v)
	var names []string
	var errs field.ErrorList
	for _, parameter := range declared {
		names = append(names, parameter.Name)
		value, set := given[parameter.Name]
		switch {
		case set && !Matches(parameter.Pattern, value):
			errs = append(errs, field.Invalid(path.Key(parameter.Name), value, fmt.Sprintf("must match the pattern %q", parameter.Pattern)))
		case set:
			values[parameter.Name] = value
		case parameter.Default != nil:
			values[parameter.Name] = *parameter.Default
		default:
			errs = append(errs, field.Required(path.Key(parameter.Name), "the template gives it no default"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			errs = append(errs, field.NotSupported(path, name, names))
		}
	}
	return values, errs
}

// Text replaces each ${name} that has a value, in one pass: a value is never searched for placeholders itself.
func (v Values) Text(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if value, known := v[match[2:len(match)-1]]; known {
			return value
		}
		return match
	})
}

// Metadata substitutes into the values of labels and annotations. Their keys are fixed.
func (v Values) Metadata(metadata *v1alpha1.NamespaceMetadata) *v1alpha1.NamespaceMetadata {
	metadata = metadata.DeepCopy()
	if metadata != nil {
		for _, entries := range []map[string]string{metadata.Labels, metadata.Annotations} {
			for key, value := range entries {
				entries[key] = v.Text(value)
			}
		}
	}
	return metadata
}

// Manifest parses a manifest and then substitutes into its string values, so that no value can add structure.
func (v Values) Manifest(raw runtime.RawExtension) (*unstructured.Unstructured, error) {
	manifest := &unstructured.Unstructured{}
	if err := json.Unmarshal(raw.Raw, &manifest.Object); err != nil {
		return nil, err
	}
	if manifest.Object == nil {
		return nil, errors.New("the manifest is empty")
	}
	v.substitute(manifest.Object)
	return manifest, nil
}

func (v Values) substitute(node any) any {
	switch node := node.(type) {
	case string:
		return v.Text(node)
	case []any:
		for i := range node {
			node[i] = v.substitute(node[i])
		}
	case map[string]any:
		for key := range node {
			node[key] = v.substitute(node[key])
		}
	}
	return node
}
