package guard

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func replicated(t *testing.T) *testbed.Replicated {
	t.Parallel()
	return testbed.StartReplicated(t)
}

func TestGrantNeedsEveryReplicaThatCouldBePromoted(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*testbed.Proxy){"Silent": (*testbed.Proxy).Blackhole, "Gone": sever} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			slower := r.AddReplica()
			c := locktest.New(t, r.Primary.Client())
			held := lock(t, c.Mutex("held"))
			cut(slower.Link)
			_, err := c.Mutex("x").TryLock(t.Context())
			locktest.Is(t, err, redlatch.ErrNotReplicated)

			// After a few seconds the other replica is enough.
			lock(t, c.Mutex("x"))
			locktest.Must(t, held.Extend(t.Context(), time.Minute))
		})
	}
}

func TestLockWaitsWhileTheReplicaIsDown(t *testing.T) {
	r := replicated(t)
	var w witness
	m := acquainted(t, locktest.New(t, r.Primary.Client(), w.options()...)).Mutex("x")
	sever(r.Link)
	patient := locktest.Go(t.Context(), m, redlatch.Wait(time.Minute))
	testbed.Eventually(t, locktest.Promptly, "a first failure", func() bool { return w.logged("not replicated") > 0 })

	other := locktest.New(t, r.Primary.Client()).Mutex("x")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	byContext := locktest.Go(ctx, other, redlatch.Fair())
	_, err := other.Lock(t.Context(), redlatch.Wait(3*time.Second))
	locktest.Is(t, err, redlatch.ErrNotReplicated)
	err = locktest.Receive(t, byContext).Err
	locktest.Is(t, err, context.DeadlineExceeded)
	locktest.Is(t, err, redlatch.ErrNotReplicated)

	r.Link.Heal()
	locktest.Granted(t, patient)
}

func TestOnceThatNoReplicaHasStoredSaysSo(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]redlatch.ClientOption{"Default": nil, "Explicit": {redlatch.WithReplicas(1, time.Second)}} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			p := r.Primary.Proxy()
			c := locktest.New(t, p.Client(), opts...)
			nothing := func(context.Context) error { return nil }
			_, err := c.Once("earlier", time.Hour).Do(t.Context(), nothing)
			locktest.Must(t, err)

			_, err = c.Once("x", time.Hour).Do(t.Context(), func(context.Context) error {
				r.Link.Blackhole()
				p.DropReply(testbed.HasArg("release")) // The copy that follows must wait for the replica too.
				return nil
			})
			var e *redlatch.Error
			if locktest.Is(t, err, redlatch.ErrNotReplicated); !errors.As(err, &e) || !e.Completed {
				t.Errorf("%v does not say that the work was done", err)
			}

			before := p.Count(testbed.Command("wait"))
			ran, err := c.Once("earlier", time.Hour).Do(t.Context(), nothing)
			if waits := p.Count(testbed.Command("wait")) - before; ran || err != nil || waits > 0 {
				t.Errorf("a call that finds its result returns %v, %v, after %d WAITs", ran, err, waits)
			}
		})
	}
}

func TestLatchChangesThatNoReplicaHasFail(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	latch := locktest.New(t, p.Client()).Latch("x")
	r.Link.Blackhole()
	_, err := latch.Set(t.Context(), 3)
	locktest.Is(t, err, redlatch.ErrNotReplicated)
	p.DropReply(testbed.HasArg("down"))
	_, err = latch.CountDown(t.Context())
	locktest.Is(t, err, redlatch.ErrNotReplicated)
	if left, err := latch.Count(t.Context()); left != 2 || err != nil {
		t.Errorf("%d are left: %v", left, err)
	}
	_, err = latch.Delete(t.Context())
	locktest.Is(t, err, redlatch.ErrNotReplicated)
}

