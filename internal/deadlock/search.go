package deadlock

import (
	"cmp"
	"slices"

	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A Reader is how a search learns of other clients. Each method returns a result for each key, which
// is zero if it could not be read.
type Reader interface {
	Holders(keys []string) []redisstore.AwaitedResult
	Reports(keys []string) []Report
}

// A Step of a cycle is a wait, and who is in its way. That holder makes the next step's wait.
type Step struct {
	Wait
	Client string // the key of the report that the wait is from
	Round  int64  // of that report
	Holder string // empty for a turn
}

func (s *Step) same(other *Step) bool { return s.Client == other.Client && s.ID == other.ID }

func (s *Step) older(other *Step) bool {
	return cmp.Or(cmp.Compare(s.Began, other.Began), cmp.Compare(s.Client, other.Client), cmp.Compare(s.ID, other.ID)) < 0
}

// A graph has an edge from each thing to what it waits for: from a wait to a lock, from that to the
// scope that holds it, and from a scope to the waits and the scopes inside it.
type graph struct {
	next    [][]int
	waits   map[int]*waitNode
	locks   map[string]int
	keys    map[int]string            // the reverse of locks
	holders map[string]string         // by key
	reports map[string]map[uint64]int // for each report that has been read, the node of each thing that it holds
}

type waitNode struct {
	Step
	scope int
}

// Search returns a cycle for each of own's waits that is the youngest of one. Each begins with that wait.
func Search(client string, own Report, read Reader) (cycles [][]Step) {
	g := &graph{waits: map[int]*waitNode{}, locks: map[string]int{}, keys: map[int]string{}, holders: map[string]string{}, reports: map[string]map[uint64]int{}}
	ownWaits := g.addReport(client, own)
	g.explore(ownWaits, read)
	_, component := Components(g.next)
	for _, node := range ownWaits {
		if component[node] != component[g.waits[node].scope] {
			continue
		}
		if cycle := g.cycleOf(node, component); cycle != nil {
			cycles = append(cycles, cycle)
		}
	}
	return cycles
}

func (g *graph) newNode() int {
	g.next = append(g.next, nil)
	return len(g.next) - 1
}

func (g *graph) link(from, to int) { g.next[from] = append(g.next[from], to) }

// nodeIn returns the node that nodes has for key, and makes one if there is none.
func nodeIn[K comparable](g *graph, nodes map[K]int, key K) int {
	if _, known := nodes[key]; !known {
		nodes[key] = g.newNode()
	}
	return nodes[key]
}

// addReport returns the nodes of the report's waits. It skips what points outside the report, which anybody may have written.
func (g *graph) addReport(client string, r Report) (waits []int) {
	held := make(map[uint64]int)
	g.reports[client] = held
	var scopes []int
	for i, scope := range r.Scopes {
		scopes = append(scopes, g.newNode())
		if scope.Outer >= 0 && scope.Outer < i {
			g.link(scopes[scope.Outer], scopes[i])
		}
		for _, thing := range scope.Holds {
			g.link(nodeIn(g, held, thing), scopes[i])
		}
	}
	for _, w := range r.Waits {
		if w.Scope >= 0 && w.Scope < len(scopes) {
			waits = append(waits, g.addWait(Step{Wait: w, Client: client, Round: r.Round}, scopes[w.Scope]))
		}
	}
	return waits
}

func (g *graph) addWait(step Step, scope int) int {
	node := g.newNode()
	g.waits[node] = &waitNode{step, scope}
	g.link(scope, node)
	if step.Turn > 0 {
		g.link(node, nodeIn(g, g.reports[step.Client], step.Turn))
		return node
	}
	lock := nodeIn(g, g.locks, step.awaited())
	g.keys[lock] = step.awaited()
	g.link(node, lock)
	return node
}

// explore reads the holder of each lock that can be reached from some nodes, and that holder's report.
func (g *graph) explore(from []int, read Reader) {
	reached := make(map[int]bool)
	for stack := slices.Clone(from); len(stack) > 0; {
		var keys []string
		for len(stack) > 0 {
			node := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			if reached[node] {
				continue
			}
			reached[node], stack = true, append(stack, g.next[node]...)
			if key, isLock := g.keys[node]; isLock {
				keys = append(keys, key)
			}
		}
		g.addHolders(keys, read)
		for _, key := range keys {
			stack = append(stack, g.next[g.locks[key]]...)
		}
	}
}

func (g *graph) addHolders(keys []string, read Reader) {
	holders := read.Holders(keys)
	var clients []string
	for _, h := range holders {
		if _, known := g.reports[h.ReportKey]; !known && h.ReportKey != "" {
			g.reports[h.ReportKey], clients = nil, append(clients, h.ReportKey)
		}
	}
	for i, report := range read.Reports(clients) {
		g.addReport(clients[i], report)
	}
	for i, h := range holders {
		lock := g.locks[keys[i]]
		g.holders[keys[i]] = h.Holder
		if held, holds := g.reports[h.ReportKey][digest(keys[i])]; holds {
			g.link(lock, held)
		}
		// A client of format 2 does not read reports, and so cannot find a cycle through one. Its
		// waits count as the oldest, so that the cycle ends for a caller that can.
		for _, w := range h.Waits {
			g.addWait(Step{Wait: Wait{ID: w.ID, Age: suspectAfter, Key: []byte(w.Key)}, Round: w.Round}, lock)
		}
	}
}

// cycleOf returns the shortest way from a wait back to its scope through older waits, or nil.
func (g *graph) cycleOf(start int, component []int) (cycle []Step) {
	youngest := g.waits[start]
	cameFrom := map[int]int{start: -1}
	for queue := []int{start}; len(queue) > 0 && queue[0] != youngest.scope; queue = queue[1:] {
		for _, next := range g.next[queue[0]] {
			_, seen := cameFrom[next]
			w := g.waits[next]
			if !seen && component[next] == component[start] && (w == nil || w.older(&youngest.Step)) {
				cameFrom[next], queue = queue[0], append(queue, next)
			}
		}
	}
	if _, closed := cameFrom[youngest.scope]; !closed {
		return nil
	}
	for node := youngest.scope; node >= 0; node = cameFrom[node] {
		if w := g.waits[node]; w != nil {
			cycle = append(cycle, w.Step)
			if w.Turn == 0 {
				cycle[len(cycle)-1].Holder = g.holders[w.awaited()]
			}
		}
	}
	slices.Reverse(cycle)
	return cycle
}
