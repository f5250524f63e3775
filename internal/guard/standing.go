package guard

import (
	"cmp"
	"time"
)

const (
	// GracePeriod is the short one. go-redis can pause for a second after failed dials, and a
	// holder must get a probe, a renewal and a reclaim through after that.
	GracePeriod = 1500 * time.Millisecond
	// LockDelay leaves a holder the time for a probe and a renewal, if each has just been missed.
	LockDelay = 750 * time.Millisecond
	// CheckEvery is how often a client that holds anything probes.
	CheckEvery = 250 * time.Millisecond
)

// Config is a client's settings. With the zero value the guard is off.
type Config struct {
	On     bool
	Prefix string
	// Lease is the watchdog's.
	Lease time.Duration
	// Wait, if above zero, is how long grants wait after any loss.
	Wait time.Duration
}

// shared returns what the client writes into the marker in place of a default wait, in milliseconds.
// All clients keep to the marker's waits, so a longer Wait is not written there: one
// client's setting must not stop the others for hours.
func (c *Config) shared(wait time.Duration) int64 {
	return min(wait, cmp.Or(c.Wait, wait)).Milliseconds()
}

// A Standing is what a server's marker meant when it was read. With the zero value all grants count.
type Standing struct {
	// Grace and Delay are what is left of the two waits.
	Grace, Delay time.Duration
	// Reclaim is for how much longer the process is sure to grant nothing, if it never has.
	Reclaim time.Duration
	// LongGrace and LongDelay are true of a wait that is an outage, and not a pause.
	LongGrace, LongDelay bool
	// Evicts is true if the server may evict, and Evicting if it has.
	Evicts, Evicting bool
}

// StandingOf returns what m means to the client at the server's time now.
func (c *Config) StandingOf(m *Marker, now int64) Standing {
	left := func(end int64) time.Duration { return time.Duration(max(end-now, 0)) * time.Millisecond }
	s := Standing{Grace: left(m.GraceEnd), Delay: left(m.DelayEnd), Reclaim: left(m.ReclaimEnd), Evicts: m.Evicts, Evicting: m.Evicts && m.Evicted > 0}
	foundAt := m.DataSet / 1000
	s.LongGrace = m.GraceEnd-foundAt > GracePeriod.Milliseconds()
	// The client that dated the loss may have had a shorter Wait, which must not shorten this one's.
	if m.GraceEnd > foundAt {
		s.Grace = max(s.Grace, left(foundAt+c.shared(GracePeriod)))
	}
	if m.DelayEnd > m.DeletedAt {
		s.Delay = max(s.Delay, left(m.DeletedAt+c.shared(LockDelay)))
	}
	if c.Wait > 0 {
		s.Grace = max(s.Grace, left(m.RestartedAt+c.Wait.Milliseconds()))
		s.Delay = max(s.Delay, left(m.DeletedAt+c.Wait.Milliseconds()))
		s.LongGrace, s.LongDelay = s.LongGrace || c.Wait > GracePeriod, c.Wait > GracePeriod
	}
	return s
}

// MustConfirm reports whether a grant by message counts only once an ask has confirmed it. The
// release that sends it may follow the loss of another holder, which the waiter has not seen.
func (s Standing) MustConfirm() bool { return s.Evicts || s.Grace > 0 || s.Delay > 0 }

// A WaitError says that a server answers, but that no grant counts yet because it has lost data or is new.
type WaitError string

func (e WaitError) Error() string { return string(e) }

// ErrKeyNotKept ends a probation whose key has been lost too.
const ErrKeyNotKept = WaitError("the server has lost keys, and this lock's was not kept for the lock-delay (maxmemory-policy noeviction avoids that)")

// GraceError tells somebody who waits for the grace period why, for how long, and what would avoid it.
func (s Standing) GraceError() error {
	return WaitError("the server has restarted or is new, and will grant locks again in " + roughly(s.Grace) + ", once holders have had the time to " +
		"reclaim theirs (a restart with appendfsync always needs no such wait; WithRestartGuard sets its length)")
}

// DelayError is the same for a grant that waits for left more of the lock-delay.
func (s Standing) DelayError(left time.Duration) error {
	cause, remedy := "may have lost keys, as in a flush", "a database that is never flushed"
	if s.Evicting {
		cause, remedy = "evicts keys", "maxmemory-policy noeviction"
	}
	return WaitError("the server " + cause + ", so a new grant counts only after " + roughly(left) + ", once holders have heard of their loss (" +
		remedy + " avoids this wait)")
}

func roughly(d time.Duration) string {
	unit := 50 * time.Millisecond
	if d > 2*time.Second {
		unit = time.Second
	}
	return max(d.Round(unit), unit).String()
}
