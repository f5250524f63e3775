package quorum

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestSilentNodeAddsNoWait(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	for i, p := range proxies {
		p.Blackhole()
		// Waiting for the node even once a round would take fifty seconds.
		ctx, cancel := context.WithTimeout(t.Context(), locktest.Promptly)
		defer cancel()
		for range 10 {
			h := locktest.Lock(t, ctx, c.Mutex(strconv.Itoa(i), redlatch.Lease(lease)))
			locktest.Must(t, h.Extend(ctx, lease))
			unlock(t, h)
		}
		p.Heal()
		ns.empty(t)
	}
}

func TestLateGrantIsCleanedUp(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	late, release := proxies[2].HoldRequest(asks), proxies[2].HoldReply(testbed.HasArg("release"))
	h := locktest.Lock(t, t.Context(), c.Mutex("x"))
	locktest.Receive(t, late.Caught())
	unlock(t, h)
	locktest.Receive(t, release.Caught())
	release.Release()

	late.Release()
	locktest.Receive(t, late.Answered())
	ns.empty(t)
}

func TestHoldOutlivesAMinorityOfNodes(t *testing.T) {
	ns := start(t, 5)
	h := locktest.Lock(t, t.Context(), ns.connect(t, shortLease).Mutex("x"))
	ns.have(t, "x")
	ns[0].Kill()
	ns[1].Pause()
	lasts(t, h, 2*lease)
	other := ns.connect(t).Mutex("x")
	locktest.Busy(t, other)
	unlock(t, h)
	unlock(t, locktest.Lock(t, t.Context(), other))
}

func TestHolderCutOffFromTheMajorityHearsFirst(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t, shortLease)
	h := locktest.Lock(t, t.Context(), c.Mutex("x"))
	ns.have(t, "x")
	proxies[0].Blackhole()
	proxies[1].Blackhole()
	locktest.Lock(t, t.Context(), ns.connect(t).Mutex("x"))
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)
}

func TestLockSurvivesNodesWipedOneByOneButNotTwoAtOnce(t *testing.T) {
	ns := start(t, 3)
	h := locktest.Lock(t, t.Context(), ns.connect(t, shortLease).Mutex("x"))
	ns.have(t, "x")
	other := ns.connect(t, shortLease).Mutex("x")
	for _, s := range ns {
		s.Restart()
		lasts(t, h, lease)
		ns.have(t, "x")
		locktest.Busy(t, other)
	}

	ns[0].Kill()
	ns[1].Kill()
	ns[0].Restart()
	ns[1].Restart()
	locktest.Receive(t, h.Done())
	locktest.Is(t, h.Err(), redlatch.ErrLost)
	ns.empty(t)
}

func TestRenewalWithoutAMajorityRestoresNothing(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	h := locktest.Lock(t, t.Context(), c.Mutex("x", redlatch.Lease(time.Hour)))
	ns.have(t, "x")
	// The majority goes before the flush, since a holder that finds the flush renews by itself.
	proxies[1].Reject(testbed.HasArg("renew"), "ERR out of order")
	locktest.Must(t, ns[0].Admin().FlushAll(t.Context()).Err())
	for range 3 {
		locktest.Is(t, h.Extend(t.Context(), time.Hour), redlatch.ErrUnavailable)
	}
	if n := proxies[0].Count(asks); n != 1 {
		t.Fatalf("the wiped node was asked for the lock %d times", n)
	}
}

// halfForgotten returns a hold on two nodes of three, one of which has then
// restarted empty.
func halfForgotten(t *testing.T, ns nodes, d time.Duration, opts ...redlatch.ClientOption) *redlatch.Hold {
	c, proxies := ns.proxied(t, opts...)
	sever(proxies[2])
	h := locktest.Lock(t, t.Context(), c.Mutex("x", redlatch.Lease(d)))
	ns[1].Restart()
	return h
}

func TestRestartGuardKeepsOutASecondHolder(t *testing.T) {
	ns := start(t, 3)
	ns.vote(t)
	h := halfForgotten(t, ns, lease, guarded)
	locktest.Lock(t, t.Context(), ns.connect(t, guarded, shortLease).Mutex("x"))
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)
}

func TestWithoutTheRestartGuardAnEmptyNodeVotesAtOnce(t *testing.T) {
	ns := start(t, 3)
	h := halfForgotten(t, ns, time.Hour)
	locktest.Lock(t, t.Context(), ns.connect(t, redlatch.WithRestartGuard(0)).Mutex("x"))
	locktest.Must(t, h.Err())
}

func TestYoungNodesSayWhyTheyDoNotVote(t *testing.T) {
	ns := start(t, 3)
	_, err := ns.connect(t, redlatch.WithRestartGuard(time.Hour)).Mutex("x").TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	says(t, err, "has restarted or is new", "will grant locks again in ", "WithRestartGuard")
}

func TestRenewalRestoresANodeThatIsTooYoungToVote(t *testing.T) {
	ns := start(t, 3)
	ns.vote(t)
	h := locktest.Lock(t, t.Context(), ns.connect(t, guarded).Mutex("x", redlatch.Lease(time.Hour)))
	ns.have(t, "x")
	ns[0].Restart()
	locktest.Must(t, h.Extend(t.Context(), time.Hour))
	ns.have(t, "x")
	unlock(t, h)
	ns.empty(t)
}
