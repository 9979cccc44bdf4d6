// Package ledger divides a tenant's totals into shares, and moves them between workspaces without spending any twice.
//
// A share is on the host, where kube-apiserver enforces it. The ledger holds an upper bound of each, and every write
// to it is a compare-and-swap, so any replica can lend. Two rules keep the bound true through crashes and races:
//
//   - The ledger is raised before the host. A grant applies to one version of the host's object, and may never arrive.
//   - The host is lowered before the ledger. That write makes grants in flight conflict, and the ledger follows only
//     if no grant was recorded meanwhile.
//
// The package reaches the world only through Store, Host and Clock.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Key names one holder's part of one pool.
type Key struct {
	// Pool is the name of the ResourceQuota that enforces a set of totals in each namespace.
	Pool string
	// Holder is a namespace, or any other name for a charge that is not on the host.
	Holder string
}

// Record is what the ledger stores for a key.
type Record struct {
	// Held is at least the share on the host, and at least any share on its way there.
	Held Amounts `json:"held,omitempty"`
	// Base is the latest version of the host's object that the record was made from.
	Base int64 `json:"base,omitempty"`
	// Granted is true if the record's last write was a grant.
	Granted bool `json:"granted,omitempty"`
	// Revision is set by the store. It differs after each write, and is 0 for no record.
	Revision int64 `json:"-"`
}

// Head is the state of a tenant's ledger as a whole. Its zero value stands for no ledger.
type Head struct {
	// Born and Revision are set by the store, at the first write and at each write.
	Born     int64 `json:"-"`
	Revision int64 `json:"-"`
	// Open is false until the records cover what is on the host.
	Open bool `json:"open"`
	// Removals counts the writes that removed records, which a read of changes cannot show.
	Removals int64 `json:"removals"`
}

// Store keeps one tenant's ledger.
type Store interface {
	// Read returns the head and the records written after a revision, as of one instant.
	Read(ctx context.Context, after int64) (Head, map[Key]Record, error)
	// Write stores the head and the records, and removes those that hold nothing, if the head's Revision is still the
	// stored one. It returns the new revision, or 0 if it was not.
	Write(ctx context.Context, head Head, records map[Key]Record) (int64, error)
}

// View is one version of a ResourceQuota on the host.
type View struct {
	Key     Key
	UID     types.UID
	Version int64
	// Used lacks the resources that have not been counted yet. Share is nil if there never was one.
	Hard, Used, Share Amounts
	// Gone means that the object was deleted. What it counted stays charged until the holder is vacated.
	Gone bool
}

// Change is a write to the host. It must give the object a new version, even if the share stays the same.
type Change struct {
	Key Key
	// Share replaces the share if the object still has the Version. With Version 0 the share is left alone.
	Share   Amounts
	Version int64
}

// Outcome is the result of a Change.
type Outcome struct {
	// View is the object after the write or after a conflict, and nil if there is no such object.
	View    *View
	Applied bool
	Err     error
}

// Host is the cluster's ResourceQuotas of one tenant. No answer may come from a cache.
type Host interface {
	// Get returns nil if there is no such object.
	Get(ctx context.Context, key Key) (*View, error)
	List(ctx context.Context) ([]View, error)
	Apply(ctx context.Context, changes []Change) []Outcome
	// Vacated reports whether nothing is left that the key could be charged for.
	Vacated(ctx context.Context, key Key) (bool, error)
}

// Clock paces the book. Nothing's safety depends on it.
type Clock interface {
	Now() time.Time
	Sleep(d time.Duration)
}

// Terms are what a Workspace says about a holder. A holder without terms is an orphan: charged, and never touched.
type Terms struct {
	// Reserved is never lent to another holder.
	Reserved Totals
	// Placed is in use off the host.
	Placed Totals
}

var (
	// ErrStale means that a request is not about the current version of a known object.
	ErrStale = errors.New("the quota changed while it was being charged; try again")
	// ErrContended means that others kept getting there first.
	ErrContended = errors.New("the tenant's quota is busy; try again")
)

// Shortage says that a request does not fit, even with every idle share taken back.
type Shortage struct {
	Pool     string
	Resource corev1.ResourceName
	// Total and Used are the tenant's. Limit is the most that the holder can have, with what it has now.
	Total, Used, Limit quantity
}

func (s *Shortage) Error() string {
	return fmt.Sprintf("%s %s of %s used", s.Resource, s.Used.String(), s.Total.String())
}
