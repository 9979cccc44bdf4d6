package plugin

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	yamlv3 "go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned/scheme"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value string
	words []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.words, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.words, value) {
		return fmt.Errorf("must be one of %s", strings.Join(c.words, ", "))
	}
	c.value = value
	return nil
}

func (c *choice) addTo(cmd *cobra.Command, name, shorthand, usage string, words ...string) {
	c.words = words
	cmd.Flags().VarP(c, name, shorthand, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// output is the -o flag.
type output struct{ choice }

func (o *output) addFlag(cmd *cobra.Command, more ...string) {
	o.addTo(cmd, "output", "o", "print in this format", append([]string{"json", "yaml"}, more...)...)
}

func (o *output) structured() bool { return o.value == "json" || o.value == "yaml" }

func encode[T any](to *console, format *output, value T) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	text := escapeInQuotes(data) + "\n"
	if format.value != "json" {
		if text, err = toYAML(text); err != nil {
			return err
		}
	}
	_, err = io.WriteString(to.writer, text)
	return err
}

// escapeInQuotes escapes the steering characters that encoders leave as they are. All but line ends must be in double quotes.
func escapeInQuotes(document []byte) string {
	return replaceSteering(string(document), func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return fmt.Sprintf(`\u%04x`, r)
	})
}

func toYAML(fromJSON string) (string, error) {
	data, err := yaml.JSONToYAML([]byte(fromJSON))
	if err != nil || escapeInQuotes(data) == string(data) {
		return string(data), err
	}
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(data, &document); err != nil {
		return "", err
	}
	quoteSteering(&document)
	data, err = yamlv3.Marshal(&document)
	return escapeInQuotes(data), err
}

func quoteSteering(node *yamlv3.Node) {
	if escapeInQuotes([]byte(node.Value)) != node.Value {
		node.Style = yamlv3.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteSteering(child)
	}
}

// object is a Tenant or a Workspace.
type object interface {
	metav1.Object
	runtime.Object
}

func encodeObject(to *console, format *output, obj object) error {
	// The typed client leaves the kind out.
	kinds, _, err := scheme.Scheme.ObjectKinds(obj)
	if err != nil {
		return err
	}
	obj.GetObjectKind().SetGroupVersionKind(kinds[0])
	obj.SetManagedFields(nil)
	return encode(to, format, obj)
}

// acting completes a command that acts on one object. With -o it prints that object, and its messages make way.
func (s *session) acting(cmd *cobra.Command, run func(ctx context.Context, args []string) (object, error)) *cobra.Command {
	var format output
	format.addFlag(cmd)
	cmd.RunE = s.connected(func(ctx context.Context, args []string) error {
		stdout := s.out
		if format.structured() {
			s.out = s.err
		}
		obj, err := run(ctx, args)
		if err != nil || !format.structured() {
			return err
		}
		return encodeObject(stdout, &format, obj)
	})
	return cmd
}

// list is what kubectl prints for several objects.
type list[T any] struct {
	metav1.TypeMeta `json:",inline"`
	Items           []T `json:"items"`
}

func listOf[T any](items []T) list[T] {
	return list[T]{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: append([]T{}, items...)}
}

// manifest is an object as a person would write it, with no status.
type manifest[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

func manifestOf[Spec any](kind, name string, spec Spec) manifest[Spec] {
	return manifest[Spec]{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind},
		Metadata: metav1.ObjectMeta{Name: name}, Spec: spec,
	}
}
