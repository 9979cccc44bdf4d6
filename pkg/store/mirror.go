package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	loadPageSize = 1000
	retryPeriod  = 500 * time.Millisecond
)

// mirrored is a Table of any kind.
type mirrored interface {
	decode(kv *mvccpb.KeyValue) (Object, error)
	// swap stores obj, or removes the name if obj is nil, and returns what was there.
	swap(name string, obj Object) Object
	names() []string
	all() []Object
	notify(change Change)
}

// Run keeps the mirror current until the context ends. It outlasts any etcd outage.
func (db *DB) Run(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := db.load(ctx)
		if err == nil {
			err = db.follow(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		klog.ErrorS(err, "Cannot follow etcd; retrying")
		db.mu.Lock()
		defer db.mu.Unlock()
		db.failure = err
	}, retryPeriod)
	return nil
}

func (db *DB) load(ctx context.Context) error {
	marker, err := db.readPage(ctx, db.prefix+RestoringKey, db.prefix+RestoringKey, 0)
	if err != nil {
		return fmt.Errorf("reading from etcd: %w", err)
	} else if len(marker.Kvs) > 0 {
		return errRestoring
	}
	revision := marker.Header.Revision
	var changes []Change
	for resource, table := range db.tables {
		gone := map[string]bool{}
		for _, name := range table.names() {
			gone[name] = true
		}
		prefix := db.prefix + resource + "/"
		for from, more := prefix, true; more; {
			page, err := db.readPage(ctx, from, prefix, revision)
			if err != nil {
				return fmt.Errorf("reading %s from etcd: %w", resource, err)
			}
			for _, kv := range page.Kvs {
				obj, err := table.decode(kv)
				if err != nil {
					return err
				}
				delete(gone, obj.GetName())
				changes = append(changes, Change{Resource: resource, Name: obj.GetName(), New: obj})
				from = string(kv.Key) + "\x00"
			}
			more = page.More
		}
		for name := range gone {
			changes = append(changes, Change{Resource: resource, Name: name})
		}
	}
	db.apply(changes, revision, func() {
		db.loads.Add(1)
		db.failure = nil
		db.history.reset(revision)
	})
	return nil
}

func (db *DB) readPage(ctx context.Context, from, prefix string, revision int64) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*syncTimeout)
	defer cancel()
	return db.client.KV.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)),
		clientv3.WithLimit(loadPageSize), clientv3.WithRev(revision))
}

func (db *DB) follow(ctx context.Context) error {
	// Requiring a leader ends the watch on an etcd member that is cut off from the others.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	responses := db.client.Watch(ctx, db.prefix, clientv3.WithPrefix(), clientv3.WithRev(db.Revision()+1), clientv3.WithProgressNotify())
	for {
		select {
		case <-db.reload:
			return errors.New("etcd went back to an earlier revision")
		case response, open := <-responses:
			if !open {
				return errors.New("the watch on etcd ended")
			}
			if err := db.receive(response); err != nil {
				return fmt.Errorf("watching etcd: %w", err)
			}
		}
	}
}

func (db *DB) receive(response clientv3.WatchResponse) error {
	if err := response.Err(); err != nil {
		return err
	}
	revision := db.Revision()
	if response.IsProgressNotify() {
		revision = max(revision, response.Header.Revision)
	}
	var changes []Change
	for _, event := range response.Events {
		revision = event.Kv.ModRevision
		resource, name, _ := strings.Cut(strings.TrimPrefix(string(event.Kv.Key), db.prefix), "/")
		if resource == RestoringKey {
			return errRestoring
		}
		table, known := db.tables[resource]
		if !known {
			continue
		}
		change := Change{Revision: revision, Resource: resource, Name: name, size: len(event.Kv.Value)}
		if event.Type == clientv3.EventTypePut {
			var err error
			if change.New, err = table.decode(event.Kv); err != nil {
				return err
			}
		}
		changes = append(changes, change)
	}
	db.apply(changes, revision, func() { db.history.add(changes) })
	return nil
}

// apply makes the changes visible all at once, fills in what they replaced, and tells the tables' handlers.
func (db *DB) apply(changes []Change, revision int64, record func()) {
	db.mu.Lock()
	for i := range changes {
		change := &changes[i]
		change.Old = db.tables[change.Resource].swap(change.Name, change.New)
	}
	record()
	db.advance(revision)
	db.mu.Unlock()
	for _, change := range changes {
		db.tables[change.Resource].notify(change)
	}
}

// ResourceVersion spells a revision as the API does.
func ResourceVersion(revision int64) string {
	return strconv.FormatInt(revision, 10)
}
