// Package sim runs the library against simulated servers, on one thread and in simulated
// time, and checks its invariants after every event.
//
// Each client is the library from internal/client down, on a driver whose connections are each bound to
// one server. The servers run the real Lua on a model of Redis. The API's checks of arguments, go-redis,
// cluster routing and the subscriber connections are not simulated; the tests on real servers cover those.
//
// [Run] draws a deployment, its callers and its faults from a seed. [Explore] tries every
// order of events in a small case.
package sim

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
	shipped "github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/redis"
	"github.com/redlatch/redlatch/test/sim/model"
)

const (
	watchdogLease  = 4 * time.Second
	shortWatchdog  = watchdogLease / 4 // It is over before the client's own lease would be renewed.
	longestLease   = 2 * watchdogLease
	restartGuard   = longestLease + time.Second
	replicaTimeout = 500 * time.Millisecond
)

// A world is servers, clients and the checker.
type world struct {
	loop
	checker
	lua     evaluator
	medium  medium
	clients []*client
	servers int // how many there have been
	callers int // how many have not finished
	// These are the settings of all its servers.
	evicts, durable bool
	detects         bool // all its clients have WithDeadlockDetection
}

func newWorld(lua evaluator, m medium, trace io.Writer) *world {
	w := &world{lua: lua, medium: m}
	w.trace = trace
	w.checker = checker{loop: &w.loop, owners: make(map[string]*ownerRecord), tokens: make(map[string]int64), results: make(map[string][]*result)}
	w.granted, w.tokenOf = make(map[string]bool), make(map[[2]string]int64)
	w.deletedAt = make(map[[2]string]time.Duration)
	return w
}

// newServer returns one that has just started.
func (w *world) newServer(c clock) *server {
	w.servers++
	return &server{
		clock: c, loop: &w.loop, checker: &w.checker, lua: w.lua, name: fmt.Sprint("server", w.servers), evicts: w.evicts, durable: w.durable,
		replication: replication{replicationID: replicationIDOf(w.servers), formerID: replicationIDOf(0)},
		startedAt:   c.reading(w.now), data: model.Data{}, scripts: make(map[string]bool),
	}
}

// addAddress gives the deployment a primary that has been up for long. Several make a quorum.
func (w *world) addAddress(c clock) *address {
	a := &address{name: fmt.Sprint("address", len(w.addresses)+1), primary: w.newServer(c)}
	a.primary.startedAt = -time.Hour
	w.addresses = append(w.addresses, a)
	return a
}

// addClient starts a client. One that is not guarded stands
// for Redisson and earlier releases too.
func (w *world) addClient(c clock, pollOnly, guarded bool, jitter func(time.Duration) time.Duration) *client {
	n := len(w.clients) + 1
	cl := &client{name: fmt.Sprint("client", n), checker: &w.checker, pollOnly: pollOnly, guarded: guarded, detects: w.detects}
	cl.process = &process{clock: c, loop: &w.loop, thaw: func() time.Duration { return jitter(100 * time.Microsecond) }}
	settings := primary.Config{Replicas: primary.AutoReplicas, ReplicaTimeout: replicaTimeout, Logger: slog.New(slog.DiscardHandler)}
	settings.Guard = guard.Config{On: guarded, Lease: watchdogLease, Wait: w.guard}
	var drivers []driver.Driver
	for _, a := range w.addresses {
		l := &link{client: cl, medium: w.medium, address: a}
		cl.links, drivers = append(cl.links, l), append(drivers, l)
	}
	cl.uuid = fmt.Sprintf("%08d-0000-4000-8000-000000000000", n)
	cl.owners = redis.OwnersOf(cl.uuid, n, "sim", "", guarded)
	cl.library = library.New(drivers, library.Config{
		WatchdogLease: watchdogLease, Quorum: len(drivers) > 1, PollOnly: pollOnly, DetectDeadlocks: w.detects, Servers: settings,
		Observer: shipped.Observer{Observe: noteWait}, Export: func(err error) error { return err },
	}, library.Platform{
		Sched: cl.process, Owners: cl.owners, Jitter: jitter,
		NewHub: func(_ context.Context, router *route.Router) redis.Hub { return router.Driver.(*link) },
		Wrap: func(s store.Store) store.Store {
			cl.store = s
			return spy{s, cl}
		},
	})
	w.clients, w.unguarded = append(w.clients, cl), w.unguarded || !guarded
	return cl
}

func noteWait(ctx context.Context, e shipped.Event) {
	if e.Type == "wait" {
		callOf(ctx).waited = true
	}
}

// spawn starts a caller in a client.
func (w *world) spawn(c *client, caller func()) {
	w.callers++
	c.Go(func() {
		caller()
		w.callers--
	})
}

// runUntil runs and checks the events that are due by the given time, while goOn allows.
func (w *world) runUntil(by time.Duration, goOn func() bool) {
	for w.violation == nil && goOn() && w.next(by) {
		w.check()
	}
}

func always() bool { return true }

// finish follows the end of the callers. It runs what is left, and checks what that leaves.
func (w *world) finish() {
	w.runUntil(w.now+300*time.Millisecond, always)
	w.checkReleased()
	if w.runUntil(max(w.now, w.calmSince)+serviceTime, always); w.events.Next() != int64(core.Never) {
		w.fail(tidiness, "timers keep running")
	}
	w.checkQuiet(w.clients, w.callers, longestLease+w.longestProbation())
}
