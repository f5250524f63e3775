package sim

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/redis"
)

// This file checks what calls return, and when.

const (
	busyIsTrue   = "a call is ErrBusy only if somebody has held the lock during it"
	waitIsKept   = "a call ends within 100 ms of its Wait or its cancellation"
	contextsEnd  = "a context has ended once any hold that it descends from is lost"
	readOutlives = "a read outlives the write that it is inside"
	wholeLease   = "a fixed lease begins at the grant of the whole call"
	ownWatchdog  = "a hold is renewed for its own Watchdog"
	upgrades     = "one upgradeable read is live at a time, and it can upgrade"
)

// lateBy is how long a call may take beyond its Wait, as docs/guarantees.md has it.
const lateBy = 100 * time.Millisecond

// A callRecord is what the checker knows of a call that is under way.
type callRecord struct {
	began, interruptedAt time.Duration
	preempted            time.Duration
	waited               bool
	held                 map[string]bool // the keys that somebody else has had meanwhile
	wasOnCycle           bool
}

func (k *call) impatient() bool { return k.patience.OneAttempt || k.patience.Wait > 0 }

func (c *checker) callBegins(k *call) {
	k.began = c.loop.now
	if k.impatient() {
		k.held, c.impatient = make(map[string]bool), append(c.impatient, k)
		for _, a := range c.addresses {
			c.noteHolders(a.primary)
		}
	}
	if k.outer != nil {
		c.waitBegins(k)
	}
}

// noteHolders comes before and after each script.
func (c *checker) noteHolders(s *server) {
	for _, k := range c.impatient {
		for _, want := range k.wants {
			k.held[want.Key] = k.held[want.Key] || c.heldAgainst(k, want.Key, s)
		}
	}
}

// heldAgainst reports whether s has the lock or its gate for anybody but k, or keeps it for a quorum's writer.
func (c *checker) heldAgainst(k *call, key string, s *server) bool {
	stem := key + "{" + key + "}:redlatch:"
	for _, e := range slices.Concat(s.data.Get(key, s.ms()).Entries, s.data.Get(stem+"upgradeable", s.ms()).Entries) {
		// After a fault, what a call has left behind can be in its own way.
		owner := c.owners[strings.TrimSuffix(e.Name, ":write")]
		if e.Name != "mode" && (owner == nil || owner.askedFor != k || c.Faults > 0) {
			return true
		}
	}
	return s.data.Get(stem+"waiters", s.ms()).Find("writer") >= 0 ||
		slices.ContainsFunc(c.holds, func(h *hold) bool { return h.want.Key == key })
}

func (c *checker) callEnds(k *call) {
	c.impatient = slices.DeleteFunc(c.impatient, func(other *call) bool { return other == k })
	c.served(k.client, k.began)
	c.checkPunctual(k)
	if k.outer != nil {
		c.waitEnds(k)
	}
	var f *fault.Fault
	switch {
	case !errors.As(k.result.Err, &f) || k.result.Found:
	case fault.Is(f, fault.ErrBusy):
		c.see("busy", 1)
		if len(c.losses) > 0 && strings.HasPrefix(f.Holder, k.client.uuid) {
			return // Its own client has a grant that Redis may have lost, and that noteHolders cannot see.
		}
		for _, want := range k.wants {
			if !k.held[want.Key] && (want.Key == f.Name || k.verb == anyOne && k.outer == nil) {
				c.fail(busyIsTrue, "%s has been told that %s is %v", k.client.name, want.Key, f)
			}
		}
	case strings.Contains(f.Error(), "right to upgrade") && c.Faults == 0 && !k.outer.hasLoss():
		c.fail(upgrades, "%s has %v", k.client.name, f)
	}
}

func (c *checker) checkPunctual(k *call) {
	// A short pause after a loss of data does not count against Wait, and a process that is paused keeps no time.
	const longestPause = 4 * time.Second
	if k.client.pausedUntil+time.Millisecond > k.began {
		return
	}
	late := lateBy + lateBy/100 + k.preempted
	if k.interruptedAt > 0 && c.loop.now > max(k.interruptedAt, k.began)+late {
		c.fail(waitIsKept, "a call of %s was cancelled at %v", k.client.name, k.interruptedAt)
	}
	excused := k.client.withheldAt > 0 && k.client.withheldAt+longestPause > k.began
	if wait := k.patience.Wait; wait > 0 && !excused && c.loop.now > k.began+wait+wait/100+late {
		c.fail(waitIsKept, "a call of %s began at %v with Wait(%v)", k.client.name, k.began, wait)
	}
}

// hasLoss reports whether a hold of s, or of a scope around it, is lost or about to be.
func (s *scope) hasLoss() bool {
	return s != nil && (slices.ContainsFunc(s.holds, func(h *hold) bool { return h.lost || h.want.Lease > 0 || h.want.MaxHold > 0 }) || s.outer.hasLoss())
}

// checkContexts follows the loss of a hold.
func (c *checker) checkContexts(lost *hold) {
	for _, h := range append(slices.Clip(c.holds), lost) {
		for s := h.scope; s != nil; s = s.outer {
			if s == lost.scope && h.scope.Context().Err() == nil {
				c.fail(contextsEnd, "that of %v is live after the loss of %v", h, lost)
			}
			if s.detached {
				break
			}
		}
	}
}

// checkLease follows the start of a hold. A call that is past its Wait takes what is left.
func (c *checker) checkLease(h *hold, k *call) {
	lease := h.want.Lease
	if lease == 0 || h.parent != nil || k.verb != all && k.verb != anyOne || c.Faults > 0 || k.patience.Wait > 0 || k.preempted > 0 {
		return
	}
	if k.began < 10*c.longestLatency {
		return // A client's first ask waits for its introduction to the servers.
	}
	// The deadline has margins, and counts from when the request was sent. A grant by a quorum can take two round trips.
	if least := lease - lease/20 - min(lease/10, 50*time.Millisecond) - 2*time.Millisecond - 6*c.longestLatency; h.end() < c.loop.now+least {
		c.fail(wholeLease, "%v has %v left of %v", h, h.end()-c.loop.now, lease)
	}
}

// checkWatchdog follows the start of a hold too. An owner's name tells what it is renewed for, so this
// finds a grant that has been shared on unequal terms.
func (c *checker) checkWatchdog(h *hold) {
	if h.parent != nil || h.want.Lease > 0 || h.want.MaxHold > 0 {
		return
	}
	if h.want.Watchdog > 0 {
		c.see("own Watchdog", 1)
	}
	if want, got := cmp.Or(h.want.Watchdog, watchdogLease), redis.ParseOwner(h.owner()).Renewal; got != want {
		c.fail(ownWatchdog, "%v has asked for %v, and has %v", h, want, got)
	}
}

// checkUpgradeable follows the start of a hold too.
func (c *checker) checkUpgradeable(h *hold) {
	if !h.Core().Owner().Upgradeable || len(c.losses) > 0 {
		return
	}
	c.see("upgradeable", 1)
	for _, other := range c.holds {
		rival := other.want.Key == h.want.Key && other.want.Mode == store.Read && other.want.Upgradeable && other.Core().Owner().Mode == store.Read
		if rival && h.want.Upgradeable && !other.Core().SharesGrant(h.Core()) && c.loop.now < other.end() {
			c.fail(upgrades, "%v, and %v", h, other)
		}
	}
}
