package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	shipped "github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
)

// The invariants.
const (
	exclusion   = "no conflicting holds are live"
	holderHears = "a hold ends before its key expires"
	tokensRise  = "tokens rise in the order in which holds begin"
	oneLife     = "no owner asks after its release"
	tidiness    = "nothing is left when all is quiet"
	fairReclaim = "a hold is reclaimed only where nobody can have had its lock"
	waitsOut    = "a key that is lost is not granted during the lock-delay"
	outlives    = "work outlives a restart"
	progress    = "every waiter is served once faults stop"
)

// serviceTime is how long a call may take once faults have stopped.
const serviceTime = time.Minute

// A Violation is a broken invariant.
type Violation struct {
	Invariant, Detail string
	At                time.Duration
}

func (v *Violation) Error() string {
	return fmt.Sprintf("at %v, not true that %s: %s", v.At, v.Invariant, v.Detail)
}

// A checker sees all holds and all servers at once, in true time.
type checker struct {
	Counts
	loop      *loop
	addresses []*address
	// guard is what all clients give to WithRestartGuard, or zero if they do not.
	guard time.Duration
	// calmSince is when the last fault was over.
	calmSince time.Duration

	longestLatency time.Duration

	impatient []*call // those under way that can be ErrBusy
	waits     []*call // those under way under a hold, where deadlocks are detected
	justLost  []*hold // since the last check
	holds     []*hold // those that have started and not ended
	owners    map[string]*ownerRecord
	tokens    map[string]int64 // the highest for each key
	results   map[string][]*result
	latest    *result
	forgets   []*forget
	forgetting
	violation *Violation
}

type ownerRecord struct {
	recipient string
	shown     []string // a leader's later names
	revoked   bool
	lost      bool // a hold under it has been
	released  bool
	used      bool // a hold has started as it
	swapped   bool // a Transfer or a Resume has named it

	askedAt  time.Duration
	askedFor *call
	// confirmedBy are the servers that its client knows to have had it.
	confirmedBy   []string
	reclaimedFrom *server
	reclaimedAt   time.Duration
}

func (h *hold) String() string {
	return fmt.Sprintf("%s's %s hold on %s as %s, at depth %d", h.client.name, h.want.Mode, h.want.Key, h.owner(), h.Core().Depth())
}

func (c *checker) fail(invariant, format string, args ...any) {
	if c.violation == nil {
		c.violation = &Violation{invariant, fmt.Sprintf(format, args...), c.loop.now}
		c.loop.logf("VIOLATION: %v", c.violation)
	}
}

func (c *checker) owner(name string) *ownerRecord {
	if c.owners[name] == nil {
		c.owners[name] = &ownerRecord{askedAt: c.loop.now}
	}
	return c.owners[name]
}

func (c *checker) asked(r store.Acquire) {
	if c.owner(r.Owner.Name).released {
		c.fail(oneLife, "%s has asked again", r.Owner.Name)
	}
	if origin, ok := r.Origin.(*shipped.State); ok && c.owner(r.Owner.Name).askedFor == nil {
		c.owner(r.Owner.Name).askedFor = callOf(origin.Context())
	}
	if r.ExpectsFree {
		c.see("lone ask", 1)
	}
	if r.From != "" {
		c.owner(r.From).swapped, c.owner(r.Owner.Name).swapped = true, true
	}
}

func (c *checker) renewed(r store.Renew) {
	if origin, ok := r.Origin.(*shipped.State); ok && origin.HasEnded() && origin.Parent() == nil && r.Lease > 0 {
		// Extend closes a grant, so it cannot have been handed over unless the Extend came after the Unlock.
		succeeds := func(h *hold) bool { return h.owner() == r.Owner.Name && h.parent == nil && h.want.Mode.Exclusive() }
		if i := slices.IndexFunc(c.holds, succeeds); i >= 0 {
			c.fail(exclusion, "a hold that has ended has extended the lease of %v", c.holds[i])
		}
	}
	if r.Reclaim {
		c.reclaims(r)
	}
	if owner := c.owner(r.Owner.Name); r.Recipient != "" {
		owner.recipient, owner.swapped = r.Recipient, true
	} else if r.Shown != "" && !slices.Contains(owner.shown, r.Shown) {
		owner.shown = append(owner.shown, r.Shown)
	}
}

