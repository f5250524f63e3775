package history

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	// backlog is how many entries may wait for one log, which keeps no more than that itself.
	backlog = 1000
	// perCall keeps a script run to about a millisecond.
	perCall = 200
)

// A Writer sends entries to one node in the background. Each log has one call under way
// at most, so however fast entries come, they take little from the locks' own calls.
type Writer struct {
	node   *redisstore.Store
	prefix string

	mu     sync.Mutex
	queues map[redisstore.Log]*queue
	busy   sched.Counter // queues with a call under way
}

type queue struct {
	waiting []pending
	sending bool
	last    int64 // as in redisstore.LogResult
}

type pending struct {
	entry Entry
	at    time.Time
}

// NewWriter returns a Writer for the locks under a prefix.
func NewWriter(node *redisstore.Store, prefix string) *Writer {
	return &Writer{node: node, prefix: prefix, queues: make(map[redisstore.Log]*queue)}
}

// Write adds an entry that happened at the given time, and returns at once. One that
// cannot be stored is dropped, and the first such is logged.
func (w *Writer) Write(kind redisstore.LogKind, e Entry, at time.Time) {
	log := redisstore.LogOf(w.prefix, e.Name, kind)
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.queues[log]
	if q == nil {
		q = &queue{}
		w.queues[log] = q
	}
	q.waiting = append(q.waiting[max(len(q.waiting)+1-backlog, 0):], pending{e, at})
	if !q.sending {
		q.sending = true
		w.busy.Add(1)
		go w.send(log, q)
	}
}

// Idle returns a channel that is closed once every entry has been stored or dropped.
func (w *Writer) Idle() <-chan struct{} { return w.busy.Zero() }

func (w *Writer) send(log redisstore.Log, q *queue) {
	for next := w.take(q); next != nil; next = w.take(q) {
		entries := make([]redisstore.LogEntry, len(next))
		for i, p := range next {
			entries[i] = redisstore.LogEntry{Text: p.entry.encode(), Ago: time.Since(p.at)}
		}
		answer := make(chan redisstore.LogResult, 1)
		w.node.Append(log, q.last, entries, func(r redisstore.LogResult) { answer <- r })
		r := <-answer
		q.last = r.Last
		if r.Outcome != store.Done {
			w.node.Warn("an entry could not be added to the history", r.Err)
		}
	}
}

// take returns the entries for the next call. If there are none, the queue is idle from now on.
func (w *Writer) take(q *queue) []pending {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting, q.sending = nil, false
		w.busy.Add(-1)
		return nil
	}
	n := min(len(q.waiting), perCall)
	next := q.waiting[:n:n]
	q.waiting = q.waiting[n:]
	return next
}
