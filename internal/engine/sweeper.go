package engine

import (
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/sched"
)

const (
	// sweepWindow is how many of a sweep's calls may be under way. It keeps a few batches full, and
	// the renewals that fall due meanwhile from waiting behind a million others.
	sweepWindow = 2048
	// sweepPatience is how long a full window holds a sweep up. Its calls may all be to one silent shard.
	sweepPatience = 100 * time.Millisecond
)

// A sweeper tells every lock that Redis may have lost keys. One sweep runs at a time, and a loss that is
// found meanwhile gets another. They begin no more often than checks, or a server that evicts
// all day would be swept without a break.
type sweeper struct {
	sched  sched.Scheduler
	keysOf func(shard int) []string
	doubt  func(key string)

	mu       sync.Mutex
	state    sweepState
	again    bool          // a loss has been found since this sweep began
	earliest time.Duration // when the next may begin
	underWay int
	patience sched.Timer

	// These belong to the goroutine that is sweeping.
	shard int
	keys  []string
}

type sweepState uint8

const (
	resting   sweepState = iota
	scheduled            // a sweep is about to begin, and will cover any loss that is found before
	sweeping
	heldUp // it waits for answers
)

// request has a sweep begin after now.
func (s *sweeper) request() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.state {
	case resting:
		s.schedule()
	case sweeping, heldUp:
		s.again = true
	case scheduled:
	}
}

func (s *sweeper) schedule() {
	s.state, s.again = scheduled, false
	s.sched.After(max(s.earliest-s.sched.Now(), 0), s.begin)
}

func (s *sweeper) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.shard, s.earliest = sweeping, 0, s.sched.Now()+guard.CheckEvery
	s.sched.Go(s.sweep)
}

// sweep tells keys until none is left, or the window is full. It looks at the window after each half of one.
func (s *sweeper) sweep() {
	for told := 1; s.shard < shardCount || len(s.keys) > 0; {
		if len(s.keys) == 0 {
			s.keys = s.keysOf(s.shard)
			s.shard++
			continue
		}
		s.doubt(s.keys[0])
		s.keys = s.keys[1:]
		if told%(sweepWindow/2) == 0 {
			mustWait := s.holdUp()
			if mustWait {
				return
			}
		}
		told++
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state, s.keys = resting, nil
	if s.again {
		s.schedule()
	}
}

// holdUp reports whether the sweep must wait for answers.
func (s *sweeper) holdUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.underWay < sweepWindow {
		return false
	}
	s.state = heldUp
	s.patience = s.sched.After(sweepPatience, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.resume()
	})
	return true
}

func (s *sweeper) resume() {
	if s.state == heldUp {
		s.state = sweeping
		s.patience.Stop()
		s.sched.Go(s.sweep)
	}
}

func (s *sweeper) sent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay++
}

func (s *sweeper) answered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay--
	if s.underWay <= sweepWindow/2 {
		s.resume()
	}
}
