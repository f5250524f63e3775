package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/seam"
)

// A run inside a run of the same lock re-enters. The outermost keeps the lock
// itself, and those directly inside one run take turns on a second lock, named
// after that run's hold. So recursion goes through, and siblings exclude each other.

// holdsVariable tells a command which runs it is inside, outermost first.
const holdsVariable = "REDLATCH_HOLDS"

// reclaimPoll is how often a nested run looks whether a run further out has reclaimed its lock.
const reclaimPoll = 25 * time.Millisecond

var errReclaimed = errors.New("a run further out has reclaimed the lock")

// inherited is what a run tells those inside it.
type inherited struct {
	Name   []byte `json:"name"`  // not a string, which JSON would force into UTF-8
	Owner  string `json:"owner"` // of the outermost hold
	Turn   string `json:"turn"`  // the owner of this run's own hold
	Shared bool   `json:"shared,omitempty"`
	Token  int64  `json:"token,omitempty"`
}

// A claim is the right to run the command.
type claim struct {
	inherited
	grant // of the lock, or of a turn
	outer []inherited
}

// joinOuterRuns returns the runs that this process is inside. From then on its places in queues name
// their holds, which is how serve finds a deadlock between runs.
func (r *runner) joinOuterRuns() ([]inherited, error) {
	var outer []inherited
	if text := os.Getenv(holdsVariable); text != "" {
		if err := json.Unmarshal([]byte(text), &outer); err != nil {
			return nil, usage("%s is not as redlatch run left it: %w", holdsVariable, err)
		}
	}
	var owners []string
	for _, parent := range outer {
		owners = append(owners, parent.Owner, parent.Turn)
	}
	seam.WaitInside(r.locks, owners)
	return outer, nil
}

// holdsValue is the command's value of holdsVariable.
func (c *claim) holdsValue() string {
	text, _ := json.Marshal(append(c.outer, c.inherited)) // these types always encode
	return string(text)
}

// turns is the lock on which the runs directly inside parent take turns. Its
// name begins as the lock's does, for the sake of ACLs.
func (r *runner) turns(parent inherited) *redlatch.RWMutex {
	const room = 900 // of a name's 1 KiB
	sum := sha256.Sum256([]byte(parent.Turn))
	return r.locks.RWMutex(fmt.Sprintf("%s:nested:%x", r.name[:min(len(r.name), room)], sum[:8]))
}

// reenter returns nil, nil unless a run further out holds this very lock.
func (r *runner) reenter(ctx context.Context, outer []inherited) (*claim, error) {
	if r.limit > 0 {
		return nil, nil // a semaphore never re-enters
	}
	for _, parent := range slices.Backward(outer) {
		if string(parent.Name) != r.name {
			continue
		}
		// The name may mean a lock on another server, or one long released.
		held, err := r.stillHeld(ctx, parent)
		if err != nil {
			return nil, err
		}
		if !held {
			continue
		}
		if c, err := r.takeTurn(ctx, parent, outer); c != nil || err != nil {
			return c, err
		}
	}
	return nil, nil
}

// takeTurn returns nil, nil if parent has let go by the time the turn comes.
func (r *runner) takeTurn(ctx context.Context, parent inherited, outer []inherited) (*claim, error) {
	switch {
	case r.runsOnce():
		return nil, usage("lock %q: %s inside a run of the same lock would wait for itself", r.name, r.onceFlag())
	case parent.Shared && !r.shared:
		return nil, usage("lock %q: an exclusive run inside a shared one would wait for itself", r.name)
	case r.fenced && (r.shared || parent.Token == 0):
		return nil, usage("lock %q: a nested run can be --fenced only if it is exclusive and the outer one is --fenced", r.name)
	}
	turn := r.turns(parent).Writer()
	if r.shared {
		turn = r.turns(parent).Reader()
	}
	g, err := r.take(ctx, attemptOn(turn), redlatch.Label(r.label))
	if err != nil {
		return nil, err
	}
	if held, err := r.stillHeld(ctx, parent); !held {
		_ = g.end(neverStarted) // or else it expires
		return nil, err
	}
	parent.Turn, parent.Shared = g.hold.Owner(), r.shared
	return &claim{inherited: parent, grant: g, outer: outer}, nil
}

func (r *runner) stillHeld(ctx context.Context, parent inherited) (bool, error) {
	// In a grace period the parent may be yet to reclaim its lock, and nothing announces a reclaim. The
	// parent reaches the server as well as this process does, so it needs no more than the short period.
	for giveUp := time.Now().Add(guard.GracePeriod); ; time.Sleep(reclaimPoll) {
		status, err := r.locks.Inspect(ctx, r.name)
		held := slices.ContainsFunc(status.Holders, func(h redlatch.Holder) bool { return h.Owner == parent.Owner })
		if held || err != nil || status.Grace == 0 || time.Now().After(giveUp) {
			return held, err
		}
	}
}

// unlessReclaimed makes a refusal errReclaimed if a run further out has the lock after all. Just after a
// restart Redis has neither that run's hold nor a grace period to show, and this run would wait for itself.
func (r *runner) unlessReclaimed(ctx context.Context, outer []inherited, try attempt) attempt {
	return func(opts ...redlatch.Option) (grant, error) {
		g, err := try(opts...)
		if r.limit > 0 || !isPassingRefusal(err) {
			return g, err
		}
		for _, parent := range outer {
			if string(parent.Name) != r.name {
				continue
			}
			held, _ := r.stillHeld(ctx, parent) // If that is unknown, the refusal stands.
			if held {
				return g, errReclaimed
			}
		}
		return g, err
	}
}

// outside returns the runs that this process is inside. It refuses to go on if one of them has
// this very lock, for a command that cannot re-enter.
func (r *runner) outside(ctx context.Context, command string) ([]inherited, error) {
	outer, err := r.joinOuterRuns()
	for _, parent := range outer {
		if string(parent.Name) != r.name || r.limit > 0 || r.shared && parent.Shared {
			continue
		}
		if held, err := r.stillHeld(ctx, parent); err != nil {
			return nil, err
		} else if held {
			return nil, usage("lock %q: %s inside a run of the same lock would wait for itself", r.name, command)
		}
	}
	return outer, err
}
