package redlatchtest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/seam"
)

// An Embedded is a server of one test's own, which only its Clients can reach.
type Embedded struct {
	t      TB
	opts   []redlatch.ClientOption
	server *pipeServer

	mu      sync.Mutex
	clients map[*redlatch.Client]*pipeNode
}

// Embed starts a server, whose Clients all have the options. It and they are closed when the test ends.
func Embed(t TB, opts ...redlatch.ClientOption) *Embedded {
	e := &Embedded{t: t, opts: opts, server: newPipeServer(), clients: make(map[*redlatch.Client]*pipeNode)}
	t.Cleanup(e.server.close)
	return e
}

// Client returns a new Client, which stands for another process. Give WithPrefix to Embed
// and not here, since Busy and Lose go by Embed's options.
func (e *Embedded) Client(opts ...redlatch.ClientOption) *redlatch.Client {
	e.t.Helper()
	// This server never loses data. Without the guard no lock waits for it, and a long sleep under a hold stays cheap.
	opts = append(slices.Concat(e.opts, opts), redlatch.WithRestartGuard(0))
	node := &pipeNode{server: e.server}
	client, err := seam.NewClient([]driver.Driver{node}, false, opts)
	e.must(err)
	locks := client.(*redlatch.Client)
	e.t.Cleanup(func() { _ = locks.Close() })
	e.mu.Lock()
	defer e.mu.Unlock()
	e.clients[locks] = node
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
	clients := maps.Clone(e.clients)
	e.mu.Unlock()
	for locks := range clients {
		seam.Forfeit(locks, name)
	}
	_, err = operator.Break(context.Background(), status)
	e.must(err)
}

// Down starts an outage, in which every call is refused and leases go on running out.
func (e *Embedded) Down() { e.server.setDown(true) }

// Up ends an outage. The server has kept its data. A Client that is cut off stays so.
func (e *Embedded) Up() { e.server.setDown(false) }

// CutOff is an outage for c alone, until heal is called: its connections and subscriptions are closed,
// and its calls are refused. Its holds last until their deadlines, and others get its locks once their
// leases have run out. If c is cut off several times, each cut must be healed; a second call of one
// heal does nothing. The test fails unless c is from this server's [Embedded.Client].
func (e *Embedded) CutOff(c *redlatch.Client) (heal func()) {
	e.t.Helper()
	e.mu.Lock()
	node := e.clients[c]
	e.mu.Unlock()
	if node == nil {
		e.t.Fatalf("redlatchtest: CutOff needs a client from this server's Client method")
	}
	e.server.cut(node)
	return sync.OnceFunc(func() { e.server.heal(node) })
}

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
