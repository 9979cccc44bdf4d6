package programs

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const script = "#!/bin/sh\n"

// published returns a set that downloads from the returned files, on a machine with an empty cache and no conda.
func published(t *testing.T) (Set, fstest.MapFS) {
	t.Helper()
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	files := fstest.MapFS{
		"tool":        {Data: []byte(script)},
		"tool.sha256": {Data: fmt.Appendf(nil, "%x\n", sha256.Sum256([]byte(script)))},
	}
	server := httptest.NewServer(http.FileServerFS(files))
	t.Cleanup(server.Close)
	return Set{Name: "tool", Programs: []string{"tool"}, version: "1", folderEnv: "TOOL_BIN", fetch: release(server.URL).download}, files
}

func TestProgramIsDownloadedOnce(t *testing.T) {
	set, files := published(t)
	path, err := set.Path(t.Context(), "tool")
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, script, string(content))

	clear(files)
	again, err := set.Path(t.Context(), "tool")
	require.NoError(t, err)
	assert.Equal(t, path, again)
}

func TestBadDownloadIsRefusedAndTriedAgain(t *testing.T) {
	set, files := published(t)
	good := files["tool"]

	files["tool"] = &fstest.MapFile{Data: []byte("truncated")}
	_, err := set.Path(t.Context(), "tool")
	require.ErrorContains(t, err, "has checksum")

	delete(files, "tool")
	_, err = set.Path(t.Context(), "tool")
	require.ErrorContains(t, err, "404")

	files["tool"] = good
	_, err = set.Path(t.Context(), "tool")
	require.NoError(t, err)
}

func TestNamedFolderComesFirst(t *testing.T) {
	set, _ := published(t)
	folder := t.TempDir()
	t.Setenv("TOOL_BIN", folder)
	_, err := set.Path(t.Context(), "tool")
	require.ErrorContains(t, err, "TOOL_BIN must name a folder with [tool]")

	own := filepath.Join(folder, "tool")
	require.NoError(t, os.WriteFile(own, []byte(script), 0o755))
	path, err := set.Path(t.Context(), "tool")
	require.NoError(t, err)
	assert.Equal(t, own, path)
}
