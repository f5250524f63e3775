package sim

import (
	"context"
	"slices"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	shipped "github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the runs in which members share partitions, and come and go. That no partition has
// two owners is checked as for any mutex.

const (
	oneWorker    = "a member works on a partition once at a time"
	sharesEven   = "all partitions are worked on in time, in shares that differ by one at most"
	fewestMoves  = "only a newcomer's or a leaver's partitions move"
	staysAMember = "a member's Run ends only with its context"

	// evenWithin is the time for a join or a leave. A crash has a lease more.
	evenWithin = 2 * time.Second
)

type fleet struct {
	*run
	n       int
	members []*member // those that have not been told to leave
	all     []*member
	// slow is a partition whose work takes long to stop, or -1.
	slow        int
	slowStopped time.Duration // when that work last returned
	starts      int           // since the last change of members
}

type member struct {
	client  *client
	leave   context.CancelFunc
	working map[int]*shipped.Hold
}

// setUpFleet adds clients, and the one caller that starts and stops their members. That one is in no client's process.
func (r *run) setUpFleet(deployment string) {
	f := &fleet{run: r, n: oneOf(r, 1, 3, 5, 8)}
	// There are few such seeds, so they take turns: two in calm, two with faults, and in each pair one with a slow partition.
	turn := int(r.seed / fleetEvery % 4)
	f.slow, r.faultEvery, r.callsLeft = []int{-1, f.n - 1}[turn%2], turn/2, 8
	r.logf("%s, %d partitions, latency %v", deployment, f.n, r.latency)
	for range oneOf(r, 2, 3, 4) {
		r.addClient(r.drifting(), r.IntN(10) == 0, true, r.upTo)
	}
	director := &process{clock: clock{1}, loop: &r.loop}
	r.callers++
	director.Go(func() {
		for ; r.callsLeft > 0; r.callsLeft-- {
			if r.faultEvery == 0 {
				f.changeInCalm(director)
				continue
			}
			f.change()
			for range 3 {
				r.after(r.upTo(oneOf(r, 10*r.latency, evenWithin)), r.fault)
			}
			director.Sleep(r.upTo(oneOf(r, 10*r.latency, evenWithin, watchdogLease)))
		}
		lastChange := r.now
		for !f.even(f.members, false) && r.now < max(r.calmSince, lastChange)+serviceTime/2 {
			director.Sleep(time.Second)
		}
		f.mustBeEven(f.members, false)
		for _, m := range f.members {
			m.leave()
		}
		r.callers--
	})
}

// change has a member join or leave, and returns how many partitions that must move.
func (f *fleet) change() int {
	f.starts = 0
	if len(f.members) < 2 || len(f.members) < 5 && f.IntN(2) == 0 {
		f.join(f.someClient())
		f.see("join", 1)
		return f.n / len(f.members)
	}
	i := f.IntN(len(f.members))
	m := f.members[i]
	m.leave()
	f.members = slices.Delete(f.members, i, i+1)
	f.see("leave", 1)
	return len(m.working)
}

// changeInCalm makes one change where no other fault strikes, and checks what comes of it in time.
func (f *fleet) changeInCalm(director *process) {
	victim := f.someClient()
	survivors := slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return m.client == victim })
	if len(survivors) > 0 && len(survivors) < len(f.members) && f.slow < 0 && f.IntN(3) == 0 {
		f.see("crash of a member", 1)
		f.pause(victim, watchdogLease+evenWithin)
		director.Sleep(watchdogLease + evenWithin - time.Millisecond)
		f.mustBeEven(survivors, false)
		director.Sleep(2 * evenWithin)
		f.mustBeEven(f.members, false)
		return
	}
	mustMove := f.change()
	director.Sleep(evenWithin)
	f.mustBeEven(f.members, true)
	if f.slow < 0 && f.starts != mustMove {
		f.fail(fewestMoves, "%d have moved, where %d had to", f.starts, mustMove)
	}
}

// even reports whether the members work on even shares of all partitions. It can take the slow one for anybody's, while that is stopping.
func (f *fleet) even(members []*member, allowSlow bool) bool {
	missing, least, most := f.n, f.n, 0
	for _, m := range members {
		share := 0
		for _, h := range m.working {
			if h.Context().Err() == nil {
				share++
			}
		}
		missing, least, most = missing-share, min(least, share), max(most, share)
	}
	stopping := func(m *member) bool { return m.working[f.slow] != nil && m.working[f.slow].Context().Err() != nil }
	// Its next owner may be one that only polls.
	passing := f.slowStopped > 0 && f.now < f.slowStopped+600*time.Millisecond
	if allowSlow && missing == 1 && (passing || slices.ContainsFunc(f.all, stopping)) {
		f.see("slow partition", 1)
		return most <= (f.n+len(members)-1)/len(members) && least >= f.n/len(members)-1
	}
	return missing == 0 && most-least <= 1
}

func (f *fleet) mustBeEven(members []*member, allowSlow bool) {
	if !f.even(members, allowSlow) {
		f.fail(sharesEven, "%d members of %d partitions", len(members), f.n)
	}
}

func (f *fleet) join(c *client) {
	ctx, leave := context.WithCancel(context.Background())
	m := &member{client: c, leave: leave, working: make(map[int]*shipped.Hold)}
	f.members, f.all = append(f.members, m), append(f.all, m)
	k := &call{Context: ctx, client: c, verb: partitionOf}
	f.spawn(c, func() {
		p := &library.Partitions{Client: c.library, Key: "p", N: f.n}
		err := p.Run(k, func(h *shipped.Hold, partition int) error { return f.workOn(m, k, h, partition) })
		if ctx.Err() == nil {
			f.fail(staysAMember, "that of %s has returned %v", c.name, err)
		} else if len(m.working) > 0 {
			f.fail(oneWorker, "the Run of %s has returned before its work", c.name)
		}
	})
}

func (f *fleet) workOn(m *member, k *call, single *shipped.Hold, partition int) error {
	if m.working[partition] != nil {
		f.fail(oneWorker, "%s has started %s again", m.client.name, single.Name())
	}
	m.working[partition] = single
	f.starts++
	k.wants = []core.Want{{Lock: store.Lock{Key: single.ID().Key, Mode: store.Mutex}, Terms: core.Terms{Fenced: true}}}
	h := k.track(single)

	m.client.Wait(single.Context().Done(), nil, nil)
	if partition == f.slow {
		m.client.Sleep(evenWithin + f.upTo(watchdogLease))
		f.slowStopped = f.now
	} else {
		m.client.Sleep(f.upTo(10 * f.latency))
	}
	if h.ended && !h.lost {
		f.fail(exclusion, "%v was unlocked before its work had returned", h)
	}
	delete(m.working, partition)
	return nil
}
