package deadlock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	// A wait is looked into once it is suspectAfter old, and then every searchEvery.
	suspectAfter = time.Second
	searchEvery  = 300 * time.Millisecond
	// readsAtOnce keeps the calls for locks from waiting behind those of a large search.
	readsAtOnce = 128
)

// A Waiter is a call that waits under a hold.
type Waiter struct {
	// Hold is the one that it asks for.
	Hold *hold.Hold
	Lock store.Lock
	// Call is cancelled if it is the youngest of a cycle, though not after Remove.
	Call *core.Waiter

	serial int64
	since  time.Duration
	err    error

	// These belong to the goroutine that searches.
	id        string
	began     int64
	suspected []Step
}

// A Detector looks for cycles through the waits of one client.
type Detector struct {
	env  *hold.Env
	node *redisstore.Store
	key  string // of the client's report

	mu      sync.Mutex
	waiters map[*Waiter]struct{}
	serial  int64
	running bool

	// These belong to the goroutine that searches.
	round  int64
	stored bool  // Redis may have a report
	offset int64 // from the client's clock to the server's, in milliseconds
}

// New returns the Detector of the client whose report is kept under key.
func New(env *hold.Env, node *redisstore.Store, key string) *Detector {
	return &Detector{env: env, node: node, key: key, waiters: make(map[*Waiter]struct{})}
}

// Add has w looked into if it lasts.
func (d *Detector) Add(w *Waiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serial++
	w.serial, w.since, d.waiters[w] = d.serial, d.env.Sched.Now(), struct{}{}
	if !d.running {
		d.running = true
		d.runAfter(suspectAfter)
	}
}

// Remove follows the end of w's wait. It returns the deadlock for which w was aborted, if it was.
func (d *Detector) Remove(w *Waiter) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.waiters, w)
	return w.err
}

func (d *Detector) runAfter(pause time.Duration) {
	d.env.Sched.After(pause, func() { d.env.Sched.Go(d.run) })
}

func (d *Detector) run() {
	d.search()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running = len(d.waiters) > 0 || d.stored
	if d.running {
		d.runAfter(searchEvery)
	}
}

// suspects returns the waiters that are old enough, in the order in which they came.
func (d *Detector) suspects(now time.Duration) []*Waiter {
	d.mu.Lock()
	waiters := slices.Collect(maps.Keys(d.waiters))
	d.mu.Unlock()
	waiters = slices.DeleteFunc(waiters, func(w *Waiter) bool { return now-w.since < suspectAfter })
	slices.SortFunc(waiters, func(a, b *Waiter) int { return cmp.Compare(a.serial, b.serial) })
	return waiters
}

// search is one round: it stores the client's report, follows it, and aborts the waits whose cycles are confirmed.
func (d *Detector) search() {
	began := d.env.Sched.Now()
	r := reporter{Report: Report{Round: d.round}, env: d.env, scopes: make(map[*hold.Hold]int), turns: make(map[*hold.State]uint64)}
	waiters := make(map[string]*Waiter)
	for _, w := range d.suspects(began) {
		scope := r.scopeOf(w.Hold.Outer())
		if scope < 0 {
			continue // No hold around it can be in anybody's way.
		}
		if d.offset == 0 {
			d.put("") // This is for the server's time.
		}
		if d.offset == 0 {
			return
		}
		if w.id == "" {
			w.id, w.began = strconv.FormatInt(w.serial, 10), w.since.Milliseconds()+d.offset
		}
		waiters[w.id] = w
		r.add(w, scope, began-w.since)
	}
	if len(r.Waits) == 0 {
		if d.stored {
			d.put("")
		}
		return
	}
	text, _ := json.Marshal(r.Report) // Nothing in a report can fail to be encoded.
	d.put(string(text))

	cycles := Search(d.key, r.Report, d)
	took := d.env.Sched.Now() - began
	for _, cycle := range cycles {
		w := waiters[cycle[0].ID]
		delete(waiters, cycle[0].ID) // It may have a second cycle, through its gate.
		switch {
		case w == nil:
		case !slices.EqualFunc(cycle, w.suspected, func(a, b Step) bool { return a.same(&b) }):
			w.suspect(cycle, took)
		case slices.EqualFunc(cycle, w.suspected, func(a, b Step) bool { return a.Round >= b.Round+2 }):
			d.abort(w, cycle)
		}
	}
}

// suspect notes a cycle that a search has found, which took so long.
//
// Its reports were made at different times, and a wait that has ended may still be in one. The cycle is real if
// all its waits went on at one moment, and the start of this search is such a moment if two things hold. Each wait
// had begun by then, since it is older than the search. And each went on later, if it is in a report two rounds on:
// that one was made after the round in between was stored, which was after this search had read the one before.
func (w *Waiter) suspect(cycle []Step, took time.Duration) {
	w.suspected = nil
	if !slices.ContainsFunc(cycle, func(s Step) bool { return s.Age < took }) {
		w.suspected = cycle
	}
}

func (d *Detector) abort(w *Waiter, cycle []Step) {
	var steps []string
	for _, step := range cycle {
		text := fmt.Sprintf("%.100q, held by %s", d.env.Name(string(step.Key)), fault.Labelled(step.Holder))
		if step.Turn > 0 {
			text = fmt.Sprintf("%.100q, re-entered by another goroutine under the same hold", d.env.Name(string(step.Key)))
		}
		steps = append(steps, text)
	}
	err := fault.New(d.env.Name(w.Lock.Key), fault.ErrDeadlock, "deadlock: the caller waits for %s, which is the caller", strings.Join(steps, ", which waits for "))
	err.Holder = cycle[0].Holder

	d.mu.Lock()
	defer d.mu.Unlock()
	if _, waiting := d.waiters[w]; waiting {
		w.err = err
		d.env.Engine.Step(w.Lock.Key, core.Cancel{Waiter: w.Call})
	}
}

// put stores the report, or removes it if text is empty.
func (d *Detector) put(text string) {
	r := sched.Gather(d.env.Sched, 1, func(_ int, done func(redisstore.ReportResult)) { d.node.PutReport(d.key, text, done) }, nil, nil)[0]
	d.stored = text != ""
	switch r.Outcome {
	case store.Done:
		d.round++
		d.offset = r.ServerTime - d.env.Sched.Now().Milliseconds()
	case store.Refused:
		d.node.Warn("no deadlock can be found, since the client cannot store its report", fmt.Errorf("%.100q: %w", d.key, r.Err))
	}
}

// Holders implements Reader.
func (d *Detector) Holders(keys []string) []redisstore.AwaitedResult {
	return readAll(d, keys, d.node.Awaited)
}

// Reports implements Reader.
func (d *Detector) Reports(keys []string) []Report {
	reports := make([]Report, len(keys))
	for i, r := range readAll(d, keys, d.node.GetReport) {
		err := json.Unmarshal([]byte(r.Text), &reports[i])
		if err != nil {
			reports[i] = Report{}
		}
	}
	return reports
}

func readAll[R any](d *Detector, keys []string, read func(key string, done func(R))) (results []R) {
	for some := range slices.Chunk(keys, readsAtOnce) {
		results = append(results, sched.Gather(d.env.Sched, len(some), func(i int, done func(R)) { read(some[i], done) }, nil, nil)...)
	}
	return results
}