func (c *checker) started(h *hold, k *call) {
	c.loop.logf("start of %v, token %d", h, h.Core().Token())
	if c.owner(h.owner()).lost {
		c.fail(exclusion, "%v has started from a grant that is lost", h)
	}
	c.holds = append(c.holds, h)
	c.owner(h.owner()).askedFor = nil
	if c.Acquisitions++; k.waited {
		c.Contended++
	}
	c.see(h.kind(), 1)
	c.see(map[verb]string{one: "alone", all: "member of All", anyOne: "choice of Any", resume: "ticket", campaign: "leader", runOnce: "alone", partitionOf: "partition of a fleet"}[k.verb], 1)
	c.seeSharing(h)
	c.checkLease(h, k)
	c.checkWatchdog(h)
	c.checkUpgradeable(h)
	c.noteCycles()
	if k.verb == runOnce {
		c.checkRun(h, k)
	}

	token, last := h.Core().Token(), c.tokens[h.want.Key]
	switch {
	case h.parent != nil || !h.want.Fenced:
	case token > last || token == last && h.resumed:
		c.tokens[h.want.Key] = token
	case c.mayFallBehind(h, last):
	default:
		c.fail(tokensRise, "%v has token %d after %d", h, token, last)
	}
}

func (c *checker) ended(h *hold, loss *core.Loss) {
	if c.loop.logf("end of %v: %v", h, loss); loss != nil {
		c.Lost++
		c.justLost = append(c.justLost, h)
		c.owner(h.owner()).lost = true
	}
	c.holds = slices.DeleteFunc(c.holds, func(other *hold) bool { return other == h })
	// A nested hold can begin too close to the end of a fixed lease for its renewal to be answered.
	tooLate := loss != nil && loss.Cause == core.Unconfirmed && h.outermost().want.Lease > 0
	if loss != nil && c.Faults == 0 && loss.Cause != core.LeaseOver && loss.Cause != core.MaxHoldOver && !tooLate {
		c.fail(progress, "%v was lost with no fault: %v", h, loss)
	}
	if loss != nil && loss.Cause == core.Closed && !h.client.closed {
		c.fail(holderHears, "%v is live when its client has shut down", h)
	}
	if loss != nil && (loss.Cause == core.Gone || loss.Cause == core.NotReclaimed) && c.mustOutlive(h) {
		c.fail(outlives, "%v was lost: %v", h, loss)
	}
}

func (c *checker) served(by *client, began time.Duration) {
	if took := c.loop.now - max(began, c.calmSince); took > serviceTime {
		c.fail(progress, "a call of %s took %v", by.name, took)
	}
}

// end is the hold's deadline in true time.
func (h *hold) end() time.Duration { return h.client.when(time.Duration(h.deadline)) }

func (h *hold) outermost() *hold {
	if h.parent == nil {
		return h
	}
	return h.parent.outermost()
}

func (h *hold) descendsFrom(ancestor *hold) bool {
	return h.parent != nil && (h.parent == ancestor || h.parent.descendsFrom(ancestor))
}

// check runs after every event.
func (c *checker) check() {
	c.Events++
	// A process that has just thawed needs a moment to run its timers.
	const lateTimer = time.Millisecond
	for i, h := range c.holds {
		end := h.end()
		if c.loop.now > max(end, h.client.pausedUntil)+lateTimer {
			c.fail(holderHears, "%v has not been told of its deadline", h)
		}
		if c.loop.now < end {
			c.checkRivals(h, c.holds[i+1:])
			c.checkBacking(h, end)
		}
	}
	c.checkLatestResult()
	for _, h := range c.justLost {
		c.checkContexts(h)
	}
	c.justLost = nil
}

func (c *checker) checkRivals(h *hold, later []*hold) {
	permits, limit := h.want.Permits, h.want.Limit
	for _, other := range later {
		if other.want.Key != h.want.Key || c.loop.now >= other.end() || other.descendsFrom(h) {
			continue
		}
		// Even outside the promises, one client knows better than to have two holders. But it cannot tell which of its permits is lost.
		if (other.client != h.client || h.want.Mode == store.Semaphore) && (c.mayOverlap(h, other) || c.mayOverlap(other, h)) {
			continue
		}
		permits += other.want.Permits
		if h.want.Resizable {
			limit = semaphoreLimit + 1
		}
		if h.want.Mode.Exclusive() || other.want.Mode != h.want.Mode || permits > limit {
			c.fail(exclusion, "%v, and %v", h, other)
		}
	}
}

