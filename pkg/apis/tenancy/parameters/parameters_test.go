package parameters

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestPatternsMatchWholeValues(t *testing.T) {
	for _, test := range []struct {
		pattern, value string
		matches        bool
	}{
		{"[a-z]+", "web", true},
		{"[a-z]+", "web1", false},
		{"[a-z]+", "web\n", false},
		{"a|ab", "ab", true},
		{"a|b", "ab", false},
		{"(?m)^a$", "a\nb", false},
		{"a*", "", true},
		{"a)|(.*", "b", false},
	} {
		assert.Equal(t, test.matches, Matches(test.pattern, test.value), "%q against %q", test.value, test.pattern)
	}
}

func TestTextReplacesOnlyKnownNamesOnce(t *testing.T) {
	values := Values{"a": "${b}", "b": "B"}
	assert.Equal(t, "${b} B ${c} $a ${a:-x} $B", values.Text("${a} ${b} ${c} $a ${a:-x} $${b}"))
}

func FuzzValueStaysText(f *testing.F) {
	for _, seed := range []string{"", `"}, "kind": "Secret`, "${value}", "$1", "a\n---\nb: c", "\x00\xff"} {
		f.Add(seed)
	}
	raw := runtime.RawExtension{Raw: []byte(`{"kind":"ConfigMap","count":9007199254740993,"data":{"${value}":"<${value}>"},"list":["${value}"]}`)}
	f.Fuzz(func(t *testing.T, value string) {
		manifest, err := Values{"value": value}.Manifest(raw)
		require.NoError(t, err)
		assert.Equal(t, map[string]any{
			"kind": "ConfigMap", "count": int64(9007199254740993), "data": map[string]any{"${value}": "<" + value + ">"}, "list": []any{value},
		}, manifest.Object)
	})
}
