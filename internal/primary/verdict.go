package primary

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

// A verdict says whether the replies of one exchange count.
type verdict struct {
	misplaced bool   // it ran in another database or on a former primary, and is to be sent again
	demoted   bool   // it ran on a former primary, and the address leads nowhere else yet
	marker    string // the marker's text, if it was read

	// The rest is about what must have run on the primary.
	again   bool  // nothing counts, and the exchange is to be sent again
	err     error // nothing counts
	server  string
	process uint32

	standing guard.Standing
	probeErr error // the marker could not be read, so no new grant counts

	// These are about what needs acknowledgement.
	acking  bool  // writes on this server need it
	unacked error // too few replicas gave it
	waitErr error // WAIT itself failed
}

// judge gives the verdict on an exchange, from the answers that came back on its
// own connection.
func (d *delivery) judge(ctx context.Context, x *exchange) verdict {
	err := d.checkDatabase(ctx, x)
	if err != nil {
		d.lastErr, d.checksDatabase = err, true
		return verdict{misplaced: true, again: true}
	}
	var facts Facts
	if x.proof >= batch.OnPrimary || len(x.query.commands) > 0 {
		facts, err = d.learn(x.query)
	}
	if errors.Is(err, errIncomplete) && facts.Needs == AllSections {
		// The client has not met this server, so it must be identified and its marker read.
		d.forgetServer()
		d.marker.Invalidate()
	}
	// A release goes without INFO, but a replica gives itself away by refusing it.
	s := d.snapshot()
	refused := !s.sharded && slices.ContainsFunc(x.commands, func(cmd command) bool { return driver.FromReplica(cmd.Err) })
	if (facts.Role == Replica || refused) && !d.redialed {
		d.leaveReplica(ctx, x.key)
		return verdict{misplaced: true, again: true}
	}

	var v verdict
	if x.proof >= batch.OnPrimary {
		v = d.judgeServer(ctx, x, facts, err)
	}
	v.marker, v.demoted = x.probe.text(), facts.Role == Replica && s.mayBeDemoted()
	return v
}

// judgeServer gives the verdict on what must have run on the primary. facts and err are from learn.
func (d *delivery) judgeServer(ctx context.Context, x *exchange, facts Facts, err error) verdict {
	switch {
	case errors.Is(err, errIncomplete):
		d.sections |= facts.Needs
		return verdict{again: true}
	case err != nil && !d.retried:
		d.retried = true
		d.forgetServer()
		return verdict{again: true}
	case err != nil:
		return verdict{err: fmt.Errorf("INFO failed: %w", err)}
	case roleErrors[facts.Role] != nil:
		return verdict{err: roleErrors[facts.Role]}
	case x.mergedFor != "" && x.mergedFor != facts.ReplicationID:
		d.split = true
		return verdict{again: true}
	}

	v := verdict{server: facts.Server, process: facts.Process, acking: d.deployment.required(facts) > 0}
	if d.deployment.Guard.On {
		d.judgeProbe(ctx, x, facts, &v)
	}
	if x.proof == batch.Acknowledged && v.acking && !v.again {
		d.judgeWait(ctx, x, facts, &v)
	}
	return v
}
