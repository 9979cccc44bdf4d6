package plugin

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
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
	// JSON leaves some control characters as they are. Outside its strings it has none but line ends.
	text := replaceSteering(string(data), func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return fmt.Sprintf(`\u%04x`, r)
	}) + "\n"
	if format.value != "json" {
		if data, err = yaml.JSONToYAML([]byte(text)); err != nil {
			return err
		}
		text = string(data)
	}
	_, err = io.WriteString(to.writer, text)
	return err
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
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta    `json:"metadata"`
	Spec            runtime.RawExtension `json:"spec"`
}

func manifestOf[Spec any](kind string, metadata metav1.ObjectMeta, spec Spec) (manifest, error) {
	raw, err := json.Marshal(spec)
	return manifest{TypeMeta: typeMeta(kind), Metadata: metadata, Spec: runtime.RawExtension{Raw: raw}}, err
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind}
}
