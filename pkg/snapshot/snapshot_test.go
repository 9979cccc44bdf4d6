package snapshot

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/tenantry/tenantry/pkg/etcd"
)

func openEtcd(t *testing.T) *kubernetes.Client {
	t.Helper()
	client, closeStore, err := etcd.Open(t.Context(), &etcd.Options{DataDir: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(closeStore)
	return client
}

func fill(t *testing.T, store Store, keys map[string]string) {
	t.Helper()
	var entries []entry
	for key, value := range keys {
		entries = append(entries, entry{Key: key, Value: []byte(value)})
	}
	for _, batch := range store.batches(entries) {
		_, err := store.KV.Txn(t.Context()).Then(batch...).Commit()
		require.NoError(t, err)
	}
}

func contents(t *testing.T, store Store) map[string]string {
	t.Helper()
	response, err := store.KV.Get(t.Context(), store.Prefix, clientv3.WithPrefix())
	require.NoError(t, err)
	keys := map[string]string{}
	for _, kv := range response.Kvs {
		keys[strings.TrimPrefix(string(kv.Key), store.Prefix)] = string(kv.Value)
	}
	return keys
}

func saved(t *testing.T, store Store) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := store.Save(t.Context(), &file)
	require.NoError(t, err)
	return file.Bytes()
}

func mustRead(t *testing.T, file []byte) *Snapshot {
	t.Helper()
	snapshot, err := Read(bytes.NewReader(file))
	require.NoError(t, err)
	return snapshot
}

func TestRestoreBringsBackWhatCannotBeRebuilt(t *testing.T) {
	kv := openEtcd(t).KV
	source, target, neighbour := Store{kv, "/source/"}, Store{kv, "/target/"}, Store{kv, "/target2/"}
	want := map[string]string{"recovery": "{}", "tenants/bytes": "\x00\xff"}
	for i := range 2 * pageSize {
		want[fmt.Sprint("workspaces/", i)] = "small"
	}
	for i := range 5 {
		want[fmt.Sprint("tenants/", i)] = strings.Repeat("x", 700<<10)
	}
	fill(t, source, want)
	fill(t, source, map[string]string{"locks/1": "", "ledger/acme": "shares"})
	fill(t, target, map[string]string{"recovery": "unused", "locks/2": "", "ledger/other": "stale"})
	fill(t, neighbour, map[string]string{"tenants/other": "kept"})

	snapshot := mustRead(t, saved(t, source))
	assert.Equal(t, len(want)-1, snapshot.Objects)
	require.NoError(t, target.Restore(t.Context(), snapshot, false))
	assert.Equal(t, want, contents(t, target))
	assert.Len(t, contents(t, neighbour), 1)
}

func TestRestoreReplacesDataOnlyWhenToldTo(t *testing.T) {
	store := Store{openEtcd(t).KV, "/store/"}
	fill(t, store, map[string]string{"tenants/old": "old"})
	snapshot := mustRead(t, saved(t, store))
	fill(t, store, map[string]string{"tenants/new": "new"})

	require.ErrorIs(t, store.Restore(t.Context(), snapshot, false), ErrNotEmpty)
	assert.Len(t, contents(t, store), 2)
	require.NoError(t, store.Restore(t.Context(), snapshot, true))
	assert.Equal(t, map[string]string{"tenants/old": "old"}, contents(t, store))
}

// meddling calls before ahead of each request.
type meddling struct {
	clientv3.KV
	before func() error
}

func (m meddling) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	if err := m.before(); err != nil {
		return clientv3.OpResponse{}, err
	}
	return m.KV.Do(ctx, op)
}

func TestInterruptedRestoreIsNeverTakenForAWholeStore(t *testing.T) {
	store, want := Store{openEtcd(t).KV, "/store/"}, map[string]string{}
	for i := range 2 * batchKeys {
		want[fmt.Sprint("tenants/", i)] = "value"
	}
	fill(t, store, want)
	snapshot := mustRead(t, saved(t, store))

	var requests int
	failing := Store{meddling{store.KV, func() error {
		if requests++; requests > 3 {
			return errors.New("connection lost")
		}
		return nil
	}}, store.Prefix}
	require.ErrorContains(t, failing.Restore(t.Context(), snapshot, true), "the restore is incomplete")
	assert.Len(t, contents(t, store), batchKeys+1)
	_, err := store.Save(t.Context(), io.Discard)
	require.ErrorContains(t, err, "interrupted")

	require.NoError(t, store.Restore(t.Context(), snapshot, false))
	assert.Equal(t, want, contents(t, store))
}

func TestSaveShowsOneMomentDespiteWrites(t *testing.T) {
	store, keys := Store{openEtcd(t).KV, "/store/"}, map[string]string{}
	for i := range pageSize + 1 {
		keys[fmt.Sprint("tenants/", i)] = "value"
	}
	fill(t, store, keys)
	var requests int
	busy := Store{meddling{store.KV, func() error {
		if requests++; requests == 2 {
			fill(t, store, map[string]string{"workspaces/late": "value"})
		}
		return nil
	}}, store.Prefix}
	assert.Equal(t, len(keys), mustRead(t, saved(t, busy)).Objects)
	assert.Equal(t, len(keys)+1, mustRead(t, saved(t, store)).Objects)
}

func TestDamagedSnapshotsAreRefused(t *testing.T) {
	store := Store{openEtcd(t).KV, "/store/"}
	_, err := store.Save(t.Context(), io.Discard)
	require.ErrorContains(t, err, "check --etcd-prefix")
	fill(t, store, map[string]string{"tenants/acme": "one", "workspaces/acme-web": "two"})
	file := saved(t, store)
	sound := mustRead(t, file)

	for i := range file {
		_, err := Read(bytes.NewReader(file[:i]))
		require.Error(t, err, "cut to %d of %d bytes", i, len(file))

		flipped := bytes.Clone(file)
		flipped[i] ^= 0x04
		// Some bits, such as those of gzip's time stamp, carry no data.
		if read, err := Read(bytes.NewReader(flipped)); err == nil {
			require.Equal(t, sound, read, "byte %d changed", i)
		}
	}

	for content, want := range map[string]string{
		`{"format":"tenantry-snapshot","version":2}`:                    "format version 2",
		`{"kind":"Tenant"}`:                                             "not a Tenantry snapshot",
		`{"format":"tenantry-snapshot","version":1}{"key":"restoring"}`: "out of place",
	} {
		var file bytes.Buffer
		stream := gzip.NewWriter(&file)
		_, err := io.WriteString(stream, content)
		require.NoError(t, errors.Join(err, stream.Close()))
		_, err = Read(&file)
		assert.ErrorContains(t, err, want)
	}
}
