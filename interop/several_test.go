//go:build interop

package interop

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestMultiLockAndAllExcludeEachOther(t *testing.T) {
	// The two sets have one name in common, which each side comes to last.
	sets := func(w world) (java *thread, all redlatch.Locker, javaOnly, goOnly string) {
		locks := w.client()
		javaOnly, goOnly, common := w.name+":a", w.name+":b", w.name+":c"
		return w.peer.thread(w.T, "multi", strings.Join([]string{javaOnly, common}, ",")),
			redlatch.All(locks.Mutex(goOnly), locks.Mutex(common)), javaOnly, goOnly
	}
	share(t, longLease, map[string]func(world){
		"Java-holds": func(w world) {
			java, all, _, goOnly := sets(w)
			java.expect("tryLock", true)
			w.busy(all)
			receive(w.T, w.peer.thread(w.T, "lock", goOnly).start("lock"), promptly)
		},
		"Go-holds": func(w world) {
			java, all, javaOnly, _ := sets(w)
			w.take(all)
			java.expect("tryLock", false)
			w.take(w.client().Mutex(javaOnly))
		},
		"each-waits-for-the-other": func(w world) {
			java, all, _, _ := sets(w)
			waitInTurn(w, java, all)
		},
	})
}

func TestRedLockAndQuorumExcludeEachOther(t *testing.T) {
	servers := []*testbed.Server{testbed.Start(t), testbed.Start(t), testbed.Start(t)}
	var nodes []redis.UniversalClient
	for _, server := range servers {
		nodes = append(nodes, server.Client())
	}
	locks, err := redlatch.NewQuorum(nodes)
	must(t, err)
	t.Cleanup(func() { _ = locks.Close() })
	peer := startPeer(t, "quorum", servers, longLease)

	run := func(name string, test func(w world, java *thread, l redlatch.Locker)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := world{T: t, name: name, peer: peer}
			test(w, w.java("red"), locks.Mutex(name))
		})
	}
	run("each-waits-for-the-other", waitInTurn)
	run("Java-holds-a-bare-majority", func(w world, java *thread, l redlatch.Locker) {
		java.expect("tryLock", true)
		must(w.T, nodes[0].Del(w.Context(), w.name).Err())
		w.busy(l)
	})
	run("Go-holds-a-bare-majority", func(w world, java *thread, l redlatch.Locker) {
		w.take(l)
		// TryLock returns at a majority, so the last node's grant may still be on its way.
		testbed.Eventually(w, promptly, "all three grants", func() bool {
			var n int64
			for _, node := range nodes {
				n += node.Exists(w.Context(), w.name).Val()
			}
			return n == 3
		})
		must(w.T, nodes[0].Del(w.Context(), w.name).Err())
		java.expect("tryLock", false)
	})
}

// waitInTurn times both hand-overs, since Redisson's multi-locks also retry by the clock.
func waitInTurn(w world, java *thread, l redlatch.Locker) {
	java.expect("tryLock", true)
	w.byMessage(func() time.Duration {
		w.busy(l)
		goWaiter := blocked(w, w.await(l))
		start := time.Now()
		java.do("unlock")
		hold := receive(w.T, goWaiter, promptly)
		toGo := time.Since(start)

		java.expect("tryLock", false)
		javaWaiter := blocked(w, java.start("lock"))
		start = time.Now()
		w.unlock(hold)
		receive(w.T, javaWaiter, promptly)
		return max(toGo, time.Since(start))
	})
	w.busy(l)
}
