package topology

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about what a server says of itself, or leaves unsaid.

var infos = testbed.Command("info")

// without returns an edit of INFO that deletes what matches a pattern.
func without(pattern string) func(string) string {
	re := regexp.MustCompile("(?m)" + pattern)
	return func(info string) string { return re.ReplaceAllString(info, "") }
}

const replicationSection = `^(role|connected_slaves|slave\d+|master_\w+|second_repl\w+|repl_\w+):.*\n`

func TestWritableReplicaGrantsNothing(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(*testbed.Proxy){
		"SaysSo": func(*testbed.Proxy) {},
		"RefusesINFO": func(p *testbed.Proxy) {
			p.Reject(infos, "NOPERM this user has no permissions to run the 'info' command")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			configure(t, r.Replica, "replica-read-only", "no")
			p := r.Replica.Proxy()
			hide(p)
			for _, opts := range [][]redlatch.ClientOption{nil, {redlatch.WithReplicas(0, 0)}} {
				c := locktest.New(t, p.Client(), opts...)
				for _, l := range everyKind(c, "") {
					unavailable(t, l, "replica")
				}
				_, err := c.Latch("latch").Set(t.Context(), 1)
				locktest.Is(t, err, redlatch.ErrUnavailable)
			}
			locktest.Empty(t, r.Replica)
		})
	}
}

func TestPrimaryThatBecomesAWritableReplicaStopsGrantingAndRenewing(t *testing.T) {
	t.Parallel()
	s, gone := testbed.Start(t, "--replica-read-only", "no"), testbed.Start(t)
	c := locktest.New(t, s.Client())
	h := locktest.Lock(t, t.Context(), c.Mutex("held"))
	gone.Kill()
	follow(t, s, gone) // It keeps its data, since it never reaches that primary.
	locktest.Is(t, h.Extend(t.Context(), time.Hour), redlatch.ErrUnavailable)
	unavailable(t, c.Mutex("x"), "replica")
}

func TestOneOfSeveralWritableServersGrantsNothing(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	p.RewriteInfo(strings.NewReplacer("role:master", "role:active-replica").Replace)
	refused(t, locktest.New(t, p.Client()).Mutex("x"), "one of several that take writes")
	locktest.Empty(t, s)
}

func TestServerVotesOnce(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(*testbed.Proxy){
		"Named":    func(*testbed.Proxy) {},
		"NoRunID":  func(p *testbed.Proxy) { p.RewriteInfo(without(`^run_id:.*\n`)) },
		"Nameless": func(p *testbed.Proxy) { p.Reject(infos, "ERR unknown command 'info'") },
		"NamelessAndAskedTwice": func(p *testbed.Proxy) {
			p.Reject(infos, "ERR unknown command 'info'")
			p.DropReply(testbed.HasArg("acquire"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, dead := testbed.Start(t), testbed.Start(t)
			first, second := s.Proxy(), s.Proxy()
			hide(first)
			hide(second)
			dead.Kill()
			noRetries := func(o *redis.Options) { o.MaxRetries, o.DialerRetries = -1, 1 }
			c := locktest.NewQuorum(t, []redis.UniversalClient{first.Client(), second.Client(), dead.Client(noRetries)})
			for _, l := range []redlatch.Locker{c.Mutex("a"), c.Mutex("b", redlatch.Fenced()), c.RWMutex("c").Reader(), c.RWMutex("d").Writer()} {
				unavailable(t, l, "same server")
			}
		})
	}
}

func TestPassingErrorFromINFOIsNoRefusal(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{"upstream failure", "ERR no upstream host", "LOADING Redis is loading the dataset in memory"} {
		t.Run(reply, func(t *testing.T) {
			r := replicated(t)
			p := r.Primary.Proxy()
			p.RejectOnce(infos, reply)
			r.Link.Blackhole()
			m := locktest.New(t, p.Client()).Mutex("x")
			_, err := m.Lock(t.Context(), redlatch.Wait(3*time.Second))
			locktest.Is(t, err, redlatch.ErrNotReplicated)
		})
	}
}

func TestNothingIsGrantedWhileINFOFails(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	undo := p.Reject(infos, "upstream failure")
	m := locktest.New(t, p.Client()).Mutex("x")
	unavailable(t, m, "INFO", "WithReplicas")
	undo()
	cycle(t, m)
}

func TestReplicaIsRequiredThoughINFOLeavesAFieldOut(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{
		"State":         `state=online,`,
		"ReplicaLines":  `^slave\d+:.*\n`,
		"RunID":         `^run_id:.*\n`,
		"ReplicationID": `^master_replid2?:.*\n`,
	} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			old, promoted := r.Primary.Proxy(), r.Replica.Proxy()
			old.RewriteInfo(without(pattern))
			promoted.RewriteInfo(without(pattern))
			m := locktest.New(t, old.Client()).Mutex("x")
			cycle(t, m)
			r.AwaitSync()
			r.Link.Blackhole()
			notReplicated(t, m)

			r.Promote()
			old.MoveTo(r.Replica)
			old.Cut()
			cycle(t, m)
		})
	}
}

