package store

import (
	"sort"
)

const (
	// historyBytes bounds the history by stored size, since one tenant can be a hundred times as large as a workspace.
	historyBytes = 8 << 20
	// changeOverhead is counted for each change, so that deletions fill the history too.
	changeOverhead = 256
)

// Change is one write. Old is nil for a create and New for a delete. Both are shared and must not be modified.
type Change struct {
	Revision       int64
	Resource, Name string
	Old, New       Object
	size           int
}

// history holds the recent changes, from which watches resume and later pages of a list are read.
type history struct {
	// start is the revision after which the history is complete.
	start   int64
	changes []Change
	bytes   int
	grew    chan struct{}
}

func (h *history) reset(revision int64) {
	close(h.grew)
	*h = history{start: revision, grew: make(chan struct{})}
}

func (h *history) add(changes []Change) {
	if len(changes) == 0 {
		return
	}
	for _, change := range changes {
		h.bytes += change.size + changeOverhead
	}
	h.changes = append(h.changes, changes...)
	if h.bytes > historyBytes {
		dropped := 0
		for ; h.bytes > historyBytes*3/4; dropped++ {
			h.bytes -= h.changes[dropped].size + changeOverhead
			h.start = h.changes[dropped].Revision
		}
		// Readers still hold the old slice, so it is copied and not cleared.
		h.changes = append([]Change(nil), h.changes[dropped:]...)
	}
	close(h.grew)
	h.grew = make(chan struct{})
}

// View is the mirror held still at one revision.
type View struct {
	Revision int64
	history  *history
	tables   map[string]mirrored
}

// View calls read while no table changes. read must be quick, and must not call back into the DB.
func (db *DB) View(read func(View)) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	read(View{Revision: db.revision, history: &db.history, tables: db.tables})
}

// Since returns the changes after a revision, which stay valid after the view ends.
// It reports false if they are no longer known.
func (v View) Since(revision int64) ([]Change, bool) {
	if revision < v.history.start || revision > v.Revision {
		return nil, false
	}
	changes := v.history.changes
	return changes[sort.Search(len(changes), func(i int) bool { return changes[i].Revision > revision }):], true
}

// Objects returns the objects of all kinds, in no order.
func (v View) Objects() []Object {
	var objects []Object
	for _, table := range v.tables {
		objects = append(objects, table.all()...)
	}
	return objects
}

// Next is closed when there is a change after this view.
func (v View) Next() <-chan struct{} { return v.history.grew }