func TestFirstGrantAfterAPromotionWaitsForNoReplicaAndNoGracePeriod(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	var w witness
	c := acquainted(t, locktest.New(t, p.Client(), w.options()...))
	r.Primary.Kill()
	r.Promote()
	p.MoveTo(r.Replica)
	p.Cut()
	grantsAtOnce(t, c, &w)
	grantsAtOnce(t, locktest.New(t, r.Replica.Client(), w.options()...), &w)
	if n := p.Count(testbed.And(testbed.Command("wait"), testbed.HasArg("1000"))); n > 0 {
		t.Errorf("%d WAITs took their whole second", n)
	}
}

func TestPromotedReplicaThatNeverGotTheMarkerHasAGracePeriod(t *testing.T) {
	r := replicated(t)
	r.Link.Blackhole()
	r.Primary.Mark("app:")
	opts := []redlatch.ClientOption{redlatch.WithPrefix("app:"), redlatch.WithReplicas(0, 0)}
	address := r.Primary.Relay()
	h := lock(t, locktest.New(t, address.Client(), append(opts, shortLease)...).Mutex("x"), anHour)
	r.Primary.Kill()
	r.Promote()
	address.MoveTo(r.Replica)
	succeeds(t, h, locktest.New(t, r.Replica.Client(), opts...).Mutex("x"))
}

func TestFailoversThatNoClientHasSeenCostOnlyAShortWait(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Relay()
	c := acquainted(t, locktest.New(t, p.Client()))
	for range 2 {
		r.Promote()
		r.Primary.Restart()
		r.Rejoin()
	}
	p.MoveTo(r.Primary)
	p.Cut()
	_, err := c.Mutex("x").TryLock(t.Context())
	locktest.Must(t, err)
}

func TestPromotionHasAGracePeriodWhereWAITIsRefused(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	p.Reject(testbed.Command("wait"), "ERR unknown command 'wait'")
	c := acquainted(t, locktest.New(t, p.Client(), shortLease))
	r.AwaitSync()
	r.Link.Blackhole()
	h := lock(t, c.Mutex("x"), anHour)
	r.Primary.Kill()
	r.Promote()
	p.MoveTo(r.Replica)
	succeeds(t, h, locktest.New(t, r.Replica.Client()).Mutex("x"))
}

func TestShardThatExportsSlotsIsNotTakenToHaveReplicas(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	source := cluster.Owner("x")
	if help := source.Admin().Do(t.Context(), "command", "info", "cluster|migration").Val(); source.Major < 8 || help.([]any)[0] == nil {
		t.Skip("the server has no CLUSTER MIGRATION")
	}
	c := locktest.New(t, cluster.Client())
	h := lock(t, c.Mutex("x"))
	moved := "a"
	for cluster.Owner(moved) != source {
		moved += "a"
	}
	do(t, source, "set", moved, "value")
	do(t, source, "config", "set", "rdb-key-save-delay", 2_000_000)
	do(t, cluster.Servers[0], "cluster", "migration", "import", cluster.Slot(moved), cluster.Slot(moved))
	testbed.Eventually(t, locktest.Promptly, "the export to count as replicas", func() bool {
		return !strings.Contains(source.Admin().Info(t.Context(), "replication").Val(), "connected_slaves:0")
	})
	locktest.Must(t, h.Extend(t.Context(), time.Minute))
	unlock(t, lock(t, c.Mutex("{x}other")))
}

func TestForgetThatNoReplicaHasFailsEachTime(t *testing.T) {
	r := replicated(t)
	o := locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(1, 100*time.Millisecond)).Once("x", time.Hour)
	testbed.Eventually(t, locktest.Promptly, "a success", func() bool {
		_, err := o.Do(t.Context(), func(context.Context) error { return nil })
		return err == nil
	})
	r.Link.Blackhole()
	// The second finds nothing on the primary, but the replica still has the success.
	for range 2 {
		_, err := o.Forget(t.Context())
		locktest.Is(t, err, redlatch.ErrNotReplicated)
	}
}
