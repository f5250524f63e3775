package core

import "github.com/redlatch/redlatch/internal/store"

// The exported methods but Deadline read only what never changes once a hold has
// started, so its caller may use them without a step.

// Owner is the owner of the hold's grant.
func (h *Hold) Owner() *store.Owner { return h.grant.owner }

// Mode is the hold's own mode, which for a read on a write's grant is not its owner's.
func (h *Hold) Mode() store.Mode { return h.mode }

// Upgradeable reports whether the hold is a read that a write may be asked for in.
func (h *Hold) Upgradeable() bool { return h.upgradeable }

// Token is the hold's fencing token, or zero.
func (h *Hold) Token() int64 { return h.token }

// Depth is 1 for an outermost hold, and one more for each re-entry.
func (h *Hold) Depth() int { return int(h.depth) }

// Began is when the hold started.
func (h *Hold) Began() Instant { return h.began }

// Deadline is when the hold will be lost unless it is renewed first.
func (h *Hold) Deadline() Instant {
	if turn := h.grant.peek().turn; turn != nil {
		return min(h.grant.deadline, turn.grant.deadline) // An upgrade is lost with its read.
	}
	return h.grant.deadline
}

// SharesGrant reports whether two holds are of one grant.
func (h *Hold) SharesGrant(other *Hold) bool { return h.grant == other.grant }

// Admits says why a hold that is wanted cannot be inside h, or returns None.
func (h *Hold) Admits(want Want) Reason {
	writeInRead := want.Mode == store.Write && h.mode == store.Read
	switch {
	case want.Mode != h.mode && (!want.Mode.ReadWrite() || !h.mode.ReadWrite()):
		return OtherKind
	case writeInRead && !h.upgradeable:
		return WriteInsideRead
	case want.Upgradeable && h.mode == store.Read && !h.upgradeable:
		return UpgradeableInsideRead
	case want.MinHold > 0 && (h.grant.upgradedBy(want) || h.grant.owner.Upgrade):
		return MinHoldInUpgrade
	case !h.grant.upgradedBy(want) && want.Fenced && !h.fenced:
		return NotFenced
	}
	return None
}

// upgradedBy reports whether a hold that is wanted inside one of g's needs a grant of its own.
func (g *grant) upgradedBy(want Want) bool {
	return want.Mode == store.Write && g.owner.Mode == store.Read
}

func (h *Hold) parent() *Hold {
	if h.nesting == nil {
		return nil
	}
	return h.nesting.parent
}

func (h *Hold) hasHoldsInside() bool { return h.nesting != nil && h.nesting.inside > 0 }

// counter is the one of its grant's counts that h is in.
func (h *Hold) counter() *int32 {
	if h.mode == h.grant.owner.Mode {
		return &h.grant.count
	}
	return &h.grant.reads
}

// startTimes has h's MaxHold and MinHold count from now.
func (s step) startTimes(h *Hold, t Terms) {
	h.renewUntil = t.renewUntil(s.now)
	if t.MinHold > 0 {
		h.keepUntil = s.now.Add(t.MinHold)
	}
}

// startHold puts h into g.
func (s step) startHold(h *Hold, want Want, g *grant, state holdState) {
	h.state, h.mode, h.grant, h.depth, h.began = state, want.Mode, g, 1, s.now
	h.upgradeable, h.fenced = want.Upgradeable, g.Token != 0
	s.startTimes(h, want.Terms)
	if h.mode.Exclusive() {
		h.token = g.Token
	}
	g.holds.push(&h.link, h)
	*h.counter()++
	s.out.Extended = append(s.out.Extended, h)
	if g.rare != nil && g.rare.revocation.Revoked {
		s.out.Revoked = append(s.out.Revoked, Revoked{h, g.rare.revocation.Reason})
	}
}

// endHold ends h unless it has ended, and turns away those who wait for a turn under it.
// It stays in its grant until it is unlocked.
func (s step) endHold(h *Hold, state holdState, loss *Loss) {
	if h.state != live && h.state != holdConfirming {
		return
	}
	h.state = state
	s.out.Ended = append(s.out.Ended, Ending{h, loss})
	if h.nesting == nil {
		return
	}
	for w := range h.nesting.waiting.all() {
		h.nesting.waiting.remove(&w.link)
		s.wake(w, Failure{Reason: HoldEnded})
	}
}
