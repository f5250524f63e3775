package primary

import (
	"errors"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

// blindFor is how long a server that will not describe itself is not asked again.
const blindFor = time.Minute

var (
	errReplica = errors.New("the server is a replica, and locks are granted only by its primary")
	errShared  = driver.Lasting("the server is one of several that take writes, so it cannot keep a lock from the others: use a single primary")
)

// An Endpoint is one address: a server, the primary of a Sentinel group, or a node
// of a cluster. Its connections need not all reach one server.
type Endpoint struct {
	deployment *Deployment
	node       driver.Node
	failed     func(*batch.Call, error)
	routing    routing
	marker     markerState
	database   database

	mu   sync.Mutex
	next outlook
}

// An outlook is what the next exchange is expected to meet.
type outlook struct {
	// met is false until a server has been asked about itself, and again after
	// one has hung up.
	met   bool
	facts Facts // from the last exchange that established any

	sight      sight
	blindUntil time.Duration // when INFO is tried again; zero for never

	sharded      bool // the server is a node of a cluster
	described    bool // some server here has answered INFO
	ledToPrimary bool // some server here has been one
	hadReplicas  bool // some server here has had one
	farReplicas  bool // they take longer than briefWait to acknowledge
}

// A sight is how a server can be asked about itself.
type sight uint8

const (
	byInfo  sight = iota
	byHello       // which tells its role, and nothing about replicas
	blind
)

// settled reports whether calls that need a proof can go without a survey first.
func (o *outlook) settled(now time.Duration) bool {
	expired := o.blindUntil != 0 && now >= o.blindUntil
	return o.met && !expired && unfit(o.facts.Role) == nil
}

// NewEndpoint returns the endpoint on node. It gives each call that fails to failed,
// which finishes it or sends it elsewhere.
func NewEndpoint(d *Deployment, node driver.Node, failed func(*batch.Call, error)) *Endpoint {
	e := &Endpoint{deployment: d, node: node, failed: failed}
	e.next = outlook{facts: Facts{Needs: AllSections}, sharded: d.Driver.Clustered()}
	return e
}

// A Publisher is where the messages about a key are published.
type Publisher struct {
	Node    driver.Node
	Sharded bool // they go to sharded channels, if the server has those
	// Reign changes when calls reach another server, which subscribers must follow.
	Reign string
}

// Publisher returns the server that the endpoint's calls last reached.
func (e *Endpoint) Publisher() Publisher {
	o := e.outlook()
	return Publisher{Node: e.node, Sharded: o.sharded, Reign: o.facts.Reign}
}

// unfit says why a server must grant nothing, if that is established.
func unfit(role Role) error {
	switch role {
	case Replica:
		return errReplica
	case OneOfMany:
		return errShared
	}
	return nil
}

func (e *Endpoint) outlook() outlook {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.next
}

func (e *Endpoint) expect(change func(*outlook)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.next)
}

// note makes facts the outlook.
func (o *outlook) note(facts Facts) {
	o.met, o.facts = true, facts
	o.ledToPrimary = o.ledToPrimary || facts.Role == Primary
	o.hadReplicas = o.hadReplicas || facts.Replicated
	if facts.Mode != "" {
		o.sharded = facts.Mode == "cluster"
	}
}
