// Package snapshot saves and restores Tenantry's keys, whichever etcd they are in.
//
// A snapshot is a gzip stream of JSON lines: a header, then one entry for each key. The stream's checksum
// is what reveals a damaged or truncated file.
package snapshot

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tenantry/tenantry/pkg/recovery"
	"github.com/tenantry/tenantry/pkg/store"
)

const (
	formatName    = "tenantry-snapshot"
	formatVersion = 1
)

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Saved   time.Time `json:"saved"`
}

type entry struct {
	// Key lacks the etcd prefix, which may differ where it is restored.
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// rebuilt reports whether a key is left out, because the server makes it again from the objects and the cluster.
func rebuilt(key string) bool {
	folder, _, _ := strings.Cut(key, "/")
	return folder == "locks" || folder == "ledger" || key == store.RestoringKey
}

func isObject(key string) bool { return !rebuilt(key) && key != recovery.StateKey }

// Snapshot is a file that has been read whole and found sound.
type Snapshot struct {
	Saved   time.Time
	Objects int
	entries []entry
}

// Read refuses anything but a complete snapshot of a known version.
func Read(from io.Reader) (*Snapshot, error) {
	stream, err := gzip.NewReader(from)
	if err != nil {
		return nil, fmt.Errorf("not a Tenantry snapshot: %w", err)
	}
	decoder := json.NewDecoder(stream)
	var head header
	if err := decoder.Decode(&head); err != nil {
		return nil, fmt.Errorf("damaged, or not a Tenantry snapshot: %w", err)
	}
	if head.Format != formatName {
		return nil, errors.New("not a Tenantry snapshot: it lacks the header")
	}
	if head.Version != formatVersion {
		return nil, fmt.Errorf("the snapshot has format version %d, and this Tenantry reads only %d", head.Version, formatVersion)
	}
	snapshot := &Snapshot{Saved: head.Saved}
	for previous := ""; ; {
		var next entry
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return snapshot, nil
		} else if err != nil {
			return nil, fmt.Errorf("the snapshot is damaged or cut short: %w", err)
		}
		if next.Key <= previous || rebuilt(next.Key) {
			return nil, fmt.Errorf("the snapshot is damaged: key %q is out of place", next.Key)
		}
		if isObject(next.Key) {
			snapshot.Objects++
		}
		snapshot.entries, previous = append(snapshot.entries, next), next.Key
	}
}
