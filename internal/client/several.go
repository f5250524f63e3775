package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/multi"
	"github.com/redlatch/redlatch/internal/sched"
)

// AcquireAll takes every lock or none, and returns the group of their holds.
func AcquireAll(ctx context.Context, requests []*Request, p Patience) (*hold.Hold, error) {
	given := membersOf(ctx, requests)
	byKey := slices.SortedStableFunc(slices.Values(given), func(a, b *member) int { return cmp.Compare(a.Key, b.Key) })
	if _, err := takeSeveral(ctx, byKey, p, multi.All); err != nil {
		return nil, err
	}
	holds := make([]*hold.Hold, len(given))
	for i, m := range given {
		holds[i] = m.start()
	}
	return hold.NewGroup(ctx, holds), nil
}

// AcquireAny takes one of the locks.
func AcquireAny(ctx context.Context, requests []*Request, p Patience) (*hold.Hold, error) {
	var candidates []*Request
	for _, r := range requests {
		parent, err := hold.Parent(ctx, r.ID(), r.Want, r.NoReentry)
		if parent != nil {
			candidates = []*Request{r}
			break
		}
		if !fault.Is(err, fault.ErrDeadlock) { // One that the caller cannot have twice leaves the others.
			candidates = append(candidates, r)
		}
	}
	if len(candidates) < 2 {
		result := Acquire(ctx, append(candidates, requests[0])[0], p)
		return result.Hold, result.Err
	}
	members := membersOf(ctx, candidates)
	for _, m := range members {
		m.alternative = true
	}
	chosen, err := takeSeveral(ctx, members, p, multi.Any)
	if err != nil {
		return nil, err
	}
	return chosen.start(), nil
}

// A member is one lock of a call to All or Any.
type member struct {
	call
	alternative bool // another lock would do as well, so its wait is no part of a deadlock
	attempt     attempt
	waiter      *core.Waiter // that of its latest attempt
}

func membersOf(ctx context.Context, requests []*Request) []*member {
	members := make([]*member, len(requests))
	for i, r := range requests {
		members[i] = &member{call: newCall(ctx, r)}
	}
	return members
}

func (m *member) start() *hold.Hold {
	m.attempt.hold.Start()
	m.conclude(m.attempt.hold, nil)
	return m.attempt.hold
}

// several is a call that a multi.Machine decides. All of it runs on the caller's goroutine,
// to which the inbox brings what happens elsewhere.
type several struct {
	members []*member
	first   *Client // the Machine has this one's clock
	machine *multi.Machine
	inbox   *sched.Inbox[func()]
	now     core.Instant
}

// takeSeveral returns the member that the Machine names, once it has been granted.
func takeSeveral(ctx context.Context, members []*member, p Patience, newMachine func(multi.Config) *multi.Machine) (*member, error) {
	c := members[0].Client
	c.calls.Add(1)
	defer c.calls.Add(-1)
	s := &several{members: members, first: c, inbox: sched.NewInbox[func()]()}
	config := multi.Config{OneAttempt: p.OneAttempt, Limit: p.limit(members[0].began), Lapsed: s.lapsed, Jitter: c.Engine.Config().Jitter}
	for _, m := range members {
		config.Members = append(config.Members, multi.Member{Exclusive: m.Mode.Exclusive(), Terms: m.Terms})
	}
	s.machine = newMachine(config)

	result, stoppedBy := s.run(ctx)
	m, err := members[result.Member], result.Err
	if result.Granted {
		return m, nil
	}
	if err == nil {
		err = fault.Unavailable(m.name, m.Client.store.Silence(nil))
	}
	if stoppedBy != nil {
		err = cmp.Or(m.stopped(err), stoppedBy.stopped(err))
	}
	m.conclude(nil, err)
	return nil, err
}

// run returns the Machine's result, and the member whose context or client has ended the call, if one has.
func (s *several) run(ctx context.Context) (result multi.Result, stoppedBy *member) {
	over := make(chan struct{})
	defer close(over)
	stoppable := s.stoppable(over)
	var timer sched.Timer
	for ended := ctx.Done(); ; {
		s.now = s.first.Engine.Now()
		for _, happened := range s.inbox.Take() {
			happened()
		}
		if i := slices.IndexFunc(stoppable, func(m *member) bool { return m.stopped(nil) != nil }); i >= 0 && stoppedBy == nil {
			stoppedBy, ended = stoppable[i], nil
			s.machine.Cancel(s.now)
		}
		s.machine.Tick(s.now)
		for _, command := range s.machine.Commands() {
			s.carryOut(command)
		}
		if timer != nil {
			timer.Stop()
		}
		if result, done := s.machine.Result(); done {
			return result, stoppedBy
		}
		if at := s.machine.NextWake(); at != core.Never {
			timer = s.first.Sched.After(at.Sub(s.first.Engine.Now()), s.inbox.Bell.Ring)
		}
		s.first.Sched.Wait(s.inbox.Bell, ended, nil)
	}
}

// stoppable returns one member for each client and WaitContext, and has the end of that context ring the bell.
func (s *several) stoppable(over <-chan struct{}) (members []*member) {
	type reason struct {
		client *Client
		done   <-chan struct{}
	}
	seen := make(map[reason]bool)
	for _, m := range s.members {
		r := reason{m.Client, m.waitDone()}
		if seen[r] {
			continue
		}
		seen[r], members = true, append(members, m)
		if r.done != nil {
			s.first.Sched.Go(func() {
				s.first.Sched.Wait(over, r.done, nil)
				s.inbox.Bell.Ring()
			})
		}
	}
	return members
}

func (s *several) lapsed(i int) error {
	if m := s.members[i]; !m.attempt.hold.Held() {
		return fault.TooLate(m.name)
	}
	return nil
}
