//go:build chaos && linux && !release_6a40543

package main

import (
	"context"
	"log"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// This file has what the first release lacks. It takes the same locks as the other roles, so
// in a rolling deploy the two must exclude each other.

func init() {
	options = func(t plan.Topology) []redlatch.ClientOption {
		if t == plan.Quorum {
			return nil
		}
		return []redlatch.ClientOption{redlatch.WithDeadlockDetection()}
	}
	shutdown, deleteLatch = (*redlatch.Client).Shutdown, (*redlatch.Latch).Delete
	sometimes("mutex", (*actor).anyOf, (*actor).once, (*actor).revoked)
	sometimes("fenced", (*actor).tryDo)
	sometimes("read", (*actor).upgrade)
	sometimes("semaphore", (*actor).resizable)
	sometimes("election", (*actor).newValue)
	sometimes("nested", (*actor).crosswise)
}

// sometimes has a role play one of its variants in a quarter of its rounds.
func sometimes(kind string, variants ...func(*actor)) {
	usual := roles[kind]
	roles[kind] = func(a *actor) {
		if a.oneIn(4) {
			variants[a.IntN(len(variants))](a)
		} else {
			usual(a)
		}
	}
}

func holdOf(name string) history.Hold { return history.Hold{Lock: history.NewLabel(name)} }

func (a *actor) anyOf() {
	either := redlatch.Any(a.locks.Mutex(a.name), a.locks.Mutex(plan.Name("nested", a.slow)))
	if h := a.acquire(either, redlatch.Label("one of two, at random")); h != nil {
		a.occupy(h, holdOf(h.Name()))
		a.unlock(h)
	}
}

// onceMishaps are how a Once may fail.
var onceMishaps = mishaps

func (a *actor) once() {
	if a.Topology == plan.Quorum {
		return
	}
	_, err := a.locks.Once(a.name, 10*time.Millisecond).Do(context.Background(), func(ctx context.Context) error {
		h, _ := redlatch.HoldFrom(ctx)
		a.occupy(h, holdOf(a.name))
		return nil
	})
	a.expect(err, onceMishaps...)
}

// tryDo gives up waiting by a context that has no bearing on the work.
func (a *actor) tryDo() {
	l, record := a.locker(a.kind)
	waiting, giveUp := context.WithCancel(context.Background())
	defer time.AfterFunc(a.upTo(plan.Lease), giveUp).Stop()
	called := false
	ran, err := redlatch.TryDo(context.Background(), l, func(ctx context.Context) error {
		h, _ := redlatch.HoldFrom(ctx)
		record.Token, called = h.Token(), true
		if token, _ := redlatch.TokenOf(ctx, l); token == 0 || token != record.Token {
			log.Fatalf("TokenOf is %d under a hold with token %d", token, record.Token)
		}
		a.occupy(h, record)
		return nil
	}, redlatch.Wait(a.upTo(plan.Lease)), redlatch.WaitContext(waiting))
	if a.expect(err, mishaps...); ran != called {
		log.Fatalf("TryDo reports %t for work that ran: %t", ran, called)
	}
}

// revoked works on after its revocation, under a lock that must still be its own.
func (a *actor) revoked() {
	if h := a.acquire(a.locks.Mutex(a.name)); h != nil {
		_, err := a.locks.Revoke(context.Background(), a.name, "to see what happens")
		a.expect(err, redlatch.ErrUnavailable)
		a.occupy(h, holdOf(a.name))
		a.unlock(h)
	}
}

func (a *actor) upgrade() {
	_, record := a.locker("read")
	rw := a.locks.RWMutex(a.name)
	read := a.acquire(rw.Upgradeable())
	if read == nil {
		return
	}
	a.occupy(read, record)
	a.asked = history.Now()
	write, err := rw.Writer().Lock(read.Context())
	if a.expect(err, mishaps...); err == nil {
		a.occupy(write, holdOf(a.name))
		a.unlock(write)
		a.occupy(read, record)
	}
	a.unlock(read)
}

func (a *actor) resizable() {
	l, record := a.locker(a.kind)
	if h := a.acquire(l, redlatch.Resizable()); h != nil {
		a.occupy(h, record)
		a.unlock(h)
	}
}

func (a *actor) newValue() {
	term, err := a.locks.Election(a.name, redlatch.Label("leading")).Campaign(context.Background(), "starting")
	if a.expect(err, impatience...); err != nil {
		return
	}
	a.expect(term.SetValue(context.Background(), "ready"), mishaps...)
	h, _ := redlatch.HoldFrom(term.Context())
	record := holdOf(a.name)
	record.Token = term.Token()
	a.occupy(h, record)
	a.expect(term.Resign(), mishaps...)
}

// crosswise nests two locks in either order. Unless each deadlock is found, the worker never drains.
func (a *actor) crosswise() {
	if a.Topology == plan.Quorum || !a.slow {
		return
	}
	names := [2]string{"left", "right"}
	first := a.IntN(2)
	err := a.locks.Mutex(names[first]).Do(context.Background(), func(ctx context.Context) error {
		time.Sleep(a.upTo(plan.Lease / 2))
		return a.locks.Mutex(names[1-first]).Do(ctx, func(ctx context.Context) error {
			h, _ := redlatch.HoldFrom(ctx)
			if h.Name() != names[1-first] {
				log.Fatalf("the inner hold is of %q", h.Name())
			}
			return nil
		})
	})
	a.expect(err, append(mishaps, redlatch.ErrDeadlock)...)
}
