package supervise

import (
	"context"
	"syscall"
	"time"
)

// groupPoll is how often a group that has been told to stop is checked for
// survivors, which are not children and so cannot be waited for.
const groupPoll = 10 * time.Millisecond

// A supervisor decides when the group gets which signal.
type supervisor struct {
	Job
	group  *group
	result Result

	killAt   time.Time
	stopping bool
	stopBy   time.Time      // when KillAfter is over, once it is stopping
	asked    syscall.Signal // the last request to end that the group was sent
	exited   bool           // the command has, though perhaps not its group
}

func (s *supervisor) awaitCommand() {
	for !s.exited {
		s.step(nil)
	}
}

func (s *supervisor) linger() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Linger(ctx)
	}()
	for !s.stopping && !s.step(done) {
		if s.asked != 0 {
			s.stop()
		}
	}
	cancel()
	<-done
}

func (s *supervisor) awaitGroup() {
	for s.asked != syscall.SIGKILL && !s.group.empty() {
		s.step(nil)
	}
	// The lock must outlast the KILL's effect. An empty group is no sign of that:
	// zombies stay in it, and a nested run's command dies by way of its keeper.
	if s.asked == syscall.SIGKILL {
		time.Sleep(s.margin() / 2)
	}
}

// step waits for one thing to happen and acts on it. It reports whether that
// thing was done closing.
func (s *supervisor) step(done <-chan struct{}) bool {
	stop := s.Stop
	if s.result.Expired {
		stop = nil
	}
	select {
	case <-done:
		return true
	case <-stop:
		s.expire()
	case <-time.After(s.pause()):
		s.checkLease()
	case sig := <-s.Signals:
		s.checkLease() // before a CONT, above all
		s.forward(sig.(syscall.Signal))
	case e := <-s.group.events:
		s.observe(e)
	}
	return false
}

// margin is the time allowed for a timer to fire late and a KILL to take effect.
func (s *supervisor) margin() time.Duration { return min(s.Lease/20, 500*time.Millisecond) }

func (s *supervisor) lastMoment() time.Time { return s.Deadline().Add(-s.margin()) }

// termAt is late enough that renewals can fail for a third of the lease, and then recover, without
// the command noticing. A renewal is due after a third of the lease and the deadline is at nine
// tenths, which leaves a tenth between TERM and KILL. Below a lease of about three seconds, the
// fixed margins take a little from that third.
func (s *supervisor) termAt() time.Time {
	notice := s.Lease / 10
	if s.Final() {
		notice = s.Lease / 5 // No renewal is waited for.
	}
	return s.killAt.Add(-min(s.KillAfter, notice))
}

func (s *supervisor) pause() time.Duration {
	if s.stopping {
		return groupPoll
	}
	// Look early and often, to keep the keeper up with the renewals.
	return min(time.Until(s.termAt()), s.Lease/20)
}

func (s *supervisor) checkLease() {
	// A revoked lock is still renewed, which gives the group more of its time to stop.
	at := s.lastMoment()
	if s.stopping && s.stopBy.Before(at) {
		at = s.stopBy
	}
	if at.After(s.killAt) && s.asked != syscall.SIGKILL {
		s.killAt = at
		s.group.setDeadline(at)
	}
	if !s.stopping && !time.Now().Before(s.termAt()) {
		s.expire()
	}
	if s.stopping && s.asked != syscall.SIGKILL && !time.Now().Before(s.killAt) {
		s.ask(syscall.SIGKILL)
	}
}

func (s *supervisor) observe(e event) {
	if e.stoppedBy != 0 {
		s.group.stopped(e.stoppedBy)
		return
	}
	s.exited, s.result.Status, s.result.NeverStarted = true, e.status, e.neverStarted
	if e.signalled && e.status == 128+int(syscall.SIGINT) {
		s.result.Interrupt = &Interrupt{missedByGroup: s.asked == 0 && s.group.hasTerminal()}
	}
	switch {
	case e.signalled && !s.stopping && !time.Now().Before(s.killAt):
		s.expire() // the keeper's doing, while this process was frozen
	case e.signalled || s.asked != 0:
		// A shell dies at once, while what it started may work on.
		s.stop()
	}
}

func (s *supervisor) forward(sig syscall.Signal) {
	switch sig {
	case syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM:
		s.result.Asked = true
		s.ask(sig)
	default:
		s.group.signal(sig)
	}
}

func (s *supervisor) expire() {
	s.result.Expired = true
	s.BeforeStop()
	s.stop()
}

// stop sends TERM, unless the group has had one, and sets the latest time for KILL.
func (s *supervisor) stop() {
	if s.stopping {
		return
	}
	s.stopping = true
	if s.stopBy = time.Now().Add(s.KillAfter); s.stopBy.Before(s.killAt) {
		s.killAt = s.stopBy
		s.group.setDeadline(s.killAt)
	}
	if s.asked != syscall.SIGTERM {
		s.ask(syscall.SIGTERM)
	}
}

func (s *supervisor) ask(sig syscall.Signal) {
	if s.asked != syscall.SIGKILL {
		s.asked = sig
		s.group.signal(sig)
	}
}
