package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Etcd keeps the ledgers of all tenants: a head for each, and a key for each record, so that a write stays small.
type Etcd struct {
	kv     clientv3.KV
	prefix string
}

// NewEtcd keeps them in the folder "ledger" under the prefix.
func NewEtcd(kv clientv3.KV, prefix string) *Etcd {
	return &Etcd{kv: kv, prefix: path.Join("/", prefix, "ledger") + "/"}
}

// Store returns one tenant's ledger.
func (e *Etcd) Store(tenant string) Store { return e.store(tenant) }

func (e *Etcd) store(tenant string) etcdStore {
	return etcdStore{kv: e.kv, head: e.prefix + "heads/" + tenant, records: e.prefix + "records/" + tenant + "/"}
}

// Tenants returns the names of the tenants that have a ledger.
func (e *Etcd) Tenants(ctx context.Context) ([]string, error) {
	heads := e.store("").head
	response, err := e.kv.Get(ctx, heads, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	names := make([]string, len(response.Kvs))
	for i, kv := range response.Kvs {
		names[i] = strings.TrimPrefix(string(kv.Key), heads)
	}
	return names, nil
}

// Drop deletes a tenant's ledger. That is always safe: if it is needed again, it is built from the host.
func (e *Etcd) Drop(ctx context.Context, tenant string) error {
	s := e.store(tenant)
	_, err := e.kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.head), ">", 0)).
		Then(clientv3.OpDelete(s.head), clientv3.OpDelete(s.records, clientv3.WithPrefix())).Commit()
	return err
}

type etcdStore struct {
	kv            clientv3.KV
	head, records string
}

func (s etcdStore) Read(ctx context.Context, after int64) (Head, map[Key]Record, error) {
	getHead := clientv3.OpGet(s.head)
	response, err := s.kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.head), "=", after)).Then(getHead).
		Else(getHead, clientv3.OpGet(s.records, clientv3.WithPrefix(), clientv3.WithMinModRev(after+1))).Commit()
	if err != nil {
		return Head{}, nil, fmt.Errorf("reading the quota ledger: %w", err)
	}
	var head Head
	records := map[Key]Record{}
	for _, part := range response.Responses {
		for _, kv := range part.GetResponseRange().Kvs {
			if name, isRecord := strings.CutPrefix(string(kv.Key), s.records); isRecord {
				pool, holder, _ := strings.Cut(name, "/")
				record := Record{Revision: kv.ModRevision}
				err = json.Unmarshal(kv.Value, &record)
				records[Key{Pool: pool, Holder: holder}] = record
			} else {
				head = Head{Born: kv.CreateRevision, Revision: kv.ModRevision}
				err = json.Unmarshal(kv.Value, &head)
			}
			if err != nil {
				return Head{}, nil, fmt.Errorf("decoding %s: %w", kv.Key, err)
			}
		}
	}
	return head, records, nil
}

func (s etcdStore) Write(ctx context.Context, head Head, records map[Key]Record) (int64, error) {
	value, err := json.Marshal(head)
	if err != nil {
		return 0, err
	}
	ops := []clientv3.Op{clientv3.OpPut(s.head, string(value))}
	for key, record := range records {
		name := s.records + key.Pool + "/" + key.Holder
		if len(record.Held) == 0 {
			ops = append(ops, clientv3.OpDelete(name))
			continue
		}
		if value, err = json.Marshal(record); err != nil {
			return 0, err
		}
		ops = append(ops, clientv3.OpPut(name, string(value)))
	}
	response, err := s.kv.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(s.head), "=", head.Revision)).Then(ops...).Commit()
	if err != nil {
		return 0, fmt.Errorf("writing the quota ledger: %w", err)
	}
	if !response.Succeeded {
		return 0, nil
	}
	return response.Header.Revision, nil
}
