package topology

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A journal keeps what a Client logs.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, string(line))
	return len(line), nil
}

func (j *journal) option() redlatch.ClientOption {
	return redlatch.WithLogger(slog.New(slog.NewTextHandler(j, nil)))
}

// says reports whether any line has the phrase.
func (j *journal) says(phrase string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Contains(strings.Join(j.lines, ""), phrase)
}

// saysOnly checks that the log is one line, which has the phrase.
func (j *journal) saysOnly(t *testing.T, phrase string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.lines) != 1 || !strings.Contains(j.lines[0], phrase) {
		t.Errorf("the log is %q, want one line about %q", j.lines, phrase)
	}
}

// works has c wait for locks of every kind, hold them, and take many at once.
func works(t *testing.T, c, other *redlatch.Client) {
	t.Helper()
	contend(t, other, c).finish(t)
	contend(t, c, other).finish(t)
	cycle(t, distinct(c, 200))
}

func TestLockingWorksWithoutWhatAnACLRefuses(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ rules, phrase string }{
		"Channels": {"+@all", "refuses pub/sub"},
		"PubSub":   {"&* +@all -@pubsub", "refuses pub/sub"},
		"INFO":     {"&* +@all -info", "refuses INFO"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.StartACL(t, "app", "secret", "~*", test.rules)
			var log journal
			works(t, locktest.New(t, s.Client(), log.option()), locktest.New(t, s.Client()))
			log.saysOnly(t, test.phrase)
		})
	}
}

func TestLockingWorksWithoutWhatAProxyRefuses(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		refused       testbed.Match
		reply, phrase string
	}{
		"PubSub":       {testbed.Command("subscribe"), "ERR unknown command 'subscribe'", "refuses pub/sub"},
		"INFO":         {testbed.Command("info"), "ERR unknown command 'info'", "refuses INFO"},
		"WAIT":         {waits, "ERR unknown command 'wait'", "refuses WAIT"},
		"SeveralSlots": {locktest.Merged, "CROSSSLOT Keys in request don't hash to the same slot", "refuses one script over several locks"},
	} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			p := r.Primary.Proxy()
			p.Reject(test.refused, test.reply)
			var log journal
			works(t, locktest.New(t, p.Client(), log.option()), locktest.New(t, r.Primary.Client()))
			log.saysOnly(t, test.phrase)
		})
	}
}

func TestClusterLocksWorkWithoutPubSub(t *testing.T) {
	cluster := clustered(t, 0)
	for _, s := range cluster.Servers {
		locktest.Must(t, s.Admin().ACLSetUser(t.Context(), "default", "-@pubsub").Err())
	}
	var log journal
	works(t, locktest.New(t, cluster.Client(), log.option()), locktest.New(t, cluster.Client()))
	log.saysOnly(t, "refuses pub/sub")
}

func TestServerThatDoesNotSayItIsStandaloneGetsAScriptForEachLock(t *testing.T) {
	t.Parallel()
	p := testbed.Start(t).Proxy()
	p.Reject(testbed.Command("info"), "ERR unknown command 'info'")
	cycle(t, distinct(locktest.New(t, p.Client()), 200))
	if n := p.Count(scripts); n < 400 {
		t.Fatalf("%d scripts locked and unlocked 200 names", n)
	}
}

func TestExplicitReplicasAreNotWaivedByARefusal(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"wait", "info"} {
		t.Run(command, func(t *testing.T) {
			r := replicated(t)
			p := r.Primary.Proxy()
			p.Reject(testbed.Command(command), "ERR unknown command")
			r.Link.Blackhole()
			notReplicated(t, locktest.New(t, p.Client(), redlatch.WithReplicas(1, 100*time.Millisecond)).Mutex("x"))
		})
	}
}

func TestPollOnlyNeverSubscribes(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	works(t, locktest.New(t, p.Client(), redlatch.WithPollOnly()), locktest.New(t, s.Client()))
	if n := p.Count(testbed.Command("subscribe", "ssubscribe")); n > 0 {
		t.Fatalf("it subscribed %d times", n)
	}
}

// The rule covers the locks' own keys, but not those that Redisson's layout
// keeps beside them for readers and tokens.
func TestKeyRefusedByACLLeavesNothing(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~app:* &* +@all")
	c := locktest.New(t, s.Client())
	for _, l := range []redlatch.Locker{c.Mutex("other:x"), c.RWMutex("app:x").Reader(), c.Mutex("app:x", redlatch.Fenced())} {
		refused(t, l)
		locktest.Empty(t, s)
	}
	for _, l := range []redlatch.Locker{c.Mutex("app:x"), c.RWMutex("app:x").Writer(), c.Semaphore("app:x", 2)} {
		h := locktest.Lock(t, t.Context(), l)
		locktest.Must(t, h.Extend(t.Context(), time.Minute))
		unlock(t, h)
		locktest.Empty(t, s)
	}
}
