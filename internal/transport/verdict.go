package transport

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/internal/primary"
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
func (cfg *Config) required(facts primary.Facts) int {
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
func (t *trip) judge(ctx context.Context, x *exchange, proof Proof) verdict {
	key := x.commands[0].calls[0].Keys[0]
	facts, err := t.learn(x.inquiry)
	switch {
	case errors.Is(err, errIncomplete):
		t.sections |= facts.Needs
		return verdict{again: true}
	case err != nil && !t.retried:
		t.retried = true
		t.expect(func(o *outlook) { o.met = false })
		return verdict{again: true}
	case err != nil:
		return verdict{err: fmt.Errorf("INFO failed: %w", err)}
	case facts.Role == primary.Replica && !t.left:
		return verdict{again: true} // The next round begins by leaving it.
	case unfit(facts.Role) != nil:
		return verdict{err: unfit(facts.Role)}
	case x.mergedFor != "" && x.mergedFor != facts.Reign:
		t.split = true
		return verdict{again: true}
	}

	v, need := verdict{server: facts.Server}, t.sender.cfg.required(facts)
	if proof < Acknowledged || need == 0 {
		return v
	}
	if x.wait == nil {
		t.wait = true
		return verdict{again: true}
	}
	got, err := x.wait.Result()
	switch v.acking = true; {
	case Refused(err) && t.sender.cfg.Replicas == AutoReplicas && facts.Online == 0:
		v.unacked = fmt.Errorf("the server refuses WAIT (%w), and %s", err, replicaGone)
		t.leave(ctx, key)
	case Refused(err) && t.sender.cfg.Replicas == AutoReplicas:
		t.sender.Warn("the server refuses WAIT; a failover can lose a lock", err)
		v.acking = false
	case Refused(err):
		v.unacked = fmt.Errorf("WithReplicas needs WAIT: %w", err)
	case err != nil:
		v.waitErr = err
	case got < int64(need):
		v.unacked = t.tooFew(got, need, facts)
		if facts.Online == 0 && facts.Replicated {
			// Its replica may be the primary by now, and the address lead there.
			t.leave(ctx, key)
		}
	}
	return v
}

func (t *trip) tooFew(got int64, need int, facts primary.Facts) error {
	text := fmt.Sprintf("%d of %d replicas acknowledged within %v", got, need, t.sender.cfg.ReplicaTimeout)
	if t.sender.cfg.Replicas == AutoReplicas && facts.Online == 0 {
		return errors.New(text + ": the server " + replicaGone)
	}
	return errors.New(text + ": mend replication, or change what WithReplicas requires")
}

// cutShort says so if an exchange failed because go-redis gives up reading sooner
// than WAIT gives up waiting. Trying again would only fail in the same way.
func (t *trip) cutShort(x *exchange, err error) error {
	if x.wait == nil || t.rdb.plain == nil || !readTimedOut(err) {
		return nil
	}
	read, wait := t.rdb.plain.Options().ReadTimeout, t.sender.cfg.ReplicaTimeout
	if read <= 0 || read > wait {
		return nil
	}
	return fmt.Errorf("no replica acknowledged within the Redis client's ReadTimeout of %v: raise it above the %v that replicas have, "+
		"which WithReplicas sets", read, wait)
}
