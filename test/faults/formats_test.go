package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenantry/tenantry/test/harness"
)

const allKinds = "tenants,workspaces,workspacetemplates,identitymappings,memberclusters"

// Each folder holds a snapshot that a release saved, and what that release served from it. Neither is ever edited.
func TestEveryStoredFormatOpensWhole(t *testing.T) {
	folders, err := filepath.Glob("testdata/format-*")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	reviveAfter(t)
	for _, folder := range folders {
		read := func(name string) []byte {
			content, err := os.ReadFile(filepath.Join(folder, name))
			require.NoError(t, err)
			return content
		}
		// The cluster must know of another store, so that the hold keeps the objects as they were saved.
		recordedTenant(t)
		restore(t, read("tenantry.snapshot"), embedded())
		waitHeld(t, harness.Person("anyone"))

		var then, now unstructured.UnstructuredList
		require.NoError(t, then.UnmarshalJSON(read("objects.json")))
		require.NoError(t, now.UnmarshalJSON([]byte(harness.Admin().MustKubectl(t, "", "get", allKinds, "-o=json"))))
		require.Len(t, now.Items, len(then.Items))
		for i, saved := range then.Items {
			served := now.Items[i]
			served.SetResourceVersion(saved.GetResourceVersion())
			assert.Equal(t, saved.Object["metadata"], served.Object["metadata"])
			assert.Equal(t, saved.Object["spec"], served.Object["spec"])
		}

		confirm(t)
		harness.WaitForReason(t, "kept-web", "Ready")
		waitAccess(t, harness.As("alice@example.com"), "kept-web", true)
	}
	loseStore(t)
}
