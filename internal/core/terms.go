package core

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// Config is what all the Locks of one client share.
type Config struct {
	WatchdogLease   time.Duration
	Quorum          bool
	PermanentTokens bool
	// Guarded has the engine check, while anything is held, whether Redis has lost data.
	Guarded bool
	// NewOwner returns a name that no owner has had.
	NewOwner func(store.Traits) string
	// Jitter returns a duration from zero to upTo.
	Jitter func(upTo time.Duration) time.Duration
}

// Terms are the options that Redis must know of. Zero durations are not set.
type Terms struct {
	Lease, MaxHold, MinHold time.Duration
	Fenced, Fair            bool
	Label                   string
	// Watchdog is the renewed lease, in place of the client's. It means nothing beside a Lease.
	Watchdog time.Duration
	// Once is true for work that is done once. Passed has the IDs of the runs that do not count for its caller.
	Once   bool
	Passed string
}

// A Want is a lock and the terms on which it is wanted. Waiters with equal wants can
// wait behind one ask.
type Want struct {
	store.Lock
	Terms
}

// inCohort reports whether the holds of waiters with this want can share a grant at one time.
// A Lease or a MaxHold rules that out, since each hold's time must count from its own start.
func (w Want) inCohort() bool {
	return w.Mode == store.Read && !w.Upgradeable && w.Terms == Terms{Label: w.Label, Watchdog: w.Watchdog}
}

// span is the lease that a hold on these terms starts with, on a client whose own is clientLease.
func (t Terms) span(clientLease time.Duration) time.Duration {
	watchdogLease := cmp.Or(t.Watchdog, clientLease)
	switch {
	case t.Lease > 0:
		return t.Lease
	case t.MaxHold > 0:
		return min(watchdogLease, covering(t.MaxHold))
	}
	return watchdogLease
}

// asked is the lease that Redis is asked for.
func (t Terms) asked(clientLease time.Duration) time.Duration {
	return max(t.span(clientLease), t.MinHold)
}

// traits are what the name of an owner on these terms tells.
func (t Terms) traits(clientLease time.Duration) store.Traits {
	watchdogLease := cmp.Or(t.Watchdog, clientLease)
	traits := store.Traits{Lease: t.asked(clientLease), Label: t.Label}
	if t.Lease == 0 && (t.MaxHold == 0 || t.MaxHold > watchdogLease) {
		traits.Renewal = watchdogLease
	}
	return traits
}

// renewUntil is when the watchdog may stop for a hold that began at the given time. It is
// zero for a fixed lease.
func (t Terms) renewUntil(began Instant) Instant {
	switch {
	case t.Lease > 0:
		return 0
	case t.MaxHold > 0:
		return began.Add(t.MaxHold)
	}
	return Never
}

// needsConfirm reports whether a grant from the queue lacks something that only
// another ask can give.
func (w Want) needsConfirm() bool {
	return w.Lease > 0 || w.MinHold > 0 || w.Upgradeable || w.Upgrade || w.Once
}

// passesOn reports whether a grant on these terms may serve other waiters in memory.
func (w Want) passesOn() bool {
	return !w.Fair && w.MinHold == 0 && !w.Upgradeable && !w.Upgrade && !w.Once
}