// checkBacking is worth most, since it fails on the cause and needs no rival.
func (c *checker) checkBacking(h *hold, end time.Duration) {
	name, backers := h.owner(), 0
	backs := func(s *server) bool {
		keeps := func(name string) bool { return keepsUntil(s, h, name) >= end }
		return keeps(name) || keeps(c.owner(name).recipient) || slices.ContainsFunc(c.owner(name).shown, keeps)
	}
	for _, a := range c.addresses {
		if c.anySuccessor(a, func(s *server) bool { return !backs(s) }) == nil || c.givesTime(a, h) {
			backers++
		}
	}
	if backers <= len(c.addresses)/2 && !c.cutOff(h) {
		c.fail(holderHears, "%v counts on %v, which %d of %d primaries have, with their replicas", h, end, backers, len(c.addresses))
	}
}

// anySuccessor returns a's primary, or else a replica that could take its place, if that is as wanted.
func (c *checker) anySuccessor(a *address, wanted func(*server) bool) *server {
	if wanted(a.primary) {
		return a.primary
	}
	for _, f := range a.primary.feeds {
		// A waiter that last asked before the primary had a replica trusts a grant by message.
		settled := c.loop.now > f.attachedAt+watchdogLease || f.attachedAt == 0
		if settled && (!f.stalled || c.loop.now < f.stalledAt+staleLag) && wanted(f.replica) {
			return f.replica
		}
	}
	return nil
}

// keepsUntil is when s will have dropped owner's hold, in true time. It reads the format
// that docs/storage.md gives.
func keepsUntil(s *server, h *hold, owner string) time.Duration {
	key, now := h.want.Key, s.ms()
	hash := s.data.Get(key, now)
	expires := hash.Expires
	switch mode := h.want.Mode; {
	case mode.ReadWrite() && hash.Find(owner+":write") >= 0:
	case mode == store.Write || hash.Find(owner) < 0:
		return 0
	case mode == store.Read:
		expires = min(expires, s.data.Get("{"+key+"}:"+owner+":rwlock_timeout:1", now).Expires)
	case mode == store.Semaphore:
		leases := s.data.Get(key+"{"+key+"}:redlatch:leases", now)
		if i := leases.Find(owner); i >= 0 {
			expires = min(expires, int64(leases.Entries[i].Score))
		}
	}
	if expires == 0 {
		return 0
	}
	return s.trueTime(expires)
}

// checkQuiet runs when nothing is going to happen any more. Keys may remain only for as long
// as a fault or a MinHold explains.
func (c *checker) checkQuiet(clients []*client, callers int, longestLease time.Duration) {
	if callers > 0 {
		c.fail(progress, "%d callers wait for nothing", callers)
	}
	for _, cl := range clients {
		if n := cl.library.Engine.Len(); n+len(cl.requests) > 0 || slices.ContainsFunc(cl.links, func(l *link) bool { return len(l.listening) > 0 }) {
			c.fail(tidiness, "%s has requests, subscriptions, or state for %d keys", cl.name, n)
		}
	}
	for _, a := range c.addresses {
		s := a.primary
		// A stray ask may have been the last event, and the scripts round a lease up.
		const rounding = 3
		for _, key := range s.data.Keys(s.ms() + longestLease.Milliseconds() + rounding) {
			// A period's success stays for an hour more, and a fleet's plan for less.
			isResult := strings.HasSuffix(key, ":result") && s.data.Get(key, s.ms()+(time.Hour+time.Second).Milliseconds()).Type == ""
			if !strings.HasPrefix(key, "redisson_lock_token:") && key != markerKey && !isResult {
				c.fail(tidiness, "%s keeps %s for longer than any lease", s.name, key)
			}
		}
	}
}

// checkReleased runs when the last caller has finished and its packets have arrived.
func (c *checker) checkReleased() {
	for _, a := range c.addresses {
		s := a.primary
		for _, key := range s.data.Keys(s.ms()) {
			for _, e := range s.data[key].Entries {
				// A quorum's slow node can get one client's ask or swap after another's release.
				owner := c.owners[strings.TrimSuffix(e.Name, ":write")]
				if owner != nil && owner.revoked && strings.HasSuffix(key, "records") {
					continue // It may have unlocked before it heard.
				}
				if c.Faults == 0 && owner != nil && (!owner.swapped || len(c.addresses) == 1) {
					c.fail(tidiness, "%s still has %s in %s", s.name, e.Name, key)
				}
			}
		}
	}
}
