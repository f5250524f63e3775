package cli

import (
	"context"
	"errors"

	"github.com/redlatch/redlatch"
)

// An outcome says how the work under a lock has ended.
type outcome uint8

const (
	neverStarted outcome = iota
	failed
	succeeded
)

// A grant is a hold, and the way to give it up.
type grant struct {
	hold *redlatch.Hold
	end  func(outcome) error
}

func grantOf(hold *redlatch.Hold) grant {
	return grant{hold, func(o outcome) error {
		if o == neverStarted {
			return hold.Abandon()
		}
		return hold.Unlock()
	}}
}

// An attempt waits for a lock for as long as its options say. The hold's context ends
// only if the lock is lost or revoked.
type attempt func(...redlatch.Option) (grant, error)

func attemptOn(lock redlatch.Locker) attempt {
	return func(opts ...redlatch.Option) (grant, error) {
		hold, err := lock.Lock(context.Background(), opts...)
		return grantOf(hold), err
	}
}

// acquire gets the right to run the command: the lock, or a turn under a run
// further out that has it.
func (r *runner) acquire(ctx context.Context) (*claim, error) {
	outer, err := r.joinOuterRuns()
	if err != nil {
		return nil, err
	}
	if held, err := r.reenter(ctx, outer); held != nil || err != nil {
		return held, err
	}
	try := attemptOn(r.locker())
	if r.runsOnce() {
		try = r.attemptOnce
	}
	g, err := r.take(ctx, r.unlessReclaimed(ctx, outer, try), r.options()...)
	if errors.Is(err, errReclaimed) {
		return r.acquire(ctx)
	}
	return r.outermost(g, outer), err
}

// outermost is the claim of one who has the lock itself.
func (r *runner) outermost(g grant, outer []inherited) *claim {
	own := inherited{Name: []byte(r.name), Owner: g.hold.Owner(), Turn: g.hold.Owner(), Shared: r.shared, Token: g.hold.Token()}
	return &claim{inherited: own, grant: g, outer: outer}
}

func (r *runner) locker() redlatch.Locker {
	switch {
	case r.limit > 0:
		return r.locks.Semaphore(r.name, r.limit)
	case r.shared:
		return r.locks.RWMutex(r.name).Reader()
	case r.exclusive:
		return r.locks.RWMutex(r.name).Writer()
	default:
		return r.locks.Mutex(r.name)
	}
}

func (r *runner) options() []redlatch.Option {
	opts := []redlatch.Option{redlatch.Label(r.label)}
	if r.fair {
		opts = append(opts, redlatch.Fair())
	}
	if r.fenced {
		opts = append(opts, redlatch.Fenced())
	}
	if r.minHold > 0 {
		opts = append(opts, redlatch.MinHold(r.minHold))
	}
	return opts
}
