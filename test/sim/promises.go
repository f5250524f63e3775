package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file says what is promised when Redis loses data. Its times are those of docs/guarantees.md, and
// are not taken from the library, so that a change there is noticed.

const (
	markerKey   = "redlatch:epoch"
	gracePeriod = 1500 * time.Millisecond
	lockDelay   = 750 * time.Millisecond
	// staleLag is how long a replica must have been silent for its promotion to be outside the promises.
	staleLag = 5 * time.Second
)

// forgetting is what the checker knows about losses of data.
type forgetting struct {
	losses []*dataLoss
	// outages are the times in which a node of a quorum was down.
	outages []interval
	// troubledUntil is when the last fault that was no restart was over.
	troubledUntil time.Duration
	failedOver    bool
	// unguarded is true once there is a client that knows no grace period.
	unguarded bool
	// granted has the servers that have granted a lock to a guarded client, and tokenOf the
	// highest token that each has given to another client, for each key.
	granted map[string]bool
	tokenOf map[[2]string]int64
	// deletedAt is when each server last lost each key in a flush or an eviction.
	deletedAt map[[2]string]time.Duration
}

type interval struct{ from, to time.Duration }

func (i interval) overlaps(other interval) bool { return i.from < other.to && other.from < i.to }

// A lossKind is a way to lose data.
type lossKind uint8

const (
	deletion lossKind = iota
	emptyRestart
	snapshotRestart
)

// A dataLoss is one restart, flush or eviction.
type dataLoss struct {
	kind    lossKind
	address *address
	// began is when the server went down, if it did.
	began time.Duration
	// window is the time in which holders must hear.
	window interval
	// longGrace is true if a client that knew an earlier process has reached the server in that time.
	longGrace bool
}

func (c *checker) lostData(a *address, kind lossKind, began time.Duration) {
	wait := gracePeriod
	if kind == deletion {
		wait = lockDelay
	}
	c.losses = append(c.losses, &dataLoss{kind: kind, address: a, began: began, window: interval{c.loop.now, c.loop.now + wait}})
}

// reached follows the arrival of a client's commands at a server.
func (c *checker) reached(x *exchange, s *server) {
	if byScript, _ := x.probes(); !byScript || x.knows == nil || x.knows.startedAt >= s.startedAt || s != x.address.primary {
		return
	}
	for _, l := range slices.Backward(c.losses) {
		if l.address == x.address && l.kind != deletion {
			l.longGrace = l.longGrace || c.loop.now < l.window.to-gracePeriod/10
			return
		}
	}
}

// lossesSince returns those that may have taken h's grant.
func (c *checker) lossesSince(h *hold) []*dataLoss {
	askedAt := c.owner(h.owner()).askedAt
	i := len(c.losses)
	for i > 0 && c.losses[i-1].window.from >= askedAt {
		i--
	}
	return c.losses[i:]
}

// missed reports whether a client's checks were not all answered in the time after a loss.
func (c *checker) missed(cl *client, l *dataLoss) bool {
	return !cl.guarded || slices.ContainsFunc(cl.troubles, l.window.overlaps) || slices.ContainsFunc(c.outages, l.window.overlaps)
}

// cutOff reports whether h's client may not have heard of some loss.
func (c *checker) cutOff(h *hold) bool {
	return slices.ContainsFunc(c.lossesSince(h), func(l *dataLoss) bool { return c.missed(h.client, l) })
}

// mayOverlap reports whether none of the three promises keeps rival from beginning while h is live.
func (c *checker) mayOverlap(h, rival *hold) bool {
	return slices.ContainsFunc(c.lossesSince(h), func(l *dataLoss) bool {
		switch {
		case !rival.client.guarded:
			return true
		case !c.missed(h.client, l):
			return false // The first promise.
		case l.longGrace && h.end() < l.window.from+watchdogLease-watchdogLease/100:
			return false // The second.
		}
		return c.guard == 0 // The third: no lease here is longer than the guard.
	})
}

// givesTime reports whether a server that may have lost h's grant still leaves its holder time to find out.
func (c *checker) givesTime(a *address, h *hold) bool {
	s, struck := a.primary, false
	for _, l := range c.lossesSince(h) {
		if l.address == a && (c.loop.now < l.window.to || s.down) {
			return true
		}
		struck = struck || l.address == a
	}
	// A holder goes on trying to reclaim for as long as the grace period lasts. Its end is the marker's tenth word.
	words := strings.Fields(s.data.Get(markerKey, s.ms()).Text)
	return struck && len(words) > 9 && s.ms() < int64(integer(words[9]))
}

