// Package conformance runs one suite of behaviours against every kind of Locker,
// and Partitions, on every deployment.
package conformance

import (
	"crypto/rand"
	"flag"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

var clients = flag.String("clients", "go-redis", "the Redis clients to run on: go-redis, valkey-go, or mixed for each in turn")

// lease is short enough to wait out, and long enough to renew on a loaded machine.
const lease = 3 * time.Second

var behaviours = map[string]func(*world){
	"LockHoldsUntilUnlock":              lockHoldsUntilUnlock,
	"TryLockMakesOneAttempt":            tryLockMakesOneAttempt,
	"WaitBoundsOnlyTheWait":             waitBoundsOnlyTheWait,
	"ContextEndsAWaitButReleasesNoHold": contextEndsAWaitButReleasesNoHold,
	"DoUnlocksOnReturnAndPanic":         doUnlocksOnReturnAndPanic,
	"ConflictingHoldsNeverOverlap":      conflictingHoldsNeverOverlap,
	"NestedHoldKeepsTheLock":            nestedHoldKeepsTheLock,
	"OnlyALiveHoldsContextReenters":     onlyALiveHoldsContextReenters,
	"UnlockLeavesOtherHoldersAlone":     unlockLeavesOtherHoldersAlone,
	"ReleaseWakesAWaiterByMessage":      releaseWakesAWaiterByMessage,
	"NothingIsLeftBehind":               nothingIsLeftBehind,
	"WatchdogOutlastsTheLease":          watchdogOutlastsTheLease,
	"FixedLeaseEndsBeforeTheNextHold":   fixedLeaseEndsBeforeTheNextHold,
	"ExtendOnlyLengthens":               extendOnlyLengthens,
	"MinHoldOutlastsUnlock":             minHoldOutlastsUnlock,
	"MaxHoldEndsAStuckHold":             maxHoldEndsAStuckHold,
	"DeletedKeyIsReportedAsLoss":        deletedKeyIsReportedAsLoss,
	"CloseEndsHoldsAndWaits":            closeEndsHoldsAndWaits,
}

// recipes have no kinds, since they are no Lockers.
var recipes = map[string]func(*world){
	"PartitionsAreShared":      partitionsAreShared,
	"RunsAreFoundAndForgotten": runsAreFoundAndForgotten,
}

func TestStandalone(t *testing.T) { conform(t, standalone) }
func TestSentinel(t *testing.T)   { conform(t, sentinel) }
func TestCluster(t *testing.T)    { conform(t, cluster) }
func TestTLS(t *testing.T)        { conform(t, overTLS) }
func TestACLUser(t *testing.T)    { conform(t, aclUser) }
func TestQuorum(t *testing.T)     { conform(t, quorum) }

func conform(t *testing.T, start func(*testing.T) deployment) {
	t.Parallel()
	d := start(t)
	if !slices.Contains([]string{"go-redis", "valkey-go", "mixed"}, *clients) {
		t.Fatalf("-clients %s is unknown", *clients)
	}
	for i := 0; i < len(d.nodes) && *clients != "go-redis"; i++ {
		d.valkeyGo = append(d.valkeyGo, valkeybed.New(t, d.forValkeyGo[i]))
	}
	for name, recipe := range recipes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recipe(newWorld(t, d, kind{}))
		})
	}
	for name, behaviour := range behaviours {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The kinds mostly wait, so they share one of -parallel's places.
			var wg sync.WaitGroup
			for _, k := range kinds {
				if k.needsQueue && d.isQuorum() {
					continue
				}
				wg.Go(func() {
					t.Run(k.name, func(t *testing.T) { behaviour(newWorld(t, d, k)) })
				})
			}
			wg.Wait()
		})
	}
}

var (
	starting sync.Mutex
	running  = make(chan struct{}, 32)
)

// awaitTurn limits the tests under way, starts them one by one, and holds them
// back while a server is slow to answer. A crowd would starve its own renewals
// on a loaded machine.
func awaitTurn(t *testing.T, d deployment) {
	running <- struct{}{}
	t.Cleanup(func() { <-running })
	starting.Lock()
	defer starting.Unlock()
	for range 10 {
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		if d.nodes[0].Ping(t.Context()); time.Since(began) < 50*time.Millisecond {
			return
		}
	}
}

// A world is one test's share of a deployment: the keys under its prefix.
type world struct {
	*testing.T
	deployment deployment
	kind       kind
	prefix     string
	made       atomic.Uint32 // Clients
}

func newWorld(t *testing.T, d deployment, k kind) *world {
	awaitTurn(t, d)
	prefix := "app:" + rand.Text() + ":"
	for _, s := range d.primaries {
		s.Mark(prefix)
	}
	return &world{T: t, deployment: d, kind: k, prefix: prefix}
}

func (w *world) client(opts ...redlatch.ClientOption) *redlatch.Client {
	// Which client comes first in a mix goes by the test's name.
	turn := w.made.Add(1) + uint32(len(w.Name()))
	return w.deployment.connect(w.T, *clients == "valkey-go" || *clients == "mixed" && turn%2 == 0, append(opts, redlatch.WithPrefix(w.prefix))...)
}

// pair returns the Locker under test and, on another Client, one that conflicts with it.
func (w *world) pair(opts ...redlatch.ClientOption) (subject, rival redlatch.Locker) {
	return w.kind.subject(w.client(opts...)), w.kind.rival(w.client())
}

func (w *world) lock(l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	w.Helper()
	return locktest.Lock(w, w.Context(), l, opts...)
}

func (w *world) unlock(h *redlatch.Hold) {
	w.Helper()
	locktest.Must(w, h.Unlock())
}

// free checks that l can be had long before a default lease could have run out.
func (w *world) free(l redlatch.Locker) {
	w.Helper()
	w.unlock(w.lock(l))
}

// keys returns the test's keys, each with a server that has it.
func (w *world) keys() map[string]*testbed.Server {
	found := make(map[string]*testbed.Server)
	for _, s := range w.deployment.primaries {
		keys, err := s.Admin().Keys(w.Context(), "*"+w.prefix+"*").Result()
		locktest.Must(w, err)
		for _, key := range keys {
			if !strings.Contains(key, guard.Name) {
				found[key] = s
			}
		}
	}
	return found
}

// subscribed reports whether anybody listens on a channel of the test's.
func (w *world) subscribed() bool {
	pattern := "*" + w.prefix + "*"
	return slices.ContainsFunc(w.deployment.primaries, func(s *testbed.Server) bool {
		plain, err := s.Admin().PubSubChannels(w.Context(), pattern).Result()
		locktest.Must(w, err)
		return len(plain) > 0 || s.Major >= 7 && len(s.Admin().PubSubShardChannels(w.Context(), pattern).Val()) > 0
	})
}

// waiter starts a call to Lock, and returns once it has settled down to wait.
func (w *world) waiter(l redlatch.Locker, opts ...redlatch.Option) <-chan locktest.Attempt {
	w.Helper()
	attempt := locktest.Go(w.Context(), l, opts...)
	waits := func() {
		select {
		case a := <-attempt:
			w.Fatalf("Lock did not wait: it returned %v", a.Err)
		case <-time.After(100 * time.Millisecond):
		}
	}
	testbed.Eventually(w, locktest.Promptly, "the waiter to subscribe", func() bool {
		waits()
		return w.deployment.polls || w.subscribed()
	})
	waits()
	return attempt
}
