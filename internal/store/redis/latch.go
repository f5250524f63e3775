package redis

import (
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// A Mark is a key that a latch's waiter keeps beside the count. If both are gone,
// Redis has lost them.
type Mark string

// What a look at a latch does about the mark.
const (
	NoMark Mark = ""
	ToMark Mark = "mark"   // the waiter has none yet
	Marked Mark = "marked" // it has had one
)

// A LatchResult is the answer to a call on a latch. NotHeld means that Redis has lost it.
type LatchResult struct {
	store.Result
	// Count is what is left to count. After SetLatch or DeleteLatch it is 1 if that changed anything.
	Count int64
	// Channel is where the latch's changes are announced.
	Channel string
	// Marked is true if the waiter has its mark.
	Marked bool
	// Deletion changes each time that the latch is deleted, and is empty an hour after.
	Deletion string
}

// SetLatch starts a count. id, which is new for each call, makes a second copy harmless.
func (s *Store) SetLatch(key, id string, count int64, done func(LatchResult)) {
	s.onLatch(op{verb: verbSet, owner: outsider(key, id), number: count}, done)
}

// CountDown takes one off a count, with an id as for SetLatch.
func (s *Store) CountDown(key, id string, done func(LatchResult)) {
	s.onLatch(op{verb: verbDown, owner: outsider(key, id)}, done)
}

// DeleteLatch takes a count away, with an id as for SetLatch.
func (s *Store) DeleteLatch(key, id string, done func(LatchResult)) {
	s.onLatch(op{verb: verbDelete, owner: outsider(key, id)}, done)
}

// ReadLatch reads a count on behalf of the waiter with the given id.
func (s *Store) ReadLatch(key, id string, mark Mark, done func(LatchResult)) {
	s.onLatch(op{verb: verbCount, owner: outsider(key, id), text: string(mark)}, done)
}

// LeaveLatch takes away a waiter's mark.
func (s *Store) LeaveLatch(key, id string) {
	s.newCall(op{verb: verbLeave, owner: outsider(key, id)}, batch.Withdrawal, nil).send(0)
}

func (s *Store) onLatch(o op, done func(LatchResult)) {
	s.newCall(o, batch.Ask, func(r reply) { done(r.latch()) }).send(0)
}

func (r reply) latch() LatchResult {
	a := r.words
	return LatchResult{Result: r.Result, Count: r.number + a.number(1), Channel: a.text(2), Marked: a.number(3) == 1, Deletion: a.text(4)}
}