// mayFallBehind reports whether h's token need not be above last.
func (c *checker) mayFallBehind(h *hold, last int64) bool {
	if len(c.losses) == 0 {
		return false
	}
	// A counter that is lost starts again from its server's clock.
	askedAt := c.owner(h.owner()).askedAt
	clockBehind := slices.ContainsFunc(c.addresses, func(a *address) bool {
		return epochMicros+a.primary.reading(askedAt).Microseconds() < last+3000
	})
	revivedTicket := h.resumed && slices.ContainsFunc(c.losses, func(l *dataLoss) bool { return l.kind == snapshotRestart })
	return clockBehind && len(c.addresses) > 1 || revivedTicket || c.cutOff(h) || c.unguarded && len(c.lossesSince(h)) > 0
}

// longestProbation is by how much a key may outlast its lease, if it was taken during a lock-delay.
func (c *checker) longestProbation() time.Duration {
	if len(c.losses) == 0 && !c.failedOver {
		return 0
	}
	return max(c.guard, gracePeriod) * 102 / 100
}

// mustOutlive reports whether the only fault to have struck h is an empty restart of the only server.
func (c *checker) mustOutlive(h *hold) bool {
	losses, owner := c.lossesSince(h), h.Core().Owner()
	if len(losses) != 1 || len(c.addresses) > 1 || c.unguarded || owner.Upgrade || c.owner(owner.Name).recipient != "" {
		return false
	}
	l := losses[0]
	earlier := len(c.losses) > 1 && c.losses[len(c.losses)-2].window.to+longestLease > l.began
	return l.kind == emptyRestart && c.troubledUntil < l.began && !earlier
}

// answered follows the answer to an ask that was sent at sentAt.
func (c *checker) answered(cl *client, r store.Acquire, sentAt time.Duration, result store.AcquireResult) {
	switch result.Outcome {
	case store.Withheld:
		cl.withheldAt = c.loop.now
		c.see("withheld ask", 1)
	case store.Delayed:
		cl.withheldAt = c.loop.now
		c.see("delayed grant", 1)
	case store.Done:
		c.confirmed(r.Owner.Name, result.Result)
		c.granted[result.Server] = c.granted[result.Server] || cl.guarded
		at := [2]string{result.Server, r.Owner.Key}
		deletedAt, deleted := c.deletedAt[at]
		if !cl.guarded {
			c.tokenOf[at] = max(c.tokenOf[at], result.Token)
		} else if deleted && deletedAt < sentAt && c.loop.now < deletedAt+lockDelay-lockDelay/50 && r.From == "" {
			c.fail(waitsOut, "%s has been granted %s, which %s lost at %v", r.Owner.Name, r.Owner.Key, result.Server, deletedAt)
		}
	}
}

func (c *checker) confirmed(name string, result store.Result) {
	if owner := c.owner(name); result.Outcome == store.Done && !slices.Contains(owner.confirmedBy, result.Server) {
		owner.confirmedBy = append(owner.confirmedBy, result.Server)
	}
}

// reclaims follows the sending of a reclaim.
func (c *checker) reclaims(r store.Renew) {
	owner := c.owner(r.Owner.Name)
	if r.Owner.Upgrade || owner.recipient != "" || len(c.addresses) > 1 {
		c.fail(fairReclaim, "%s is an upgrade, is being transferred or is a quorum's", r.Owner.Name)
	}
}

// reclaimed follows its success.
func (c *checker) reclaimed(h *hold) {
	c.see("reclaim", 1)
	owner, s := c.owner(h.owner()), c.addresses[0].primary
	if s.down || owner.confirmedBy[len(owner.confirmedBy)-1] != s.name {
		return // The answer is from a server that has gone since.
	}
	if owner.reclaimedFrom == s && owner.reclaimedAt != c.loop.now {
		c.fail(fairReclaim, "%v was deleted after %s had it", h, s.name)
	}
	owner.reclaimedFrom, owner.reclaimedAt = s, c.loop.now
	if c.granted[s.name] {
		c.fail(fairReclaim, "%s has granted a lock before %v came back", s.name, h)
	}
	if c.losses[len(c.losses)-1].kind == deletion {
		return // That may have taken the rival, or its token.
	}
	if token := c.tokenOf[[2]string{s.name, h.want.Key}]; h.Core().Token() != 0 && token > h.Core().Token() {
		c.fail(fairReclaim, "%v has token %d after %d", h, h.Core().Token(), token)
	}
	for _, other := range c.holds {
		conflicts := other.want.Key == h.want.Key && (h.want.Mode.Exclusive() || other.want.Mode != h.want.Mode)
		if conflicts && other.client != h.client && c.loop.now < other.end() && len(c.lossesSince(other)) == 0 {
			c.fail(fairReclaim, "%v has come back beside %v", h, other)
		}
	}
}
