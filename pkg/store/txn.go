package store

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
)

// lockSlots is the number of keys that lock names are hashed to. A fixed set never needs cleaning up,
// and a collision costs only a wait.
const lockSlots = 1024

// errOvertaken means that what a transaction read changed before it could commit.
var errOvertaken = errors.New("overtaken by a concurrent write")

// Txn ties one write to what was read from the mirror to allow it: the write commits only if that still holds.
// Nothing is reserved in advance, so a failure or a crash leaves nothing to give back.
type Txn struct {
	db       *DB
	revision int64
	held     chan struct{}
	ifs      []clientv3.Cmp
	locks    []string
}

type txnKey struct{}

// Transact calls write, and again if it was overtaken. The write must use the context that it is given.
func (db *DB) Transact(ctx context.Context, write func(context.Context, *Txn) error) error {
	for {
		if err := db.attempt(ctx, write); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

func (db *DB) attempt(ctx context.Context, write func(context.Context, *Txn) error) error {
	if err := db.Sync(ctx); err != nil {
		return err
	}
	txn := &Txn{db: db, revision: db.Revision()}
	defer txn.release()
	return write(context.WithValue(ctx, txnKey{}, txn), txn)
}

// Lock orders this write with all others that lock the name. Call it before reading what the lock protects.
//
// If it comes before any other condition, it also queues behind this replica's other holders, which would
// otherwise overtake each other again and again. Later locks do not queue, so there can be no deadlock.
func (t *Txn) Lock(ctx context.Context, name string) error {
	slot, key := t.db.lockKey(name)
	if slices.Contains(t.locks, key) {
		return nil
	}
	if len(t.ifs) == 0 {
		if err := t.queue(ctx, t.db.slots[slot]); err != nil {
			return err
		}
	}
	t.locks = append(t.locks, key)
	t.Observe(name)
	return nil
}

func (t *Txn) queue(ctx context.Context, slot chan struct{}) error {
	select {
	case slot <- struct{}{}:
		t.held = slot
		return nil
	default:
	}
	select {
	case slot <- struct{}{}:
		t.held = slot
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := t.db.Sync(ctx); err != nil {
		return err
	}
	t.revision = t.db.Revision()
	return nil
}

// Observe makes the write start again if another one locks the name first. Observers do not disturb each other.
func (t *Txn) Observe(name string) {
	_, key := t.db.lockKey(name)
	t.ifs = append(t.ifs, clientv3.Compare(clientv3.ModRevision(key), "<", t.revision+1))
}

// NoneCreated makes the write start again if an object whose name has the prefix is created first.
func (t *Txn) NoneCreated(resource, prefix string) {
	t.ifs = append(t.ifs, clientv3.Compare(clientv3.CreateRevision(t.db.prefix+resource+"/"+prefix), "<", t.revision+1).WithPrefix())
}

func (t *Txn) release() {
	if t.held != nil {
		<-t.held
	}
}

func (db *DB) lockKey(name string) (slot uint32, key string) {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	slot = hash.Sum32() % lockSlots
	return slot, db.prefix + "locks/" + strconv.Itoa(int(slot))
}

// guardedWrites adds the conditions of the context's Txn to the writes of the API server's storage layer.
type guardedWrites struct {
	etcdkubernetes.Interface
	kv clientv3.KV
}

func (g guardedWrites) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, _ etcdkubernetes.PutOptions) (etcdkubernetes.PutResponse, error) {
	succeeded, revision, current, err := g.commit(ctx, key, expected, clientv3.OpPut(key, string(value)))
	return etcdkubernetes.PutResponse{Succeeded: succeeded, Revision: revision, KV: current}, err
}

func (g guardedWrites) OptimisticDelete(ctx context.Context, key string, expected int64, _ etcdkubernetes.DeleteOptions) (etcdkubernetes.DeleteResponse, error) {
	succeeded, revision, current, err := g.commit(ctx, key, expected, clientv3.OpDelete(key))
	return etcdkubernetes.DeleteResponse{Succeeded: succeeded, Revision: revision, KV: current}, err
}

func (g guardedWrites) commit(ctx context.Context, key string, expected int64, write clientv3.Op) (bool, int64, *mvccpb.KeyValue, error) {
	ifs := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", expected)}
	writes := []clientv3.Op{write}
	if txn, ok := ctx.Value(txnKey{}).(*Txn); ok {
		ifs = append(ifs, txn.ifs...)
		for _, lock := range txn.locks {
			writes = append(writes, clientv3.OpPut(lock, ""))
		}
	}
	response, err := g.kv.Txn(ctx).If(ifs...).Then(writes...).Else(clientv3.OpGet(key)).Commit()
	if err != nil {
		return false, 0, nil, err
	}
	if response.Succeeded {
		return true, response.Header.Revision, nil, nil
	}
	var current *mvccpb.KeyValue
	if found := response.Responses[0].GetResponseRange().Kvs; len(found) > 0 {
		current = found[0]
	}
	if current.GetModRevision() == expected {
		return false, 0, nil, errOvertaken
	}
	return false, response.Header.Revision, current, nil
}
