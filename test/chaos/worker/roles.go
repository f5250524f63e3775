//go:build chaos && linux

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// roles has one round of each kind.
var roles = map[string]func(*actor){
	"mutex":     (*actor).plain,
	"scattered": (*actor).plain,
	"fair":      (*actor).plain,
	"fenced":    (*actor).plain,
	"read":      (*actor).plain,
	"semaphore": (*actor).plain,
	"nested":    (*actor).nested,
	"write":     (*actor).write,
	"all":       (*actor).all,
	"election":  (*actor).election,
	"transfer":  (*actor).transfer,
	"keeper":    (*actor).keepLatch,
	"guest":     (*actor).awaitLatch,
}

// locker returns a kind's lock, and how a hold of it is recorded.
func (a *actor) locker(kind string) (redlatch.Locker, history.Hold) {
	name := plan.Name(kind, a.slow)
	if kind == "scattered" { // mostly free, so calls share batches and take the script's short way
		name += "." + strconv.Itoa(a.IntN(256))
		a.scattered.Add(1)
	}
	record := history.Hold{Lock: history.NewLabel(name)}
	switch kind {
	case "fair":
		return a.locks.Mutex(name, redlatch.Fair()), record
	case "fenced", "transfer":
		return a.locks.Mutex(name, redlatch.Fenced()), record
	case "read":
		record.Mode = history.Read
		return a.locks.RWMutex(name).Reader(), record
	case "write":
		if a.oneIn(3) {
			return a.locks.RWMutex(name, redlatch.Fenced()).Writer(), record
		}
		return a.locks.RWMutex(name).Writer(), record
	case "semaphore":
		record.Mode, record.Permits = history.Permits, uint8(1+a.IntN(3))
		return a.locks.Semaphore(name, history.Limit).Permits(int(record.Permits)), record
	}
	return a.locks.Mutex(name), record
}

func (a *actor) plain() {
	l, record := a.locker(a.kind)
	if h := a.acquire(l); h != nil {
		if record.Token = h.Token(); a.kind == "fenced" && record.Token == 0 {
			log.Fatal("a fenced hold has no token")
		}
		a.occupy(h, record)
		a.unlock(h)
	}
}

// nested has two goroutines re-enter one hold. They must take turns, which is
// recorded as a lock of its own. Then a nested hold outlives the outer one.
func (a *actor) nested() {
	l, record := a.locker(a.kind)
	outer := a.acquire(l)
	if outer == nil {
		return
	}
	s := a.enter(outer, record)
	var siblings sync.WaitGroup
	for range 2 {
		sibling := *a
		sibling.Rand = rand.New(rand.NewPCG(a.Uint64(), 0))
		siblings.Go(func() {
			if h := sibling.reenter(outer, l); h != nil {
				sibling.occupy(h, history.Hold{Lock: history.NewLabel(a.name + "/inside")})
				sibling.unlock(h)
			}
		})
	}
	siblings.Wait()
	a.outlive(s, l, record)
}

// write downgrades every third hold.
func (a *actor) write() {
	if !a.oneIn(3) {
		a.plain()
		return
	}
	l, record := a.locker(a.kind)
	if h := a.acquire(l); h != nil {
		record.Token = h.Token()
		s := a.enter(h, record)
		a.work(s)
		reader, read := a.locker("read")
		a.outlive(s, reader, read)
	}
}

func (a *actor) reenter(outer *redlatch.Hold, l redlatch.Locker) *redlatch.Hold {
	a.asked = history.Now()
	h, err := l.Lock(outer.Context())
	a.expect(err, mishaps...)
	if h != nil && h.Depth() != 2 {
		log.Fatalf("%s: re-entry gave depth %d", a.kind, h.Depth())
	}
	return h
}

// outlive takes l inside a hold, unlocks that hold, and works on under l.
func (a *actor) outlive(outer stay, l redlatch.Locker, record history.Hold) {
	h := a.reenter(outer.hold, l)
	outer.leave()
	if h == nil {
		a.unlock(outer.hold)
		return
	}
	s := a.enter(h, record)
	a.unlock(outer.hold)
	a.work(s)
	s.leave()
	a.unlock(h)
}

// all takes three of the other kinds' locks, in any order.
func (a *actor) all() {
	kinds := []string{"mutex", "fenced", []string{"read", "write"}[a.IntN(2)], "nested"}
	if a.Topology != plan.Quorum {
		kinds = append(kinds, "semaphore", "fair")
	}
	lockers, records := make([]redlatch.Locker, 3), make([]history.Hold, 3)
	for i, pick := range a.Perm(len(kinds))[:3] {
		lockers[i], records[i] = a.locker(kinds[pick])
	}
	if h := a.acquire(redlatch.All(lockers...)); h != nil {
		for i, member := range h.Members() {
			records[i].Token = member.Token()
		}
		a.occupy(h, records...)
		a.unlock(h)
	}
}

func (a *actor) election() {
	term, err := a.locks.Election(a.name).Campaign(context.Background(), "a worker")
	if a.expect(err, impatience...); err != nil {
		return
	}
	h, _ := redlatch.HoldFrom(term.Context())
	a.occupy(h, history.Hold{Lock: history.NewLabel(a.name), Token: term.Token()})
	a.expect(term.Resign(), mishaps...)
}

// transfer resumes a ticket, or else takes the lock afresh, and mostly passes it
// on. Some tickets are posted twice, so that two workers race for them.
func (a *actor) transfer() {
	l, record := a.locker(a.kind)
	ctx := context.Background()
	var h *redlatch.Hold
	var err error
	ticket, token := a.collect(a.name)
	if record.Resumed = ticket != ""; record.Resumed {
		h, err = a.locks.Resume(ctx, ticket)
		a.expect(err, redlatch.ErrNotHeld, redlatch.ErrUnavailable, redlatch.ErrNotReplicated)
	} else {
		h, err = l.Lock(ctx, redlatch.Wait(100*time.Millisecond))
		a.expect(err, refusals...)
	}
	if err != nil {
		return
	}
	if record.Token = h.Token(); record.Resumed && record.Token != token {
		log.Fatalf("a hold with token %d was resumed with token %d", token, record.Token)
	}
	a.occupy(h, record)
	if !a.oneIn(3) {
		ticket, err = h.Transfer(ctx)
		if a.expect(err, mishaps...); err == nil {
			for range 1 + a.IntN(2) {
				a.post(a.name, ticket, record.Token)
			}
			return
		}
	}
	a.unlock(h)
}
