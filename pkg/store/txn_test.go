package store_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/apiserver"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/store"
)

// replica is a server's view of a shared etcd.
func replica(t *testing.T, url string) *catalog.Catalog {
	client, err := etcdkubernetes.New(clientv3.Config{Endpoints: []string{url}})
	require.NoError(t, err)
	scheme, err := apiserver.NewScheme()
	require.NoError(t, err)
	db := store.New(client, "/test", serializer.NewCodecFactory(scheme).LegacyCodec(v1alpha1.SchemeGroupVersion))
	tables, err := catalog.New(db)
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, db.Run(t.Context())) })
	t.Cleanup(func() {
		running.Wait()
		_ = client.Close()
	})
	return tables
}

func TestLimitIsExactAcrossReplicas(t *testing.T) {
	etcd, err := localcluster.StartEtcd(t.Context(), t.TempDir(), true)
	require.NoError(t, err)
	t.Cleanup(etcd.Stop)
	replicas := []*catalog.Catalog{replica(t, etcd.URL), replica(t, etcd.URL), replica(t, etcd.URL)}

	const limit = 7
	full := errors.New("full")
	var racers sync.WaitGroup
	for i := range 60 {
		racers.Go(func() {
			c := replicas[i%len(replicas)]
			err := c.DB.Transact(t.Context(), func(ctx context.Context, txn *store.Txn) error {
				if err := txn.Lock(ctx, "limit"); err != nil {
					return err
				}
				if len(c.Workspaces.List()) >= limit {
					return full
				}
				workspace := &v1alpha1.Workspace{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}
				return c.Workspaces.Storage.Create(ctx, c.Workspaces.Key(workspace.Name), workspace, nil, 0)
			})
			assert.True(t, err == nil || errors.Is(err, full), err)
		})
	}
	racers.Wait()

	// A write outside the prefix moves etcd's revision with no event for the mirrors.
	other, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}})
	require.NoError(t, err)
	defer other.Close()
	_, err = other.Put(t.Context(), "/elsewhere", "")
	require.NoError(t, err)
	for _, c := range replicas {
		require.NoError(t, c.DB.Sync(t.Context()))
		assert.Len(t, c.Workspaces.List(), limit)
	}
}
