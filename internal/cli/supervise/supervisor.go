package supervise

import (
	"context"
	"syscall"
	"time"
)

const (
	// settleTime is how long after the command's end a signal still counts as its cause. systemd,
	// pkill and "kill A B" signal one process after another, and the command can hear first.
	settleTime = 250 * time.Millisecond
	// killTimeout is how long KILL may take before the user is told that the lock is being kept.
	killTimeout = 2 * time.Second
)

// A receipt is a signal that has come for the job.
type receipt struct {
	signal    syscall.Signal
	viaKeeper bool
	at        time.Time
}

// A supervisor decides when the job gets which signal.
type supervisor struct {
	Job
	group  *group
	result Result

	killAt   time.Time
	stopping bool
	stopBy   time.Time        // when KillAfter is over, once it is stopping
	asked    syscall.Signal   // the last request to end that the job was sent
	overdue  <-chan time.Time // fires killTimeout after the KILL

	exited   bool // the command has ended
	empty    bool // so has every other process of the job
	settling bool // what is left of the job no longer needs the lock

	lastReceipt receipt
}

func (s *supervisor) run() {
	for !s.exited {
		s.step(nil)
	}
	if !s.stopping && !s.empty {
		s.linger()
	}
	if !s.stopping && (!s.empty || s.StoresSuccess && s.result.Status == 0) {
		s.settle()
	}
	// The lock is released after this, so it outlasts even a process that KILL cannot end.
	for s.stopping && !s.empty {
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
	for over := false; !over && !s.stopping && !s.empty; {
		over = s.step(done)
	}
	cancel()
	<-done
}

// settle waits for a signal that is still on its way. It does not wait so long that a daemon,
// which the command has left behind, would be killed for the lease's sake.
func (s *supervisor) settle() {
	s.settling = true
	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	for over := false; !s.stopping && (!over || len(s.Signals) > 0); {
		over = s.step(ctx.Done()) || !s.empty && !time.Now().Before(s.termAt())
	}
}

// step waits for one thing to happen and acts on it. It reports whether that
// thing was done closing.
func (s *supervisor) step(done <-chan struct{}) bool {
	stop := s.Stop
	if s.result.Expired || s.empty || s.settling {
		stop = nil
	}
	select {
	case <-done:
		return true
	case <-stop:
		s.expire()
	case <-time.After(s.pause()):
		s.checkLease()
	case <-s.overdue:
		s.Survived()
	case sig := <-s.Signals:
		s.receive(receipt{sig.(syscall.Signal), false, time.Now()})
	case e := <-s.group.events:
		s.observe(e)
	}
	// A shell that is told to stop can end at once, while what it started works on.
	if s.exited && s.result.Told {
		s.stop()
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

// pause is the time until the lease is next looked at. That is early and often, to keep the
// keeper up with the renewals.
func (s *supervisor) pause() time.Duration {
	switch {
	case s.empty || s.asked == syscall.SIGKILL:
		return time.Hour
	case s.stopping:
		return min(time.Until(s.killAt), s.Lease/20)
	default:
		return min(time.Until(s.termAt()), s.Lease/20)
	}
}

func (s *supervisor) checkLease() {
	if s.empty || s.asked == syscall.SIGKILL {
		return
	}
	// A revoked lock is still renewed, which gives the job more of its time to stop.
	at := s.lastMoment()
	if s.stopping && s.stopBy.Before(at) {
		at = s.stopBy
	}
	if at.After(s.killAt) {
		s.killAt = at
		s.group.setDeadline(at)
	}
	if !s.stopping && !s.settling && !time.Now().Before(s.termAt()) {
		s.expire()
	}
	if s.stopping && !time.Now().Before(s.killAt) {
		s.ask(syscall.SIGKILL)
		s.overdue = time.After(killTimeout)
	}
}

func (s *supervisor) observe(e event) {
	switch e.Kind {
	case suspended:
		s.group.stopped(e.Signal)
	case relayed:
		s.receive(receipt{e.Signal, true, time.Now()})
	case exited:
		s.observeExit(e)
	case emptied:
		s.empty = true
	}
}

func (s *supervisor) observeExit(e event) {
	s.exited, s.empty, s.result.Status = true, e.Last, e.Status
	if e.Killed && e.Status == 128+int(syscall.SIGINT) {
		s.result.Interrupt = &Interrupt{missedByGroup: s.asked == 0 && s.group.hasTerminal()}
	}
	if e.Killed && !s.stopping && !time.Now().Before(s.killAt) {
		s.expire() // The keeper has killed it, while this process was frozen.
	}
	s.result.FromTerminal = e.Interrupted
	if e.Killed || e.Interrupted {
		s.result.Told = true
	}
}

// receive counts a signal once if it has been sent both to this process and to the keeper. Many
// programs take a second TERM for an order to abort.
func (s *supervisor) receive(r receipt) {
	last := s.lastReceipt
	if r.signal == last.signal && r.viaKeeper != last.viaKeeper && r.at.Sub(last.at) < settleTime {
		s.lastReceipt = receipt{}
		return
	}
	if r.signal == syscall.SIGHUP || asksToEnd(r.signal) {
		s.lastReceipt = r
	}
	s.forward(r.signal)
}

func (s *supervisor) forward(sig syscall.Signal) {
	s.checkLease() // A CONT must not wake a job whose lease is over.
	switch {
	case asksToEnd(sig):
		s.result.Asked, s.result.Told = true, true
		s.ask(sig)
	case sig == syscall.SIGHUP:
		// It tells a service to reload, and any other job to stop.
		s.result.Told = true
		s.group.signal(sig)
	default:
		s.group.signal(sig)
	}
}

func asksToEnd(sig syscall.Signal) bool {
	return sig == syscall.SIGINT || sig == syscall.SIGQUIT || sig == syscall.SIGTERM
}

func (s *supervisor) expire() {
	s.result.Expired = true
	s.BeforeStop()
	s.stop()
}

// stop sends TERM, unless the job has had one, and sets the latest time for KILL.
func (s *supervisor) stop() {
	if s.stopping {
		return
	}
	s.stopping = true
	s.stopBy = time.Now().Add(s.KillAfter)
	if s.asked != syscall.SIGTERM {
		s.ask(syscall.SIGTERM)
	}
	if s.stopBy.Before(s.killAt) {
		s.killAt = s.stopBy
		s.group.setDeadline(s.killAt)
	}
}

func (s *supervisor) ask(sig syscall.Signal) {
	if s.asked != syscall.SIGKILL {
		s.asked = sig
		s.group.signal(sig)
	}
}
