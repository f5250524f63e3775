package dashboard

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

var errNoAnswerYet = errors.New("waiting for Redis to answer")

// A reading is the outcome of the latest read from Redis.
type reading[T any] struct {
	// value is from the latest read that succeeded, which ended at the time at.
	value T
	at    time.Time
	took  time.Duration
	// err is why the latest read failed, and failingSince when the first such in a row did.
	err          error
	failingSince time.Time
}

// A shared is something that is read from Redis once for all who want it.
type shared[T any] struct {
	pause time.Duration
	read  func() (T, error)

	mu     sync.Mutex
	latest reading[T]
	due    time.Time     // before then, latest is good enough
	done   chan struct{} // not nil while a read is under way
}

func newShared[T any](pause time.Duration, read func() (T, error)) *shared[T] {
	return &shared[T]{pause: pause, read: read, latest: reading[T]{err: errNoAnswerYet}}
}

// get starts a read if one is due, and waits for it for a while. A slow one goes on, for
// whoever asks next.
func (s *shared[T]) get(ctx context.Context, timeout time.Duration) reading[T] {
	s.mu.Lock()
	if s.done == nil && !time.Now().Before(s.due) {
		s.done = make(chan struct{})
		go s.refresh()
	}
	done := s.done
	s.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(timeout):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func (s *shared[T]) refresh() {
	began := time.Now()
	value, err := s.read()
	now := time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.due = now.Add(s.pause)
	if err == nil {
		s.latest = reading[T]{value: value, at: now, took: now.Sub(began)}
		// However many locks there are, Redis is being read for half of the time at most.
		s.due = now.Add(max(s.pause, s.latest.took))
	} else {
		s.latest.err = err
		if s.latest.failingSince.IsZero() {
			s.latest.failingSince = began
		}
	}
	close(s.done)
	s.done = nil
}

// unused reports whether nobody has asked for a while.
func (s *shared[T]) unused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.done == nil && !s.due.IsZero() && time.Since(s.due) > s.pause
}

// A sharedByName has a shared for each name that is being looked at.
type sharedByName[T any] struct {
	pause time.Duration
	read  func(string) (T, error)

	mu     sync.Mutex
	byName map[string]*shared[T]
}

func newSharedByName[T any](pause time.Duration, read func(string) (T, error)) *sharedByName[T] {
	return &sharedByName[T]{pause: pause, read: read, byName: make(map[string]*shared[T])}
}

func (m *sharedByName[T]) of(name string) *shared[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName[name] == nil {
		maps.DeleteFunc(m.byName, func(_ string, s *shared[T]) bool { return s.unused() })
		m.byName[name] = newShared(m.pause, func() (T, error) { return m.read(name) })
	}
	return m.byName[name]
}
