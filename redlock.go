package redlatch

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// A quorum keeps no queue, so its contenders race. This file spaces them out.

const (
	// After a message all contenders ask within so many round trips, however long
	// they have backed off, or those who lost before would go on losing.
	spread        = 8
	longestJitter = 50 * time.Millisecond
)

// A yield records a release that woke other clients. The releaser's next ask is
// delayed as theirs are, or a tight loop would always win.
type yield struct {
	key  string
	at   time.Time
	took time.Duration
}

func (b *bid) joinQuorum(wait time.Duration) {
	b.op.Progress = func(account func() error) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.account = account
	}
	if b.once {
		return
	}
	b.op.Patience = 10 * time.Millisecond
	if y := b.client.yielded.Load(); y != nil && y.key == b.key.Key {
		b.next = y.at.Add(jitter(min(spread*y.took, longestJitter, cmp.Or(wait/4, longestJitter))))
	}
}

// hurry brings the next ask forward after a message, but not to before earliest.
func (b *bid) hurry(earliest time.Time) {
	soon := earliest
	if b.client.quorum {
		soon = latest(soon, time.Now().Add(jitter(min(spread*b.took, longestJitter))))
	}
	if soon.Before(b.next) {
		b.next = soon
	}
}

// splitPause backs off at random, further with each split vote. Slow nodes get
// longer too, in case it is they who could have decided it.
func (b *bid) splitPause() time.Duration {
	b.misses++
	b.op.Patience = min(2*b.op.Patience, patience)
	longest := min(max(b.took, time.Millisecond)<<min(b.misses, 10), time.Second)
	return longest/4 + jitter(longest*3/4)
}

// giveBack is how a refused claim is released. A quorum's minority goes without
// a message, or those who were refused would wake each other without end.
func (b *bid) giveBack() protocol.Flags {
	if b.client.quorum {
		return protocol.Silent
	}
	return 0
}
