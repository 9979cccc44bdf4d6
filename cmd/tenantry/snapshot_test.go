package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/pkg/etcd"
)

func TestSnapshotMistakesLoseNothing(t *testing.T) {
	dataDir, backups := t.TempDir(), t.TempDir()
	client, closeStore, err := etcd.Open(t.Context(), &etcd.Options{DataDir: dataDir})
	require.NoError(t, err)
	defer closeStore()
	put := func(value string) {
		_, err := client.Put(t.Context(), "/tenantry/tenants/acme", value)
		require.NoError(t, err)
	}
	stored := func() string {
		response, err := client.KV.Get(t.Context(), "/tenantry/tenants/acme")
		require.NoError(t, err)
		return string(response.Kvs[0].Value)
	}
	run := func(stdin []byte, args ...string) error {
		command := newSnapshotCommand()
		command.SilenceUsage, command.SilenceErrors = true, true
		command.SetIn(bytes.NewReader(stdin))
		command.SetArgs(append([]string{"--data-dir=" + dataDir}, args...))
		return command.ExecuteContext(t.Context())
	}

	put("saved")
	file := filepath.Join(backups, "backup")
	require.NoError(t, run(nil, "save", file))
	backup, err := os.ReadFile(file)
	require.NoError(t, err)
	put("later")

	absent := filepath.Join(backups, "absent")
	for want, err := range map[string]error{
		"unknown command":         run(nil, "safe", file),
		"needs a subcommand":      run(nil),
		"found no store":          run(nil, "save", file, "--data-dir="+absent),
		"check --etcd-prefix":     run(nil, "save", file, "--etcd-prefix=/other"),
		"is not a regular file":   run(nil, "save", backups),
		"no such file":            run(nil, "restore", absent, "--force"),
		"--force replaces it":     run(nil, "restore", file),
		"cut short":               run(backup[:len(backup)-1], "restore", "-", "--force"),
		"not a Tenantry snapshot": run([]byte("kind: Tenant\n"), "restore", "-", "--force"),
	} {
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, "later", stored())
	left, err := os.ReadDir(backups)
	require.NoError(t, err)
	assert.Len(t, left, 1)

	require.NoError(t, run(nil, "restore", file, "--force"))
	assert.Equal(t, "saved", stored())
}
