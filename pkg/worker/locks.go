package worker

import (
	"context"
	"sync"
)

// Locks keeps requests and workers from reconciling one name at the same time. Its zero value is ready to use.
type Locks struct {
	held sync.Map
}

// TryLock returns a function that unlocks the name, or nil if it is locked.
func (l *Locks) TryLock(name string) (unlock func()) {
	unlock, _ = l.try(name)
	return unlock
}

// Lock waits for the name, and returns a function that unlocks it.
func (l *Locks) Lock(ctx context.Context, name string) (unlock func(), err error) {
	for {
		unlock, freed := l.try(name)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Locks) try(name string) (unlock func(), freed <-chan struct{}) {
	mine := make(chan struct{})
	if other, taken := l.held.LoadOrStore(name, mine); taken {
		return nil, other.(chan struct{})
	}
	return func() {
		l.held.Delete(name)
		close(mine)
	}, nil
}
