package transport

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/primary"
)

const (
	// routingSamples keys all land on one of two shards once in a million times.
	routingSamples = 20
	// routingPatience is how long after a check began flights still wait for it. One
	// that hangs must not hold up renewals.
	routingPatience = time.Second
)

// ErrSpread means that one address leads to several servers, depending on the key.
var ErrSpread = errors.New("keys are spread over several servers behind one address")

// reignScript returns the replication id of the server that runs it.
const reignScript = `return string.match(redis.call('info', 'replication'), 'master_replid:(%x+)')`

// CheckRouting returns nil if scripts on all kinds of keys run on the server that
// answers INFO. A proxy may send INFO to one shard, which says that it stands
// alone, and each script to the shard of its first key. The keys that are tried
// begin as like does, so that an ACL allows them, and are not touched.
func CheckRouting(ctx context.Context, rdb redis.UniversalClient, like string) (reign string, err error) {
	prefix, _, _ := strings.Cut(like, "{")
	info := redis.NewStringCmd(ctx, "info", "replication")
	commands := []redis.Cmder{info}
	for i := range routingSamples {
		commands = append(commands, redis.NewStringCmd(ctx, "eval", reignScript, 1, prefix+"{"+strconv.Itoa(i)+"}"))
	}
	client{UniversalClient: rdb}.send(ctx, commands...)

	reign = primary.Info(info.Val()).Field("master_replid")
	for _, cmd := range commands {
		if cmd.Err() != nil {
			return reign, cmd.Err()
		}
		if cmd != info && cmd.(*redis.StringCmd).Val() != reign {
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
	checking chan struct{}   // closed when the check under way is over
	began    time.Time       // when that check began
	never    bool
}

// ran notes that a script has run on key.
func (e *endpoint) ran(key string) {
	e.sender.loggedIn.Store(true)
	e.routing.mu.Lock()
	defer e.routing.mu.Unlock()
	e.routing.allowed = key
}

func (e *endpoint) stopMerging(why string, cause error) {
	e.routing.mu.Lock()
	e.routing.never = true
	e.routing.mu.Unlock()
	e.sender.Warn(why+"; sending a script for each", cause)
}

// mayMerge reports whether one script may carry many locks to the server that
// facts describe. The first flight to ask finds out, and the others wait for it.
func (e *endpoint) mayMerge(ctx context.Context, facts primary.Facts) bool {
	if facts.Mode != "standalone" || facts.Reign == "" {
		return false
	}
	r := &e.routing
	r.mu.Lock()
	direct, known := r.direct[facts.Reign]
	if known || r.never || r.allowed == "" {
		defer r.mu.Unlock()
		return direct && !r.never
	}
	if r.checking == nil {
		r.checking, r.began = make(chan struct{}), time.Now()
		go e.checkRouting(r.allowed)
	}
	checked, patience := r.checking, routingPatience-time.Since(r.began)
	r.mu.Unlock()

	select {
	case <-checked:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.direct[facts.Reign] && !r.never
}

func (e *endpoint) checkRouting(like string) {
	ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
	defer cancel()
	reign, err := CheckRouting(ctx, e.rdb, like)
	if errors.Is(err, ErrSpread) {
		e.stopMerging("INFO and WAIT do not reach the server that keeps each lock", err)
	}

	r := &e.routing
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil || FromServer(err) && !Passing(err) && !deniesLogin(err) {
		if r.direct == nil || len(r.direct) > routingSamples {
			r.direct = make(map[string]bool)
		}
		r.direct[reign] = err == nil
	}
	close(r.checking)
	r.checking = nil
}