func TestLockingWorksHoweverINFOIsRefused(t *testing.T) {
	t.Parallel()
	for reply, match := range map[string]testbed.Match{
		"NOPERM app has no ACL permissions":                                 infos,
		"NOPERM User selector has no permissions to run the 'info' command": infos,
		"ERR Invalid section":                                               testbed.HasArg("commandstats"),
	} {
		p := testbed.Start(t).Proxy()
		p.Reject(match, reply)
		cycle(t, locktest.New(t, p.Client()).Mutex("x"))
	}
}

func TestUnknownReplicasAreReportedWithTheWayOut(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	p.RewriteInfo(without(replicationSection))
	var log journal
	cycle(t, locktest.New(t, p.Client(), log.option()).Mutex("x"))
	log.saysOnly(t, "replicas are unknown and a failover can lose a lock: say how many it has with WithReplicas")
	r.Link.Blackhole()
	notReplicated(t, locktest.New(t, p.Client(), redlatch.WithReplicas(1, 100*time.Millisecond)).Mutex("x"))
}

func TestReplicaIsNotForgottenWhenINFOIsTakenAway(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	m := locktest.New(t, p.Client()).Mutex("x")
	cycle(t, m)
	p.Reject(infos, "ERR unknown command 'info'")
	r.Link.Blackhole()
	notReplicated(t, m)
}

func TestProxyThatHangsUpOnINFO(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	p.HangUp(infos)
	refused(t, locktest.New(t, p.Client()).Mutex("x"), "hangs up on INFO", "WithReplicas")
	works(t, locktest.New(t, p.Client(), redlatch.WithReplicas(0, 0), redlatch.WithPollOnly()), locktest.New(t, s.Client()))
}

// A proxy before several servers sends INFO to one, and a script to that of its first key.
func TestCallsAreNotMergedWhereINFOComesFromAnotherServerThanScripts(t *testing.T) {
	t.Parallel()
	other := testbed.Start(t).Admin().Info(t.Context()).Val()
	p := testbed.Start(t).Proxy()
	p.RewriteInfo(func(string) string { return other })
	var log journal
	c := locktest.New(t, p.Client(), log.option())
	testbed.Eventually(t, locktest.Promptly, "a warning", func() bool {
		cycle(t, distinct(c, 200))
		return log.says("keys are spread over several servers")
	})
	if n := p.Count(locktest.Merged); n > 0 {
		t.Errorf("%d scripts carried several locks", n)
	}
}

func TestLoneCycleWithAReplicaIsTwoRoundTrips(t *testing.T) {
	const cycles = 20
	p := replicated(t).Primary.Proxy()
	m := locktest.New(t, p.Client()).Mutex("x")
	cycle(t, m)
	// A stall of the machine adds a check of the marker, or a second WAIT, so the best of a few runs counts.
	var counts []int
	for range 5 {
		before := p.RoundTrips()
		for range cycles {
			cycle(t, m)
		}
		counts = append(counts, p.RoundTrips()-before)
	}
	if slices.Min(counts) != 2*cycles {
		t.Fatalf("%d cycles took %v round trips", cycles, counts)
	}
}
