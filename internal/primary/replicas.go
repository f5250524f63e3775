package primary

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
)

// This file has the waiting for replicas.

// briefWait is how long replicas get at first. WAIT is sent before it is known which server
// will answer it, and one that has just been promoted has no replica to end it early.
const briefWait = 50 * time.Millisecond

const replicaGone = "has had a replica, which may have taken its place; if that is gone for good, use WithReplicas(0, 0)"

// A wait is an exchange's WAIT. Its Command is nil if none is sent.
type wait struct {
	*driver.Command
	replicas int
	brief    bool
}

// required is how many replicas must acknowledge a write on a server.
func (cfg *Config) required(facts Facts) int {
	switch {
	case cfg.Replicas != AutoReplicas:
		return cfg.Replicas
	case facts.Replicated:
		return int(max(facts.Current, facts.Expected, 1))
	}
	return 0
}

func (d *delivery) planWait(s *state) wait {
	cfg := &d.deployment.Config
	w := wait{replicas: max(d.replicas, cfg.required(s.facts))}
	if w.replicas == 0 {
		return w
	}
	timeout := cfg.ReplicaTimeout
	w.brief = cfg.Replicas == AutoReplicas && !d.fullWait && !s.farReplicas
	if w.brief {
		timeout = briefWait
	}
	w.Command = driver.NewCommand("wait", w.replicas, timeout.Milliseconds())
	return w
}

// judgeWait completes the verdict on an exchange whose server needs acknowledgement.
func (d *delivery) judgeWait(ctx context.Context, x *exchange, facts Facts, v *verdict) {
	need, key := d.deployment.required(facts), x.key
	if x.wait.Command == nil {
		d.replicas, v.again = need, true
		return
	}
	got, _ := x.wait.Value.(int64)
	err := x.wait.Err
	switch {
	case driver.Refused(err) && d.deployment.Replicas == AutoReplicas && facts.Online == 0:
		// This passes when a replica is back, so the refusal is given only as text.
		v.unacked = fmt.Errorf("the server refuses WAIT (%s), and %s", err.Error(), replicaGone)
		d.node.Redial(ctx, key)
	case driver.Refused(err) && d.deployment.Replicas == AutoReplicas:
		d.deployment.Warn("the server refuses WAIT, so a failover can lose holds, and is followed by a grace period", err)
		mustProbe := d.marker.SetUnacknowledged()
		v.acking, v.again = false, mustProbe && d.deployment.Guard.On
	case driver.Refused(err):
		v.unacked = fmt.Errorf("WithReplicas needs WAIT: %w", err)
	case err != nil:
		v.waitErr = err
	case got >= int64(need):
		far := d.deployment.Sched.Now()-x.sentAt > briefWait
		d.update(func(s *state) { s.farReplicas = far && !x.wait.brief })
	case x.wait.brief || x.wait.replicas < need:
		d.replicas, d.fullWait, v.again = need, true, true
	default:
		v.unacked = d.tooFew(got, need, facts)
		d.update(func(s *state) { s.farReplicas = false })
		if facts.Online == 0 && facts.Replicated {
			// Its replica may be the primary by now, and the address lead there.
			d.node.Redial(ctx, key)
		}
	}
}

func (d *delivery) tooFew(got int64, need int, facts Facts) error {
	text := fmt.Sprintf("%d of %d replicas acknowledged within %v", got, need, d.deployment.ReplicaTimeout)
	switch {
	case d.deployment.Replicas != AutoReplicas:
		return errors.New(text + ": mend replication, or change what WithReplicas requires")
	case facts.Online == 0:
		return errors.New(text + ": the server " + replicaGone)
	case got > 0:
		return fmt.Errorf("%s: one that is silent or has left may have been promoted, and is required for %d s, and WithReplicas can require fewer", text, staleLag)
	}
	return errors.New(text + ": mend replication, or change what is required with WithReplicas")
}

// cutShort says so if an exchange failed because the client gives up reading sooner
// than WAIT gives up waiting.
func (d *delivery) cutShort(x *exchange, err error) error {
	read, wait := d.node.ReadTimeout(), d.deployment.ReplicaTimeout
	if x.wait.Command == nil || !driver.ReadTimedOut(err) || read <= 0 || read > wait {
		return nil
	}
	return fmt.Errorf("no replica acknowledged within the Redis client's ReadTimeout of %v: raise it above the %v that replicas have, "+
		"which WithReplicas sets", read, wait)
}
