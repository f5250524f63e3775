package guard

import "time"

// A Probation is one owner's way through a lock-delay. Its grant counts once it has had the key,
// unbroken, until the end of the delay that was running when it took it. Whoever lost the key before has
// heard by then, and later losses cannot have been of this key. So it does not matter that those keep
// making the delay longer.
//
// An owner on a quorum has one Probation, and each mask has a bit for each node.
type Probation struct {
	begun, spoiled uint64
	until          time.Duration
}

// Spoil notes that an ask may still be on its way to a node. If the key is lost, that ask can
// put it back, after somebody else has had the lock. So the key can never be known to be unbroken.
func (p *Probation) Spoil(node uint64) { p.spoiled |= node }

// Judge takes in an answer that came at now, from a node where delay is left, and which says that the
// owner has the key. confirms is true if the ask could only have found the key, and not taken it.
// It returns how long the owner must still keep the key, or reports that waiting cannot help.
func (p *Probation) Judge(node uint64, confirms bool, now, delay time.Duration) (left time.Duration, possible bool) {
	if p.spoiled&node != 0 {
		return 0, false
	}
	if !confirms || p.begun&node == 0 {
		p.begun |= node
		p.until = max(p.until, now+Stretched(delay))
	}
	return max(p.until-now, 0), true
}

// Stretched returns a time on a client's clock that is at least d on a server's.
func Stretched(d time.Duration) time.Duration { return d + d/100 + time.Millisecond }
