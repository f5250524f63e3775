package primary

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
)

const (
	// routingSamples keys all land on one of two shards once in a million times.
	routingSamples = 20
	// routingPatience is how long after a check began batches still wait for it. One
	// that hangs must not hold up renewals.
	routingPatience = time.Second
	routingTimeout  = 5 * time.Second
)

// ErrSpread means that one address leads to several servers, depending on the key.
var ErrSpread = errors.New("keys are spread over several servers behind one address")

// replicationIDScript returns the replication id of the server that runs it.
const replicationIDScript = `return string.match(redis.call('info', 'replication'), 'master_replid:(%x+)')`

// CheckRouting returns nil if scripts on all kinds of keys run on the server that
// answers INFO. A proxy may send INFO to one shard, which says that it stands
// alone, and each script to the shard of its first key. The keys that are tried
// begin as like does, so that an ACL allows them, and are not touched.
func CheckRouting(ctx context.Context, node driver.Node, like string) (replicationID string, err error) {
	prefix, _, _ := strings.Cut(like, "{")
	info := driver.NewCommand("info", "replication")
	commands := []*driver.Command{info}
	for i := range routingSamples {
		commands = append(commands, driver.NewCommand("eval", replicationIDScript, 1, prefix+"{"+strconv.Itoa(i)+"}"))
	}
	node.Exchange(ctx, commands...)

	replicationID = Info(info.Text()).Field("master_replid")
	for _, cmd := range commands {
		if cmd.Err != nil {
			return replicationID, cmd.Err
		}
		if cmd != info && cmd.Text() != replicationID {
			return replicationID, ErrSpread
		}
	}
	return replicationID, nil
}

// routing is what is known about where an endpoint sends scripts.
type routing struct {
	allowed string // a key that a script has run on
	checked string // the replication id of the last server that CheckRouting has decided about
	direct  bool   // that server has passed
	never   bool   // calls are not merged here, whatever the server

	// awaited is nil unless a check is under way. It is closed when batches are no longer to wait for that.
	awaited <-chan struct{}
}

// ran notes that a script has run on key.
func (e *Endpoint) ran(key string) {
	e.deployment.loggedIn.Store(true)
	e.update(func(s *state) { s.routing.allowed = key })
}

func (e *Endpoint) stopMerging(why string, cause error) {
	e.update(func(s *state) { s.routing.never = true })
	e.deployment.Warn(why+"; sending a script for each", cause)
}

// mayMerge reports whether one script may carry many locks to the server that
// facts describe. The first batch to ask finds out, and the others wait for it.
func (e *Endpoint) mayMerge(ctx context.Context, facts Facts) bool {
	if facts.Mode != "standalone" || facts.ReplicationID == "" {
		return false
	}
	clock := e.deployment.Sched
	e.update(func(s *state) {
		if r := &s.routing; r.checked != facts.ReplicationID && !r.never && r.awaited == nil && r.allowed != "" {
			patience, stopWaiting := context.WithCancel(context.Background())
			r.awaited = patience.Done()
			clock.Go(func() { e.checkRouting(stopWaiting) })
		}
	})
	if r := e.snapshot().routing; r.checked != facts.ReplicationID && r.awaited != nil {
		clock.Wait(r.awaited, ctx.Done(), nil)
	}
	r := e.snapshot().routing
	return r.checked == facts.ReplicationID && r.direct && !r.never
}

func (e *Endpoint) checkRouting(stopWaiting func()) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer stopWaiting()
	defer e.deployment.Sched.After(routingPatience, stopWaiting).Stop()
	defer e.deployment.Sched.After(routingTimeout, cancel).Stop()
	id, err := CheckRouting(ctx, e.node, e.snapshot().routing.allowed)
	if errors.Is(err, ErrSpread) {
		e.stopMerging("INFO and WAIT do not reach the server that keeps each lock", err)
	}
	e.update(func(s *state) {
		s.routing.awaited = nil
		if err == nil || rejected(err) {
			s.routing.checked, s.routing.direct = id, err == nil
		}
	})
}
