package primary

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/sched"
)

// AutoReplicas asks for every replica that is keeping up, and for at least one if the primary has had any.
const AutoReplicas = -1

// Config is how a client treats its servers.
type Config struct {
	Replicas       int // how many must acknowledge, or AutoReplicas
	ReplicaTimeout time.Duration
	Guard          guard.Config
	Logger         *slog.Logger
}

// A Deployment is what the endpoints of one server, Sentinel group or cluster share.
type Deployment struct {
	Config
	Driver driver.Driver
	Sched  sched.Scheduler

	// OnLoss, if it is set before the first call, hears that a server may have lost keys. It must not block.
	OnLoss func()

	servers Memory
	// markers has the text of each marker by its key, from when it last told of a loss. A node of
	// a cluster can come back from a restart at another address, and so to another endpoint.
	markers  sync.Map
	marked   atomic.Bool // some server's marker has been read
	loggedIn atomic.Bool // the credentials have worked
	warned   sync.Map
}

// Warn logs what the client has to do without, once for each message.
func (d *Deployment) Warn(message string, cause error) {
	if _, said := d.warned.LoadOrStore(message, true); !said {
		d.Logger.Warn("redlatch: "+message, "server", d.Driver.Name(), "cause", cause)
	}
}

// JudgeLogin makes a refused login a passing error once the credentials have
// worked, as they may again when a password or a certificate has been rotated.
func (d *Deployment) JudgeLogin(err error) error {
	if driver.DeniesLogin(err) && d.loggedIn.Load() {
		return driver.Rule(err, false)
	}
	return err
}
