package primary

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/sched"
)

// An Endpoint is one address: a server, the primary of a Sentinel group, or a node
// of a cluster. Its connections need not all reach one server.
type Endpoint struct {
	deployment *Deployment
	node       driver.Node
	failed     func(*batch.Call, error)
	marker     guard.Memory

	spareBuffers sched.Pool

	mu    sync.Mutex
	state state
}

// A state is what earlier exchanges have shown about an address.
type state struct {
	// identified is false until a server has been asked about itself, and again
	// whenever the address may lead to another one.
	identified bool
	facts      Facts // from the last exchange that established any

	source      infoSource
	retryInfoAt time.Duration // when INFO is tried again after a refusal; zero for never
	// infoFailures is how often in a row INFO has failed while PING worked. On a slow link a call ends before all the tries do.
	infoFailures int

	sharded      bool // the server is a node of a cluster
	answeredInfo bool // some server here has done so
	ledToPrimary bool // some server here has been one
	hadReplicas  bool // some server here has had one
	farReplicas  bool // they take longer than briefWait to acknowledge

	database     *int // that of a new connection, or nil until it is needed
	noClientInfo bool // the server does not say which database a connection is in

	markerKey markerKey
	routing   routing
}

// NewEndpoint returns the endpoint on node. It gives each call that fails to failed,
// which finishes it or sends it elsewhere.
func NewEndpoint(d *Deployment, node driver.Node, failed func(*batch.Call, error)) *Endpoint {
	e := &Endpoint{deployment: d, node: node, failed: failed, spareBuffers: d.Sched.NewPool()}
	e.state = state{facts: Facts{Needs: AllSections}, sharded: d.Driver.Clustered()}
	return e
}

// A Publisher is where the messages about a key are published.
type Publisher struct {
	Node    driver.Node
	Sharded bool // they go to sharded channels, if the server has those
	// ReplicationID changes when calls reach another server, which subscribers must follow.
	ReplicationID string
}

// Publisher returns the server that the endpoint's calls last reached.
func (e *Endpoint) Publisher() Publisher {
	s := e.snapshot()
	return Publisher{Node: e.node, Sharded: s.sharded, ReplicationID: s.facts.ReplicationID}
}

func (e *Endpoint) snapshot() state {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state
}

// update calls change with the mutex held.
func (e *Endpoint) update(change func(*state)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.state)
}

// forgetServer has the server asked about itself before anything more is sent to it.
func (e *Endpoint) forgetServer() { e.update(func(s *state) { s.identified = false }) }

func (s *state) setFacts(facts Facts) {
	s.identified, s.facts = true, facts
	s.ledToPrimary = s.ledToPrimary || facts.Role == Primary
	s.hadReplicas = s.hadReplicas || facts.Replicated
	if facts.Mode != "" {
		s.sharded = facts.Mode == "cluster"
	}
}

// mayBeDemoted reports whether a read could reach a former primary. A failover closes no connection, and
// that server then answers as a replica, from data that may be out of date. A cluster's replicas
// redirect instead, and a client whose address has only ever led to a replica may go on reading there.
func (s *state) mayBeDemoted() bool { return s.ledToPrimary && !s.sharded }
