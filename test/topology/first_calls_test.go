package topology

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A scene is one name, and a client that has used the old primary.
type scene struct {
	t     *testing.T
	ctx   context.Context
	name  string
	locks *redlatch.Client
	// before and after are other clients, on the primary of their time.
	before, after *redlatch.Client
	primary       func() *testbed.Server
}

func (s *scene) lock(c *redlatch.Client) *redlatch.Hold {
	return locktest.Lock(s.t, s.ctx, c.Mutex(s.name), redlatch.Lease(time.Hour))
}

func (s *scene) ticket() string {
	ticket, err := s.lock(s.before).Transfer(s.ctx)
	locktest.Must(s.t, err)
	return ticket
}

func (s *scene) setLatch(c *redlatch.Client) {
	_, err := c.Latch(s.name).Set(s.ctx, 1)
	locktest.Must(s.t, err)
}

// frees checks a call's error, and that the new primary has the lock free.
func (s *scene) frees(err error) {
	locktest.Must(s.t, err)
	_, err = s.after.Mutex(s.name).TryLock(s.ctx)
	locktest.Must(s.t, err)
}

// finds checks a call's error, and that it has found one thing.
func (s *scene) finds(n int, err error) {
	locktest.Must(s.t, err)
	if n != 1 {
		s.t.Errorf("it has found %d", n)
	}
}

// firstCalls each prepare a scene before a failover, and return the client's first call after it.
var firstCalls = map[string]func(*scene) func(){
	"Lock": func(s *scene) func() {
		return func() {
			s.lock(s.locks)
			locktest.Busy(s.t, s.after.Mutex(s.name))
		}
	},
	"Unlock": func(s *scene) func() {
		h := s.lock(s.locks)
		return func() { s.frees(h.Unlock()) }
	},
	"Extend": func(s *scene) func() {
		h := s.lock(s.locks)
		return func() { locktest.Must(s.t, h.Extend(s.ctx, 2*time.Hour)) }
	},
	"Transfer": func(s *scene) func() {
		h := s.lock(s.locks)
		return func() {
			ticket, err := h.Transfer(s.ctx)
			locktest.Must(s.t, err)
			s.frees(s.after.ReleaseTicket(s.ctx, ticket))
		}
	},
	"Resume": func(s *scene) func() {
		ticket := s.ticket()
		return func() {
			h, err := s.locks.Resume(s.ctx, ticket)
			locktest.Must(s.t, err)
			s.frees(h.Unlock())
		}
	},
	"RenewTicket": func(s *scene) func() {
		ticket := s.ticket()
		return func() { locktest.Must(s.t, s.locks.RenewTicket(s.ctx, ticket)) }
	},
	"ReleaseTicket": func(s *scene) func() {
		ticket := s.ticket()
		return func() { s.frees(s.locks.ReleaseTicket(s.ctx, ticket)) }
	},
	"Inspect": func(s *scene) func() {
		return func() {
			s.lock(s.after)
			status, err := s.locks.Inspect(s.ctx, s.name)
			s.finds(len(status.Holders), err)
		}
	},
	"List": func(s *scene) func() {
		return func() {
			s.lock(s.after)
			listed := 0
			for _, err := range s.locks.List(s.ctx, s.name) {
				locktest.Must(s.t, err)
				listed++
			}
			s.finds(listed, nil)
		}
	},
	"History": func(s *scene) func() {
		return func() {
			s.lock(s.after)
			_, err := s.after.ForceUnlock(s.ctx, s.name)
			locktest.Must(s.t, err)
			records, err := s.locks.History(s.ctx, s.name)
			s.finds(len(records), err)
		}
	},
	"Revoke": func(s *scene) func() {
		return func() {
			s.lock(s.after)
			holders, err := s.locks.Revoke(s.ctx, s.name, "a test")
			s.finds(len(holders), err)
		}
	},
	"Break": func(s *scene) func() {
		s.lock(s.before)
		status, err := s.locks.Inspect(s.ctx, s.name)
		locktest.Must(s.t, err)
		return func() {
			_, err := s.locks.Break(s.ctx, status)
			s.frees(err)
		}
	},
	"Count": func(s *scene) func() {
		return func() {
			s.setLatch(s.after)
			count, err := s.locks.Latch(s.name).Count(s.ctx)
			s.finds(int(count), err)
		}
	},
	"CountDown": func(s *scene) func() {
		s.setLatch(s.locks)
		return func() {
			_, err := s.locks.Latch(s.name).CountDown(s.ctx)
			locktest.Must(s.t, err)
			isNew, err := s.after.Latch(s.name).Set(s.ctx, 1)
			if !isNew {
				s.t.Errorf("the latch is still set: %v", err)
			}
		}
	},
	"Once": func(s *scene) func() {
		running, finish, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := s.locks.Once(s.name, time.Hour).Do(s.ctx, func(context.Context) error { close(running); <-finish; return nil })
			result <- err
		}()
		locktest.Receive(s.t, running)
		return func() {
			close(finish)
			locktest.Must(s.t, locktest.Receive(s.t, result))
			_, err := s.after.Once(s.name, time.Hour).Do(s.ctx, func(context.Context) error { return errors.New("it ran again") })
			locktest.Must(s.t, err)
		}
	},
	"Withdrawal": func(s *scene) func() {
		h := s.lock(s.before)
		waiting, leave := context.WithCancel(s.ctx)
		waiter := locktest.Go(waiting, s.locks.Mutex(s.name))
		locktest.Queued(s.t, s.before, s.name, 1)
		return func() {
			leave()
			locktest.Is(s.t, locktest.Receive(s.t, waiter).Err, context.Canceled)
			locktest.Queued(s.t, s.after, s.name, 0)
			locktest.Must(s.t, h.Err())
		}
	},
	"Subscription": func(s *scene) func() {
		elected := make(chan error, 1)
		go func() {
			for leader, err := range s.locks.Election(s.name).Follow(s.ctx) {
				if leader.Elected || err != nil {
					elected <- err
					return
				}
			}
		}()
		awaitSubscribers(s.t, s.primary(), mutexChannel(s.name), 1)
		return func() {
			awaitSubscribers(s.t, s.primary(), mutexChannel(s.name), 1)
			_, err := s.after.Election(s.name).Campaign(s.ctx, "leader")
			locktest.Must(s.t, err)
			locktest.Must(s.t, locktest.Receive(s.t, elected))
		}
	},
}
