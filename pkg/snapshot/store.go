package snapshot

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenantry/tenantry/pkg/store"
)

const (
	pageSize = 500
	// etcd's defaults allow a transaction 128 operations and 1.5 MiB.
	batchKeys  = 100
	batchBytes = 1 << 20
	// etcd's client would wait for an unreachable cluster without end.
	requestTimeout = 20 * time.Second
)

// ErrNotEmpty is Restore's refusal to replace data unasked.
var ErrNotEmpty = errors.New("the store already has data")

// Store is Tenantry's part of an etcd.
type Store struct {
	KV clientv3.KV
	// Prefix ends with a slash.
	Prefix string
}

func (s Store) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := s.KV.Do(ctx, op)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("etcd did not answer within %s; check its address and the TLS files", requestTimeout)
	}
	return response, err
}

// scan visits every key as it was at one revision, in order.
func (s Store) scan(ctx context.Context, visit func(entry) error) error {
	var revision int64
	for from, more := s.Prefix, true; more; {
		response, err := s.do(ctx, clientv3.OpGet(from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.Prefix)), clientv3.WithLimit(pageSize), clientv3.WithRev(revision)))
		if err != nil {
			return err
		}
		page := response.Get()
		if revision == 0 {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			if err := visit(entry{Key: strings.TrimPrefix(string(kv.Key), s.Prefix), Value: kv.Value}); err != nil {
				return err
			}
			from = string(kv.Key) + "\x00"
		}
		more = page.More
	}
	return nil
}

// Save writes a consistent snapshot, and returns the number of objects in it. After an error, Read refuses what was written.
func (s Store) Save(ctx context.Context, to io.Writer) (objects int, err error) {
	stream := gzip.NewWriter(to)
	encoder := json.NewEncoder(stream)
	if err := encoder.Encode(header{Format: formatName, Version: formatVersion, Saved: time.Now().UTC().Truncate(time.Second)}); err != nil {
		return 0, err
	}
	var found bool
	err = s.scan(ctx, func(next entry) error {
		found = true
		switch {
		case next.Key == store.RestoringKey:
			return errors.New("a restore is under way or was interrupted, so the store is incomplete")
		case rebuilt(next.Key):
			return nil
		case isObject(next.Key):
			objects++
		}
		return encoder.Encode(next)
	})
	if err != nil {
		return 0, err
	}
	if !found {
		return 0, fmt.Errorf("no server has stored anything under %s; check --etcd-prefix", s.Prefix)
	}
	return objects, stream.Close()
}

// Restore makes the store hold the snapshot and nothing else. That takes many transactions, so a marker keeps
// running servers, and any that start after an interruption, from seeing half of it.
func (s Store) Restore(ctx context.Context, snapshot *Snapshot, replace bool) error {
	if !replace {
		if err := s.checkEmpty(ctx); err != nil {
			return err
		}
	}
	marker := s.Prefix + store.RestoringKey
	response, err := s.do(ctx, clientv3.OpPut(marker, ""))
	if err != nil {
		return err
	}
	ours := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(marker), "=", response.Put().Header.Revision)}
	steps := [][]clientv3.Op{{
		clientv3.OpDelete(s.Prefix, clientv3.WithRange(marker)),
		clientv3.OpDelete(marker+"\x00", clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.Prefix))),
	}}
	steps = append(append(steps, s.batches(snapshot.entries)...), []clientv3.Op{clientv3.OpDelete(marker)})
	for _, step := range steps {
		response, err := s.do(ctx, clientv3.OpTxn(ours, step, nil))
		if err != nil {
			return fmt.Errorf("the restore is incomplete, and Tenantry serves nothing until it is run again: %w", err)
		}
		if !response.Txn().Succeeded {
			return errors.New("another restore has taken over")
		}
	}
	return nil
}

// checkEmpty passes what an interrupted restore left behind too.
func (s Store) checkEmpty(ctx context.Context) error {
	var objects int
	var interrupted bool
	err := s.scan(ctx, func(next entry) error {
		if isObject(next.Key) {
			objects++
		}
		interrupted = interrupted || next.Key == store.RestoringKey
		return nil
	})
	if err == nil && objects > 0 && !interrupted {
		return fmt.Errorf("%w (%d objects)", ErrNotEmpty, objects)
	}
	return err
}

func (s Store) batches(entries []entry) (batches [][]clientv3.Op) {
	var size int
	for _, next := range entries {
		size += len(next.Key) + len(next.Value)
		if len(batches) == 0 || len(batches[len(batches)-1]) == batchKeys || size > batchBytes {
			batches, size = append(batches, nil), len(next.Key)+len(next.Value)
		}
		last := &batches[len(batches)-1]
		*last = append(*last, clientv3.OpPut(s.Prefix+next.Key, string(next.Value)))
	}
	return batches
}
