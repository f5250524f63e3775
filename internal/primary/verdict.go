package primary

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

const replicaGone = "has had a replica, which may have taken its place; if that is gone for good, use WithReplicas(0, 0)"

// A verdict says whether the replies of one exchange count.
type verdict struct {
	again  bool  // nothing counts, and the exchange is to be sent again
	err    error // nothing counts
	server string

	// The rest is about what needs acknowledgement.
	acking  bool  // writes on this server need it
	unacked error // too few replicas gave it
	waitErr error // WAIT itself failed
}

// required is how many replicas must acknowledge a write on a server.
func (cfg *Config) required(facts Facts) int {
	switch {
	case cfg.Replicas != AutoReplicas:
		return cfg.Replicas
	case facts.Replicated:
		return 1
	}
	return 0
}

// judge gives the verdict on an exchange, from the answers that came back on its
// own connection.
func (d *delivery) judge(ctx context.Context, x *exchange, proof batch.Proof) verdict {
	key := x.commands[0].calls[0].Key
	facts, err := d.learn(x.inquiry)
	switch {
	case errors.Is(err, errIncomplete):
		d.sections |= facts.Needs
		return verdict{again: true}
	case err != nil && !d.retried:
		d.retried = true
		d.expect(func(o *outlook) { o.met = false })
		return verdict{again: true}
	case err != nil:
		return verdict{err: fmt.Errorf("INFO failed: %w", err)}
	case facts.Role == Replica && !d.left:
		return verdict{again: true} // The next round begins by leaving it.
	case unfit(facts.Role) != nil:
		return verdict{err: unfit(facts.Role)}
	case x.mergedFor != "" && x.mergedFor != facts.Reign:
		d.split = true
		return verdict{again: true}
	}

	v, need := verdict{server: facts.Server}, d.deployment.required(facts)
	if proof < batch.Acknowledged || need == 0 {
		return v
	}
	if x.wait == nil {
		d.wait = true
		return verdict{again: true}
	}
	got, _ := x.wait.Value.(int64)
	err = x.wait.Err
	switch v.acking = true; {
	case driver.Refused(err) && d.deployment.Replicas == AutoReplicas && facts.Online == 0:
		v.unacked = fmt.Errorf("the server refuses WAIT (%w), and %s", err, replicaGone)
		d.node.Redial(ctx, key)
	case driver.Refused(err) && d.deployment.Replicas == AutoReplicas:
		d.deployment.Warn("the server refuses WAIT; a failover can lose a lock", err)
		v.acking = false
	case driver.Refused(err):
		v.unacked = fmt.Errorf("WithReplicas needs WAIT: %w", err)
	case err != nil:
		v.waitErr = err
	case got < int64(need):
		v.unacked = d.tooFew(got, need, facts)
		if facts.Online == 0 && facts.Replicated {
			// Its replica may be the primary by now, and the address lead there.
			d.node.Redial(ctx, key)
		}
	}
	return v
}

func (d *delivery) tooFew(got int64, need int, facts Facts) error {
	text := fmt.Sprintf("%d of %d replicas acknowledged within %v", got, need, d.deployment.ReplicaTimeout)
	if d.deployment.Replicas == AutoReplicas && facts.Online == 0 {
		return errors.New(text + ": the server " + replicaGone)
	}
	return errors.New(text + ": mend replication, or change what WithReplicas requires")
}

// cutShort says so if an exchange failed because the client gives up reading sooner
// than WAIT gives up waiting. Trying again would only fail in the same way.
func (d *delivery) cutShort(x *exchange, err error) error {
	if x.wait == nil || !driver.ReadTimedOut(err) {
		return nil
	}
	read, wait := d.node.ReadTimeout(), d.deployment.ReplicaTimeout
	if read <= 0 || read > wait {
		return nil
	}
	return fmt.Errorf("no replica acknowledged within the Redis client's ReadTimeout of %v: raise it above the %v that replicas have, "+
		"which WithReplicas sets", read, wait)
}
