package combined

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/seam"
	"github.com/redlatch/redlatch/redlatchtest"
)

// A link is the network between one client and an embedded server. It does in a bubble what a
// testbed.Proxy does for a real server, but leaves published messages alone.
type link struct {
	driver.Driver
	driver.Node

	mu        sync.Mutex
	roundTrip time.Duration
	stallEnd  time.Time

	waitTakes    time.Duration
	acknowledged int64

	pretends  bool
	perCall   time.Duration
	busyUntil time.Time
}

// links has the link of each client of an embedded server.
var links sync.Map

// interposeLinks gives a link to each client that redlatchtest makes from now on.
func interposeLinks() {
	newClient := seam.NewClient
	seam.NewClient = func(drivers []driver.Driver, quorum bool, opts any) (any, error) {
		l := &link{Driver: drivers[0], Node: drivers[0].(driver.Node)}
		client, err := newClient([]driver.Driver{l}, quorum, opts)
		links.Store(client, l)
		return client, err
	}
}

// linked returns a new client and its link. The client has met the server, and the server has its scripts.
func linked(t *testing.T, server *redlatchtest.Embedded, opts ...redlatch.ClientOption) (*redlatch.Client, *link) {
	c := server.Client(opts...)
	l, _ := links.LoadAndDelete(c)
	l.(*link).setReplica(0, 1)
	free(t, c.Mutex("warm"))
	free(t, c.RWMutex("warm").Upgradeable())
	t.Cleanup(func() { time.Sleep(10 * time.Second) }) // A bubble must not end while an exchange sleeps.
	return c, l.(*link)
}

func (l *link) setRoundTrip(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roundTrip = d
}

// setReplica has each WAIT take so long, and report so many replicas.
func (l *link) setReplica(takes time.Duration, acknowledged int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waitTakes, l.acknowledged = takes, acknowledged
}

// stall keeps requests from the server until d from now.
func (l *link) stall(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stallEnd = time.Now().Add(d)
}

// pretend has the link grant, renew and release every mutex itself, as a server would that needs so long for
// each call. The embedded server would need minutes for as many calls as it takes to fill a client's batches.
func (l *link) pretend(perCall time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pretends, l.perCall = true, perCall
}

// serve answers WAIT and the commands that the link pretends to run, in their time. It returns the others.
func (l *link) serve(commands []*driver.Command) (others []*driver.Command) {
	l.mu.Lock()
	if l.busyUntil.Before(time.Now()) {
		l.busyUntil = time.Now()
	}
	doneAt := time.Now()
	for _, c := range commands {
		onMutex := slices.ContainsFunc(c.Args, func(arg any) bool { return arg == "acquire" || arg == "renew" || arg == "release" })
		switch {
		case l.pretends && onMutex:
			l.busyUntil = l.busyUntil.Add(l.perCall)
			c.Value, c.Writes, doneAt = int64(1), 1, l.busyUntil
		case c.Args[0] == "wait":
			c.Value, doneAt = l.acknowledged, doneAt.Add(l.waitTakes)
		default:
			others = append(others, c)
		}
	}
	l.mu.Unlock()
	time.Sleep(time.Until(doneAt))
	return others
}

func (l *link) Primary(context.Context, string) (driver.Node, error) { return l, nil }
func (l *link) Primaries(context.Context) ([]driver.Node, error)     { return []driver.Node{l}, nil }

func (l *link) Exchange(ctx context.Context, commands ...*driver.Command) {
	l.mu.Lock()
	stalled, roundTrip := time.Until(l.stallEnd), l.roundTrip
	l.mu.Unlock()
	time.Sleep(max(stalled, 0) + roundTrip/2)
	if others := l.serve(commands); len(others) > 0 {
		l.Node.Exchange(ctx, others...)
	}
	time.Sleep(roundTrip / 2)
}
