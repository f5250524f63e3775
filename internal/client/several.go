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
	attempt attempt
	waiter  *core.Waiter // that of its latest attempt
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
	members   []*member
	first     *Client // the Machine has this one's clock
	machine   *multi.Machine
	inbox     *sched.Inbox[func()]
	now       core.Instant
	stoppedBy *member // the one whose context or client has ended the call, if one has
}

// takeSeveral returns the member that the Machine names, once it has been granted.
func takeSeveral(ctx context.Context, members []*member, p Patience, newMachine func(multi.Config) *multi.Machine) (*member, error) {
	c := members[0].Client
	c.calls.Add(1)
	defer c.calls.Add(-1)
	s := &several{members: members, first: c, now: c.Engine.Now(), inbox: sched.NewInbox[func()]()}
	config := multi.Config{OneAttempt: p.OneAttempt, Limit: p.limit(members[0].began), Lapsed: s.lapsed, Jitter: c.Engine.Config().Jitter}
	for _, m := range members {
		config.Members = append(config.Members, multi.Member{Exclusive: m.Mode.Exclusive(), Terms: m.Terms})
	}
	s.machine = newMachine(config)

	result := s.run(ctx)
	m, err := members[result.Member], result.Err
	switch {
	case result.Granted:
		return m, nil
	case err != nil && !fault.Is(err, fault.ErrBusy) && !fault.Outage(err):
	case s.stoppedBy != nil:
		err = cmp.Or(m.stopped(err), s.stoppedBy.stopped(nil))
	case err == nil:
		err = fault.Unavailable(m.name, m.Client.store.Silence(nil))
	}
	m.conclude(nil, err)
	return nil, err
}

func (s *several) run(ctx context.Context) multi.Result {
	over := make(chan struct{})
	defer close(over)
	s.watchMembers(over)
	for ended := ctx.Done(); ; {
		s.machine.Tick(s.now)
		for _, command := range s.machine.Commands() {
			s.carryOut(command)
		}
		if result, done := s.machine.Result(); done {
			return result
		}
		s.await(ended)
		for _, happened := range s.inbox.Take() {
			happened()
		}
		if ctx.Err() != nil {
			ended = nil
			s.stop(s.members[0])
		}
	}
}

// await returns when the inbox has news, ended is closed, or the Machine needs a Tick.
func (s *several) await(ended <-chan struct{}) {
	c := s.first
	if at := s.machine.NextWake(); at != core.Never {
		defer c.Sched.After(at.Sub(c.Engine.Now()), s.inbox.Bell.Ring).Stop()
	}
	c.Sched.Wait(s.inbox.Bell, ended, nil)
	s.now = c.Engine.Now()
}

func (s *several) stop(by *member) {
	if s.stoppedBy == nil {
		s.stoppedBy = by
		s.machine.Cancel(s.now)
	}
}

// watchMembers follows their WaitContexts, and their clients if one of those can be closed while the call waits on another.
func (s *several) watchMembers(over <-chan struct{}) {
	var ends []<-chan struct{}
	bound := make(map[<-chan struct{}][]*member)
	bind := func(end <-chan struct{}, m *member) {
		if bound[end] == nil {
			ends = append(ends, end)
		}
		bound[end] = append(bound[end], m)
	}
	spread := slices.ContainsFunc(s.members, func(m *member) bool { return m.Client != s.first })
	for _, m := range s.members {
		if m.waitDone() != nil {
			bind(m.waitDone(), m)
		}
		if spread && !m.alternative {
			bind(m.Client.Life.Done(), m)
		}
	}
	for _, end := range ends {
		s.first.Sched.Go(func() {
			s.first.Sched.Wait(over, end, nil)
			s.inbox.Post(func() { s.onEnd(bound[end]) }) // Nobody looks once the call is over.
		})
	}
}

// onEnd follows the end of what some members share. A WaitContext that is not everybody's ends only their own waits.
func (s *several) onEnd(members []*member) {
	if m := members[0]; len(members) == len(s.members) || m.Client.Life.Err() != nil && !m.alternative {
		s.stop(m)
		return
	}
	for _, m := range members {
		if m.waiter != nil {
			m.Client.Engine.Step(m.Key, core.Cancel{Waiter: m.waiter})
		}
	}
}

func (s *several) lapsed(i int) error {
	if m := s.members[i]; !m.attempt.hold.Held() {
		return fault.TooLate(m.name)
	}
	return nil
}
