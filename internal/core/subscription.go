package core

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// linger keeps a subscription after a wait that ended well, since a lock that was
// contended is likely to be waited for again.
const linger = 200 * time.Millisecond

func (a *acquisition) listening() bool { return a.subscription != nil && a.subscription.up }

// findSubscription returns the one for a mode's channels, or nil. An empty seenKey matches any.
func (s step) findSubscription(mode store.Mode, seenKey string) *Subscription {
	for sub := range s.subscriptions.all() {
		if sub.Topic.Mode.ReadWrite() == mode.ReadWrite() && (seenKey == "" || seenKey == sub.Topic.SeenKey) {
			return sub
		}
	}
	return nil
}

// listen makes a a member of the subscription to the channels of seenKey, which is the
// lock's key or its gate's, unless a hook has changed it. grantsFor is the owner whose grant messages a
// wants, or empty.
func (s step) listen(a *acquisition, mode store.Mode, seenKey, grantsFor string) {
	s.stopListening(a)
	sub := s.findSubscription(mode, seenKey)
	if sub == nil {
		sub = &Subscription{
			Topic:   store.Topic{Key: a.want.Key, SeenKey: seenKey, Mode: mode, Owner: grantsFor},
			byOwner: make(map[string]*acquisition),
		}
		s.subscriptions.push(&sub.link, sub)
		s.out.Subscribe = append(s.out.Subscribe, sub)
	}
	s.alarms.Clear(&sub.alarm)
	sub.members.push(&a.member, a)
	a.subscription = sub
	if grantsFor != "" {
		sub.byOwner[grantsFor] = a
	}
}

// listenIfFree joins a subscription that is there already, so that the first ask can say so.
func (s step) listenIfFree(a *acquisition, grantsFor string) {
	if sub := s.findSubscription(a.want.Mode, ""); sub != nil && a.subscription == nil {
		s.listen(a, a.want.Mode, sub.Topic.SeenKey, grantsFor)
	}
}

// listenAfterRefusal makes sure that a listens where a refusal says.
func (s step) listenAfterRefusal(a *acquisition, r store.Refusal, grantsFor string) {
	mode := a.want.Mode
	if r.AtGate {
		mode = store.Mutex
	}
	if a.subscription == nil || a.subscription.Topic.SeenKey != r.SeenKey && grantsFor != "" {
		s.keepListening(a)
		s.listen(a, mode, r.SeenKey, grantsFor)
		a.notices.freed = a.notices.freed || a.listening() // A message may have passed just before.
	}
}

// keepListening has a's subscription linger when its members have left.
func (s step) keepListening(a *acquisition) {
	if a.subscription != nil && a.refusedBy != nobody {
		a.subscription.lingerUntil = s.now.Add(linger)
	}
}

// stopListening must be called before a gives up the owner that it listens for.
func (s step) stopListening(a *acquisition) {
	sub := a.subscription
	if sub == nil {
		return
	}
	a.subscription = nil
	if a.owner != nil {
		delete(sub.byOwner, a.owner.Name)
	}
	sub.members.remove(&a.member)
	switch {
	case !sub.members.empty():
	case s.now < sub.lingerUntil && !s.draining:
		s.alarms.Set(&sub.alarm, sub, int64(sub.lingerUntil))
	default:
		s.unsubscribe(sub)
	}
}

func (s step) unsubscribe(sub *Subscription) {
	s.alarms.Clear(&sub.alarm)
	s.subscriptions.remove(&sub.link)
	if i := slices.Index(s.out.Subscribe, sub); i >= 0 {
		s.out.Subscribe = slices.Delete(s.out.Subscribe, i, i+1) // Its only waiter was refused and gave up in this step.
	} else {
		s.out.Unsubscribe = append(s.out.Unsubscribe, sub)
	}
}
