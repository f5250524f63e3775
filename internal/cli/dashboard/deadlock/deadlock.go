// Package deadlock finds the cycles of holds and waits that nothing is going to resolve.
//
// It first plays out all that can still happen: a party that waits for nothing lets go of its
// holds, and a queue is served for as long as its first waiter fits. What is left is stuck. The
// cycles are the strongly connected components of that, so those who only wait behind one are in
// none. Both steps visit each hold and each wait a fixed number of times.
package deadlock

import (
	"slices"

	graph "github.com/redlatch/redlatch/internal/deadlock"
)

// A Party is somebody who lets go of nothing until all of its waits have been served.
// The empty one never waits.
type Party string

// A Lock is held, and has waiters who are served in order.
type Lock struct {
	Holds []Hold
	Queue []Wait
}

// A Hold takes up some units of a lock.
type Hold struct {
	Party Party
	Units int
}

// A Wait fits once no more than Room units are held. It holds up each of its Parties.
type Wait struct {
	Parties []Party
	Room    int
}

// A Step is a hold in a cycle, and a wait in the same cycle that keeps it from ending.
// All four are indexes.
type Step struct {
	Lock, Hold     int
	Awaited, Place int
}

// A place is a wait, by the index of its lock and its index in the queue.
type place struct{ lock, index int }

// Find returns the steps of each cycle. Cycles that share a lock or a party count as one.
// The steps of a simple ring are in its order.
func Find(locks []Lock) [][]Step {
	stuck := stuckWaits(locks)

	// The nodes are the locks, and then the parties that are stuck. A lock leads to those of them
	// that hold it, and a party to the locks that it waits for.
	holders, nodeOf := make([][]int, len(locks)), make(map[Party]int)
	var awaitedBy [][]int
	for l, lock := range locks {
		for _, hold := range lock.Holds {
			if len(stuck[hold.Party]) == 0 {
				continue
			}
			if _, known := nodeOf[hold.Party]; !known {
				var awaited []int
				for _, p := range stuck[hold.Party] {
					awaited = append(awaited, p.lock)
				}
				nodeOf[hold.Party] = len(locks) + len(awaitedBy)
				awaitedBy = append(awaitedBy, awaited)
			}
			holders[l] = append(holders[l], nodeOf[hold.Party])
		}
	}
	groups, groupOf := graph.Components(slices.Concat(holders, awaitedBy))

	onward := make(map[Party]place)
	for party, node := range nodeOf {
		for _, p := range stuck[party] {
			if groupOf[p.lock] == groupOf[node] {
				onward[party] = p
				break
			}
		}
	}
	var cycles [][]Step
	for group, nodes := range groups {
		var steps []Step
		for _, l := range nodes {
			if l >= len(locks) {
				continue
			}
			for h, hold := range locks[l].Holds {
				if p, found := onward[hold.Party]; found && groupOf[p.lock] == group {
					steps = append(steps, Step{l, h, p.lock, p.index})
				}
			}
		}
		if steps != nil {
			cycles = append(cycles, steps)
		}
	}
	return cycles
}

// stuckWaits returns each party's waits that will never be served.
func stuckWaits(locks []Lock) map[Party][]place {
	type share struct{ lock, units int }
	unserved, shares := make(map[Party]int), make(map[Party][]share)
	for _, lock := range locks {
		for _, wait := range lock.Queue {
			for _, party := range wait.Parties {
				unserved[party]++
			}
		}
	}
	held, served := make([]int, len(locks)), make([]int, len(locks))
	var changed []int
	for l, lock := range locks {
		changed = append(changed, l)
		for _, hold := range lock.Holds {
			if unserved[hold.Party] > 0 {
				held[l] += hold.Units
				shares[hold.Party] = append(shares[hold.Party], share{l, hold.Units})
			}
		}
	}

	// A waiter that is served is taken to let go again, so it adds nothing to held.
	for i := 0; i < len(changed); i++ {
		l := changed[i]
		for queue := locks[l].Queue; served[l] < len(queue) && held[l] <= queue[served[l]].Room; served[l]++ {
			for _, party := range queue[served[l]].Parties {
				unserved[party]--
				if unserved[party] > 0 {
					continue
				}
				for _, s := range shares[party] {
					held[s.lock] -= s.units
					changed = append(changed, s.lock)
				}
			}
		}
	}

	stuck := make(map[Party][]place)
	for l, lock := range locks {
		for i := served[l]; i < len(lock.Queue); i++ {
			for _, party := range lock.Queue[i].Parties {
				stuck[party] = append(stuck[party], place{l, i})
			}
		}
	}
	return stuck
}
