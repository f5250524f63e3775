package transport

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/primary"
)

// blindFor is how long a server that will not describe itself is not asked again.
const blindFor = time.Minute

// An endpoint is the lane to one address: a server, the primary of a Sentinel
// group, or a node of a cluster. Its connections need not all reach one server.
type endpoint struct {
	lane
	sender *Sender
	rdb    client

	routing  routing
	greeting greeting

	mu   sync.Mutex
	next outlook
}

// An outlook is what the next exchange is expected to meet.
type outlook struct {
	// met is false until a server has been asked about itself, and again after
	// one has hung up.
	met   bool
	facts primary.Facts // from the last exchange that established any

	sight      sight
	blindUntil time.Time // when INFO is tried again; zero for never

	sharded     bool // the server is a node of a cluster
	described   bool // some server here has answered INFO
	hadReplicas bool // some server here has had one
}

// A sight is how a server can be asked about itself.
type sight uint8

const (
	byInfo  sight = iota
	byHello       // which tells its role, and nothing about replicas
	blind
)

// settled reports whether calls that need a proof can go without a survey first.
func (o *outlook) settled() bool {
	expired := !o.blindUntil.IsZero() && time.Until(o.blindUntil) <= 0
	return o.met && !expired && unfit(o.facts.Role) == nil
}

func newEndpoint(sender *Sender, rdb client) *endpoint {
	e := &endpoint{sender: sender, rdb: rdb}
	e.next = outlook{facts: primary.Facts{Needs: primary.AllSections}, sharded: sender.Clustered()}
	e.fly = e.carry
	return e
}

func (e *endpoint) outlook() outlook {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.next
}

func (e *endpoint) expect(change func(*outlook)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.next)
}

// note makes facts the outlook.
func (o *outlook) note(facts primary.Facts) {
	o.met, o.facts = true, facts
	o.hadReplicas = o.hadReplicas || facts.Replicated
	if facts.Mode != "" {
		o.sharded = facts.Mode == "cluster"
	}
}
