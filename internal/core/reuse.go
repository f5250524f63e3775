package core

import "github.com/redlatch/redlatch/internal/spare"

// This file says when an object may be used again. An answer names its request by a pointer, and may come
// long after anybody has wanted it. So a request is never used again before its one answer has come.

// spares are the objects that steps have finished with. All the Locks that share them run under one mutex.
type spares struct {
	asks     spare.List[Ask]
	releases spare.List[Release]
	queuers  spare.List[queuer]
	// finished are the acquisitions that have finished in this step. The rest of the step may still read them.
	finished list[acquisition]
}

// recycle empties an object, so that it keeps nothing else alive.
func recycle[T any](spares *spare.List[T], item *T) {
	var empty T
	*item = empty
	spares.Put(item)
}

// dropAsk has a forget its last ask. One that has had no answer is not recycled before it has one.
func (s step) dropAsk(a *acquisition) {
	if a.ask != nil && a.ask.answered {
		recycle(&s.out.spares.asks, a.ask)
	}
	a.ask = nil
}

// recycleFinished ends a step. An ask that is on its way may still name one of these acquisitions. Its
// answer then counts for nothing, since it is not the last ask of whatever that acquisition has become.
func (s step) recycleFinished() {
	spares := &s.out.spares
	for a := range spares.finished.all() {
		spares.finished.remove(&a.link)
		if q, ok := a.machine.(*queuer); ok {
			recycle(&spares.queuers, q)
		}
	}
}
