package redis

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/store"
)

// shortGrant is the longest lease that a release gives to the next waiter.
const shortGrant = 3 * time.Second

// Break implements store.Store.
func (s *Store) Break(key, holder string, done func(store.Result)) {
	s.onHolder(op{verb: verbForce, flags: recorded, owner: outsider(key, holder)}, done)
}

// Revoke implements store.Store.
func (s *Store) Revoke(key string, holder store.Holder, reason string, done func(store.Result)) {
	s.onHolder(op{verb: verbRevoke, owner: outsider(key, holder.Owner), number: max(holder.Age.Milliseconds(), 0), text: reason}, done)
}

// onHolder sends a call that its owner's client is to be told of.
func (s *Store) onHolder(o op, done func(store.Result)) {
	s.newCall(o, batch.Ask, func(r reply) {
		if r.MayHaveApplied() {
			s.alert(o.owner.Key, o.owner.Name, func() { done(r.Result) })
		} else {
			done(r.Result)
		}
	}).send(0)
}

// Inspect implements store.Store.
func (s *Store) Inspect(key string, done func(store.InspectResult)) { s.Read(key, Usual, done) }

// A Detail says how much of a lock's state is read.
type Detail uint8

// The details.
const (
	Usual     Detail = iota // all but the value of a result
	WithValue               // all
	Summary                 // as Usual, but no holders and no waiters, so that its cost does not grow with them
)

// Read is Inspect in the given detail. A lock with many holders or waiters is read a page
// at a time, so that no script takes long.
func (s *Store) Read(key string, detail Detail, done func(store.InspectResult)) {
	first := op{verb: verbInspect, owner: outsider(key, ""), flags: once}
	switch detail {
	case WithValue:
		first.number = 1
	case Summary:
		first.text = "end end"
	}
	var whole store.Status
	seen := make(map[string]bool)
	var read func(op)
	read = func(o op) {
		s.newCall(o, batch.Ask, func(r reply) {
			page, next := r.status()
			if o == first {
				whole = page
				whole.Holders, whole.Waiters, whole.Grace = nil, 0, s.graceIn(r)
			}
			whole.Waiters += page.Waiters
			for _, h := range page.Holders {
				if page.State == whole.State && !seen[h.Owner] {
					seen[h.Owner], whole.Holders = true, append(whole.Holders, h)
				}
			}
			switch {
			case r.Outcome != store.Done:
				done(store.InspectResult{Result: r.Result})
			case next == "":
				done(store.InspectResult{Result: r.Result, Status: whole})
			default:
				read(op{verb: verbInspect, owner: o.owner, text: next})
			}
		}).send(0)
	}
	read(first)
}

// graceIn returns what was left of the server's grace period when it was inspected.
func (s *Store) graceIn(r reply) time.Duration {
	marker, err := guard.Parse(r.marker)
	if err != nil {
		return 0 // There is no marker, or the user may not read it.
	}
	return s.router.Guard.StandingOf(&marker, r.words.number(7)).Grace
}

// status returns one page of a lock's state, and the cursor of the next if there is one.
func (r reply) status() (s store.Status, next string) {
	a := r.words
	s = store.Status{State: a.text(1), Left: a.duration(2), Limit: int(a.number(3)), Waiters: int(a.number(4)), SeenKey: a.text(5)}
	s.ServerTime, s.Used, s.Runs = a.number(7), int(a.number(9)), r.runs()
	places, _ := a.at(8).([]any)
	for i, queue := 0, array(places); i < len(queue); i += 3 {
		s.Queue = append(s.Queue, parseWaiter(queue.text(i), queue.text(i+1), max(queue.duration(i+2), 0)))
	}
	for i := 12; i < len(a); i += 4 {
		h := store.Holder{Owner: a.text(i), Count: int(a.number(i + 1)), Left: a.duration(i + 2)}
		s.Holders = append(s.Holders, described(h, a.text(i+3), a.number(7)))
	}
	return s, a.text(6)
}

// described completes h from its record, or else from its name and its lease. now is
// the server's time in milliseconds.
func described(h store.Holder, record string, now int64) store.Holder {
	ago := func(text string) time.Duration {
		then, _ := strconv.ParseInt(text, 10, 64) // The script has checked the form.
		return time.Duration(max(now-then, 0)) * time.Millisecond
	}
	info := ParseOwner(h.Owner)
	switch words := strings.SplitN(record, " ", 3); {
	case len(words) == 3:
		since, renewed, stamped := strings.Cut(words[0], ",")
		h.Label, _ = url.QueryUnescape(words[1])
		h.Reason, h.Revoked = strings.CutPrefix(words[2], "!")
		h.Age = ago(since)
		if stamped {
			h.Silence = ago(renewed)
		} else if h.Left > info.Renewal {
			h.Silence = h.Age // It has not been renewed, and has a record because it is revoked.
		} else {
			h.Silence = min(info.Renewal-h.Left, h.Age)
		}
	case !info.Current || info.Kept:
		h.Age = -1
	case info.Renewal > 0 && info.Lease > shortGrant && h.Left <= shortGrant:
		// It has just been passed the lock, or else it would have been renewed by now.
	default:
		h.Age = max(info.Lease-h.Left, 0) // Nothing has changed its first lease.
		h.Silence = h.Age
	}
	h.Label = cmp.Or(info.Label, h.Label)
	return h
}
