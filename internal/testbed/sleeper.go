package testbed

import "time"

// A Sleeper keeps to delays of under a millisecond on Linux, which time.Sleep does not.
// The zero value is ready for use by one goroutine.
type Sleeper struct{ timer sleeper }

// Sleep returns after d, at once if d is not positive.
func (s *Sleeper) Sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	return s.timer.sleep(d)
}

// Close frees the timer.
func (s *Sleeper) Close() { s.timer.close() }
