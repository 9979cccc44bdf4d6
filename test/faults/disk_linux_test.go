package faults

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// A limit on the size of the server's files stands in for a disk that fills with no warning.
func TestFailedDiskWriteIsExplainedAndLosesNothing(t *testing.T) {
	reviveAfter(t)
	loseStore(t)
	server, log := harness.Server(), logFromNow(t, harness.Server())
	logFile, err := os.Stat(server.LogPath())
	require.NoError(t, err)
	limit := uint64(logFile.Size()) + 2<<20
	require.NoError(t, unix.Prlimit(server.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}, nil))

	templates := harness.Admin().Tenantry.TenancyV1alpha1().WorkspaceTemplates()
	var acknowledged []string
	for len(acknowledged) < 200 && err == nil {
		template := &v1alpha1.WorkspaceTemplate{ObjectMeta: metav1.ObjectMeta{
			Name: harness.Name("filler"), Annotations: map[string]string{"filler": strings.Repeat("x", 100<<10)},
		}}
		if _, err = templates.Create(t.Context(), template, create); err == nil {
			acknowledged = append(acknowledged, template.Name)
		}
	}
	require.Error(t, err)
	require.NotEmpty(t, acknowledged)
	harness.Eventually(t, func(c *assert.CollectT) { assert.False(c, server.Running()) })
	assert.Contains(t, log(), "file too large")
	assert.Contains(t, log(), "If its disk is full, make room")

	require.NoError(t, server.Start(t.Context()))
	for _, name := range acknowledged {
		assert.NoError(t, templates.Delete(t.Context(), name, remove))
	}
}
