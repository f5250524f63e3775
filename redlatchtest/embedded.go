package redlatchtest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/seam"
)

// An Embedded is a server of one test's own, which only its Clients can reach.
type Embedded struct {
	t    TB
	opts []redlatch.ClientOption
	node *pipeNode

	mu      sync.Mutex
	clients []*redlatch.Client
}

// Embed starts a server, whose Clients all have the options. It and they are closed when the test ends.
func Embed(t TB, opts ...redlatch.ClientOption) *Embedded {
	e := &Embedded{t: t, opts: opts, node: newPipeNode()}
	t.Cleanup(e.node.close)
	return e
}

// Client returns a new Client, which stands for another process. Give WithPrefix to Embed
// and not here, since Busy and Lose go by Embed's options.
func (e *Embedded) Client(opts ...redlatch.ClientOption) *redlatch.Client {
	e.t.Helper()
	// This server never loses data. Without the guard no lock waits for it, and a long sleep under a hold stays cheap.
	opts = append(slices.Concat(e.opts, opts), redlatch.WithRestartGuard(0))
	client, err := seam.NewClient([]driver.Driver{e.node}, false, opts)
	e.must(err)
	locks := client.(*redlatch.Client)
	e.t.Cleanup(func() { _ = locks.Close() })
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clients = append(e.clients, locks)
	return locks
}

// Busy has another process take the lock with the given name, whatever its kind, until free is
// called. The test fails if somebody holds it.
func (e *Embedded) Busy(name string) (free func()) {
	e.t.Helper()
	// It needs no renewal, so that it outlasts an outage and costs a long sleep nothing.
	const longestLease = 30 * 24 * time.Hour
	hold, err := e.unobservedClient().Mutex(name).TryLock(context.Background(), redlatch.Lease(longestLease), redlatch.Label("redlatchtest.Busy"))
	e.must(err)
	return func() { _ = hold.Unlock() } // After an outage it is tried again.
}

// Lose makes every hold on the lock with the given name get lost. When it returns, their contexts
// have ended with [redlatch.ErrLost], and others can take the lock. The test fails if nobody holds it.
func (e *Embedded) Lose(name string) {
	e.t.Helper()
	operator := e.unobservedClient()
	status, err := operator.Inspect(context.Background(), name)
	e.must(err)
	if !status.Locked {
		e.t.Fatalf("redlatchtest: nobody holds %q", name)
	}
	e.mu.Lock()
	clients := slices.Clone(e.clients)
	e.mu.Unlock()
	for _, locks := range clients {
		seam.Forfeit(locks, name)
	}
	_, err = operator.Break(context.Background(), status)
	e.must(err)
}

// Down starts an outage, in which every call is refused and leases go on running out.
func (e *Embedded) Down() { e.node.setDown(true) }

// Up ends an outage. The server has kept its data.
func (e *Embedded) Up() { e.node.setDown(false) }

// unobservedClient returns a client whose doings the test's observer and logger do not hear of.
func (e *Embedded) unobservedClient() *redlatch.Client {
	e.t.Helper()
	return e.Client(redlatch.WithObserver(nil), redlatch.WithLogger(nil), redlatch.WithPollOnly())
}

func (e *Embedded) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("redlatchtest: %v", err)
	}
}
