package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const heading = "<!-- Generated from the types in pkg/apis by hack/update-openapi.sh. Do not edit. -->\n\n# API reference\n\n" +
	"Every kind is in `%s`, is cluster-scoped, and has a `status` subresource. `kubectl explain` shows the same text, and\n" +
	"[the OpenAPI document](../artifacts/openapi/tenantry.json) has it for generators. Server-side apply merges a list by its keys, or as a set;\n" +
	"any other list is replaced whole.\n\nKinds: %s.\n"

// ownPrefix starts the name of each of Tenantry's schemas.
var ownPrefix = strings.TrimSuffix(v1alpha1.Tenant{}.OpenAPIModelName(), "Tenant")

// markdown keeps a description from being read as markup, or from ending its table cell.
var markdown = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "_", `\_`, "$", `\$`, "\n\n", "<br>", "\n", "<br>")

// page describes each type once, after the first type that uses it.
type page struct {
	schemas map[string]*spec.Schema
	written map[string]bool
	text    []byte
}

func reference(document []byte, kinds []string) ([]byte, error) {
	var parsed spec3.OpenAPI
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, err
	}
	var links []string
	for _, kind := range kinds {
		links = append(links, link(kind))
	}
	p := &page{schemas: parsed.Components.Schemas, written: map[string]bool{}}
	p.text = fmt.Appendf(nil, heading, v1alpha1.SchemeGroupVersion, strings.Join(links, ", "))
	for _, kind := range kinds {
		p.writeType("##", kind)
	}
	return p.text, nil
}

func link(name string) string { return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name)) }

func (p *page) writeType(level, name string) {
	if p.written[name] {
		return
	}
	p.written[name] = true
	schema := p.schemas[ownPrefix+name]
	p.text = fmt.Appendf(p.text, "\n%s %s\n\n%s\n\n| Field | Type | Description |\n| --- | --- | --- |\n", level, name, markdown.Replace(schema.Description))
	var used []string
	for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
		if _, isKind := schema.Extensions["x-kubernetes-group-version-kind"]; isKind && (field == "apiVersion" || field == "kind") {
			continue
		}
		property := schema.Properties[field]
		facts := append([]string{typeName(property, &used)}, constraints(property, slices.Contains(schema.Required, field))...)
		p.text = fmt.Appendf(p.text, "| `%s` | %s | %s |\n", field, strings.Join(facts, "; "), markdown.Replace(property.Description))
	}
	for _, name := range used {
		p.writeType("###", name)
	}
}

// typeName also adds Tenantry's own types to used.
func typeName(schema spec.Schema, used *[]string) string {
	switch ref := strings.TrimPrefix(schema.Ref.String(), "#/components/schemas/"); {
	case strings.HasPrefix(ref, ownPrefix):
		*used = append(*used, ref[len(ownPrefix):])
		return link(ref[len(ownPrefix):])
	case ref != "":
		return ref[strings.LastIndexByte(ref, '.')+1:]
	case len(schema.AllOf) > 0:
		return typeName(schema.AllOf[0], used)
	case schema.Items != nil:
		return "list of " + typeName(*schema.Items.Schema, used)
	case schema.AdditionalProperties != nil:
		return "map of " + typeName(*schema.AdditionalProperties.Schema, used)
	case len(schema.Enum) > 0:
		var values []string
		for _, value := range schema.Enum {
			values = append(values, fmt.Sprintf("`%v`", value))
		}
		return strings.Join(values, " or ")
	default:
		return schema.Type[0]
	}
}

func constraints(schema spec.Schema, required bool) (facts []string) {
	if required {
		facts = append(facts, "required")
	}
	// The generator gives every field that is not a pointer its zero value as the default.
	if value, _ := json.Marshal(schema.Default); !slices.Contains([]string{"null", "{}", `""`, "0", "false"}, string(value)) {
		facts = append(facts, fmt.Sprintf("default `%s`", value))
	}
	if keys, ok := schema.Extensions.GetStringSlice("x-kubernetes-list-map-keys"); ok {
		facts = append(facts, "keyed by "+strings.Join(keys, ", "))
	}
	if listType, _ := schema.Extensions.GetString("x-kubernetes-list-type"); listType == "set" {
		facts = append(facts, "a set")
	}
	return facts
}
