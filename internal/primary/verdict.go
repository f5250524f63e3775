package primary

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/internal/batch"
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
	placeErr := d.checkDatabase(ctx, x)
	if placeErr != nil {
		d.trouble, d.doubts = placeErr, true
		return verdict{misplaced: true, again: true}
	}
	demoted := d.isFormerPrimary(x.inquiry)
	if demoted && !d.left && x.proof == batch.InDatabase {
		d.left = true
		d.leaveReplica(ctx, x.key)
		return verdict{misplaced: true, again: true}
	}
	var v verdict
	if x.proof >= batch.OnPrimary {
		v = d.judgeServer(ctx, x)
	}
	v.marker, v.demoted = x.probe.text(), demoted
	return v
}

func (d *delivery) judgeServer(ctx context.Context, x *exchange) verdict {
	facts, err := d.learn(x.inquiry)
	switch {
	case errors.Is(err, errIncomplete):
		d.sections |= facts.Needs
		if facts.Needs == AllSections {
			// It is a stranger, so a survey and a look at its marker come first.
			d.expect(func(o *outlook) { o.met = false })
			d.doubtMarker()
		}
		return verdict{again: true}
	case err != nil && !d.retried:
		d.retried = true
		d.expect(func(o *outlook) { o.met = false })
		return verdict{again: true}
	case err != nil:
		return verdict{err: fmt.Errorf("INFO failed: %w", err)}
	case facts.Role == Replica && !d.left:
		x.replica = true
		return verdict{misplaced: true, again: true} // The next round begins by leaving it.
	case unfit(facts.Role) != nil:
		return verdict{err: unfit(facts.Role)}
	case x.mergedFor != "" && x.mergedFor != facts.Reign:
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
