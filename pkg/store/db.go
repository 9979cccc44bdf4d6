// Package store keeps Tenantry's objects in etcd and mirrors them in memory.
//
// One etcd watch feeds the mirror for all kinds, so it shows them at a single revision. That is what lets a list
// of workspaces agree with the memberships that scope it, and lets a limit be checked in memory yet hold exactly.
package store

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

const (
	syncTimeout = 5 * time.Second
	// progressDelay is how long Sync waits for events before it asks etcd whether any are left.
	// Only writes outside Tenantry's prefix make that necessary.
	progressDelay = 5 * time.Millisecond
)

// RestoringKey exists under the prefix while a snapshot is being restored. The mirror follows nothing until it is gone.
const RestoringKey = "restoring"

var (
	errNotLoaded = errors.New("it has not been read yet")
	errRestoring = errors.New("a snapshot is being restored; if that was interrupted, restore it again")
)

// DB is the store of all kinds.
type DB struct {
	client *etcdkubernetes.Client
	// guarded is client with the conditions of a Txn added to each write.
	guarded *etcdkubernetes.Client
	prefix  string
	codec   runtime.Codec
	tables  map[string]mirrored
	slots   [lockSlots]chan struct{}
	reload  chan struct{}
	loads   atomic.Int64

	mu       sync.RWMutex
	revision int64
	history  history
	failure  error
	advanced chan struct{}
}

// New returns a store under the prefix. Add its tables, then call Run.
func New(client *etcdkubernetes.Client, prefix string, codec runtime.Codec) *DB {
	db := &DB{
		client:   client,
		prefix:   path.Join("/", prefix) + "/",
		codec:    codec,
		tables:   map[string]mirrored{},
		reload:   make(chan struct{}, 1),
		history:  history{grew: make(chan struct{})},
		failure:  errNotLoaded,
		advanced: make(chan struct{}),
	}
	db.guarded = &etcdkubernetes.Client{Client: client.Client, Kubernetes: guardedWrites{Interface: client.Kubernetes, kv: client.KV}}
	for i := range db.slots {
		db.slots[i] = make(chan struct{}, 1)
	}
	return db
}

// Revision is the etcd revision that the mirror shows, or 0 before it is loaded.
func (db *DB) Revision() int64 {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.revision
}

// Loads counts the times that the mirror was read afresh. Each time, etcd may have been put back to an earlier state.
func (db *DB) Loads() int64 { return db.loads.Load() }

// Health says why the mirror is not following etcd, or is nil.
func (db *DB) Health() error {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.failure
}

// Sync returns once the mirror shows every write that was acknowledged, by any replica, before the call.
func (db *DB) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	before := db.Revision()
	response, err := db.client.KV.Get(ctx, db.prefix, clientv3.WithCountOnly())
	if err != nil {
		return unavailable(err)
	}
	if response.Header.Revision < before {
		select {
		case db.reload <- struct{}{}:
		default:
		}
		return unavailable(errors.New("it was restored to an earlier revision and is being read again"))
	}
	return db.WaitFor(ctx, response.Header.Revision)
}

// WaitFor returns once the mirror has reached the revision. WaitFor(ctx, 1) waits for the first load.
func (db *DB) WaitFor(ctx context.Context, revision int64) error {
	for delay := progressDelay; ; {
		db.mu.RLock()
		reached, advanced := db.revision, db.advanced
		db.mu.RUnlock()
		if reached >= revision {
			return nil
		}
		select {
		case <-advanced:
		case <-time.After(delay):
			delay = min(2*delay, time.Second)
			if reached > 0 {
				// A lost request is repeated on the next round.
				_ = db.client.RequestProgress(clientv3.WithRequireLeader(ctx))
			}
		case <-ctx.Done():
			return unavailable(errors.Join(db.Health(), ctx.Err()))
		}
	}
}

func unavailable(cause error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("Tenantry's etcd is not available: %v", cause))
}

// advance must be called with the lock held.
func (db *DB) advance(revision int64) {
	db.revision = revision
	close(db.advanced)
	db.advanced = make(chan struct{})
}
