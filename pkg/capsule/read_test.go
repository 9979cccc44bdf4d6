package capsule

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
)

// savedForms returns the sample in the ways that people save manifests.
func savedForms(t testing.TB) map[string]string {
	t.Helper()
	must := func(data []byte, err error) string {
		require.NoError(t, err)
		return string(data)
	}
	clean := string(sample(t))
	var values []string
	for document := range strings.SplitSeq(clean, "---\n") {
		values = append(values, must(yaml.YAMLToJSON([]byte(document))))
	}
	list := `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(values, ",") + "]}"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness, text string) string {
		return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes([]byte(text)))
	}
	return map[string]string{
		"CRLF":                   crlf,
		"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
		"end markers":            strings.ReplaceAll(clean, "---\n", "...\n---\n") + "...\n",
		"BOM":                    "\ufeff" + crlf,
		"files with BOMs joined": "\ufeff" + strings.ReplaceAll(clean, "---\n", "---\n\ufeff"),
		"UTF-16LE":               utf16(unicode.LittleEndian, crlf),
		"UTF-16BE JSON":          utf16(unicode.BigEndian, list),
		"empty documents":        "---\n# nothing\n---\n" + clean + "---\n",
		"commented separators":   strings.ReplaceAll(clean, "---\n", "--- # next\n"),
		"no last line end":       strings.TrimSpace(clean),
		"YAML List":              must(yaml.JSONToYAML([]byte(list))),
		"JSON List with tabs":    "\ufeff" + must(json.MarshalIndent(json.RawMessage(list), "", "\t")),
		"JSON values in a row":   strings.Join(values, "\r\n"),
		"JSON array":             "[" + strings.Join(values, ",") + "]",
		"JSON documents":         strings.Join(values, "\n---\n"),
	}
}

func TestEverySavedFormGivesTheSameResult(t *testing.T) {
	want, err := translate(sample(t))
	require.NoError(t, err)
	for name, text := range savedForms(t) {
		t.Run(name, func(t *testing.T) {
			got, err := translate([]byte(text))
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestItemsTakeTheKindOfTheirList(t *testing.T) {
	objects, err := Read("in.json", strings.NewReader(`{"apiVersion": "v1", "kind": "NamespaceList", "items": [{"metadata": {"name": "a"}}]}`))
	require.NoError(t, err)
	require.Len(t, objects, 1)
	assert.Equal(t, "Namespace", objects[0].Kind)
}

func TestUnreadableFilesAreRefusedWithTheCause(t *testing.T) {
	const namespace = `{"apiVersion": "v1", "kind": "Namespace"}`
	for want, input := range map[string]string{
		"in.yaml: save it as UTF-8":                  "kind: caf\xe9",
		"put --- between the documents":              "kind: A\napiVersion: v1\nkind: B\n",
		`document 2: duplicate field "kind"`:         namespace + `{"kind": "A", "kind": "B"}`,
		"document 1: more follows its end":           "apiVersion: v1\nkind: Namespace\n...\nkind: B\n",
		"more follows":                               "# export\n" + namespace + "\n" + namespace,
		"document 1 is not a Kubernetes object":      "hello",
		"document 1 needs an apiVersion and a kind":  "spec: {}",
		"document 1, item 2 needs an apiVersion and": `{"apiVersion": "v1", "kind": "List", "items": [` + namespace + `, {}]}`,
		"document 2: yaml: line":                     "apiVersion: v1\nkind: Namespace\n---\na: [",
		"nested more than 8 deep":                    strings.Repeat(`{"apiVersion": "v1", "kind": "List", "items": [`, 9) + strings.Repeat("]}", 9),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Read("in.yaml", strings.NewReader(input))
			assert.ErrorContains(t, err, want)
		})
	}
}

// FuzzImport checks that any file ends in an error or in valid objects, the same each time, and that
// a restriction in the input leaves a restriction or a finding.
func FuzzImport(f *testing.F) {
	for _, text := range savedForms(f) {
		f.Add([]byte(text))
	}
	f.Add([]byte(withSpec(`rules: [{quota: [{name: a, hard: {pods: 1}}]}], runtimeClasses: {allowedRegex: a}`) + ownedNamespace("a", "")))
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Read("in.yaml", bytes.NewReader(data))
		if err != nil {
			return
		}
		result, err := Translate(objects)
		if err != nil {
			return
		}
		again, err := Translate(objects)
		require.NoError(t, err)
		require.Equal(t, result, again)

		sources := map[string]tenant{}
		for _, obj := range objects {
			var source tenant
			if obj.GroupVersionKind().Group == Group && obj.Kind == "Tenant" && kjson.UnmarshalCaseSensitivePreserveInts(obj.JSON, &source) == nil {
				sources[obj.Name] = source
			}
		}
		require.Len(t, result.Tenants, len(sources))
		for _, translated := range result.Tenants {
			from, policy := sources[translated.Name].Spec, translated.Spec.Policy
			assert.Equal(t, from.Cordoned, translated.Spec.Cordon != nil)
			assert.Equal(t, from.ContainerRegistries != nil, policy.AllowedRegistries != nil)
			assert.Equal(t, from.StorageClasses != nil, policy.StorageClasses != nil && policy.StorageClasses.Allowed != nil)
			if from.IngressOptions.AllowedHostnames != nil {
				assert.NotContains(t, policy.AllowedHosts, "*")
			}

			// What is applied is the printed text, and not the value.
			text, err := yaml.Marshal(translated)
			require.NoError(t, err)
			var applied v1alpha1.Tenant
			require.NoError(t, yaml.UnmarshalStrict(text, &applied))
			v1alpha1.SetObjectDefaults_Tenant(&applied)
			require.Empty(t, validation.Tenant(&applied))
		}
		for _, workspace := range result.Workspaces {
			assert.Equal(t, v1alpha1.DeletionRetain, workspace.Spec.DeletionPolicy)
		}
	})
}
