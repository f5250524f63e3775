package primary

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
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

// reignScript returns the replication id of the server that runs it.
const reignScript = `return string.match(redis.call('info', 'replication'), 'master_replid:(%x+)')`

// CheckRouting returns nil if scripts on all kinds of keys run on the server that
// answers INFO. A proxy may send INFO to one shard, which says that it stands
// alone, and each script to the shard of its first key. The keys that are tried
// begin as like does, so that an ACL allows them, and are not touched.
func CheckRouting(ctx context.Context, node driver.Node, like string) (reign string, err error) {
	prefix, _, _ := strings.Cut(like, "{")
	info := driver.NewCommand("info", "replication")
	commands := []*driver.Command{info}
	for i := range routingSamples {
		commands = append(commands, driver.NewCommand("eval", reignScript, 1, prefix+"{"+strconv.Itoa(i)+"}"))
	}
	node.Exchange(ctx, commands...)

	reign = Info(info.Text()).Field("master_replid")
	for _, cmd := range commands {
		if cmd.Err != nil {
			return reign, cmd.Err
		}
		if cmd != info && cmd.Text() != reign {
			return reign, ErrSpread
		}
	}
	return reign, nil
}

// routing is what is known about where an endpoint sends scripts.
type routing struct {
	mu       sync.Mutex
	allowed  string          // a key that a script has run on
	direct   map[string]bool // by reign, whether CheckRouting has passed
	checking bool
	began    time.Duration // when the check under way began
	never    bool
}

// ran notes that a script has run on key.
func (e *Endpoint) ran(key string) {
	e.deployment.loggedIn.Store(true)
	e.routing.mu.Lock()
	defer e.routing.mu.Unlock()
	e.routing.allowed = key
}

func (e *Endpoint) stopMerging(why string, cause error) {
	e.routing.mu.Lock()
	e.routing.never = true
	e.routing.mu.Unlock()
	e.deployment.Warn(why+"; sending a script for each", cause)
}

// mayMerge reports whether one script may carry many locks to the server that
// facts describe. The first batch to ask finds out, and the others wait for it.
func (e *Endpoint) mayMerge(ctx context.Context, facts Facts) bool {
	if facts.Mode != "standalone" || facts.Reign == "" {
		return false
	}
	e.startCheck(facts.Reign)
	for {
		direct, worthWaiting := e.routing.verdict(facts.Reign, e.deployment.Sched.Now())
		if !worthWaiting || ctx.Err() != nil {
			return direct
		}
		// This happens once for each server, so polling costs nothing to speak of.
		e.deployment.Sched.Sleep(time.Millisecond)
	}
}

// verdict reports whether a reign's check has passed, and whether one is about to tell.
func (r *routing) verdict(reign string, now time.Duration) (direct, worthWaiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	direct, known := r.direct[reign]
	return direct && !r.never, !known && r.checking && now-r.began < routingPatience
}

func (e *Endpoint) startCheck(reign string) {
	r := &e.routing
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.direct[reign]; !known && !r.never && !r.checking && r.allowed != "" {
		like := r.allowed
		r.checking, r.began = true, e.deployment.Sched.Now()
		e.deployment.Sched.Go(func() { e.checkRouting(like) })
	}
}

func (e *Endpoint) checkRouting(like string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer e.deployment.Sched.After(routingTimeout, cancel).Stop()
	reign, err := CheckRouting(ctx, e.node, like)
	if errors.Is(err, ErrSpread) {
		e.stopMerging("INFO and WAIT do not reach the server that keeps each lock", err)
	}

	r := &e.routing
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || driver.FromServer(err) && !driver.Passing(err) && !driver.DeniesLogin(err) {
		if r.direct == nil || len(r.direct) > routingSamples {
			r.direct = make(map[string]bool)
		}
		r.direct[reign] = err == nil
	}
	r.checking = false
}
