package transport

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// maxRounds is more than the reasons there are to send a flight again.
const maxRounds = 6

// A server is the lane to one primary, and what is known about that primary.
type server struct {
	lane
	sender *Sender
	rdb    redis.UniversalClient
	facts  facts
}

func newServer(sender *Sender, rdb redis.UniversalClient) *server {
	s := &server{sender: sender, rdb: rdb}
	s.fly = s.carry
	return s
}

// A trip is one flight's way to the server, over one round trip or more.
type trip struct {
	*server
	style
	mergeErr error // what the server said to a merged command
}

func (s *server) carry(ctx context.Context, calls []*Call) {
	t := trip{server: s, style: style{cluster: s.sender.Clustered(), merge: s.facts.canMerge()}}
	for range maxRounds {
		if calls = wanted(calls); len(calls) == 0 {
			return
		}
		calls = t.round(ctx, calls)
	}
	for _, c := range calls {
		c.finish(Result{Err: errors.New("the server keeps changing")})
	}
}

// wanted ends the calls that nobody needs any more and returns the rest.
func wanted(calls []*Call) []*Call {
	rest := make([]*Call, 0, len(calls))
	for _, c := range calls {
		if c.finished.Load() || c.Handler.Withdrawn() {
			c.finish(Result{Err: errWithdrawn})
		} else {
			rest = append(rest, c)
		}
	}
	return rest
}

// round makes one round trip and returns the calls that must be sent again.
func (t *trip) round(ctx context.Context, calls []*Call) (again []*Call) {
	commands := t.commands(ctx, calls)
	ack := t.exchange(ctx, commands, needAck(calls))
	for _, cmd := range commands {
		cmd.countCopies()
	}
	allRan := true
	for _, cmd := range commands {
		replies, err := cmd.Slice()
		if err == nil && len(replies) != len(cmd.calls) {
			err = fmt.Errorf("got %d replies to %d calls", len(replies), len(cmd.calls))
		}
		allRan = allRan && err == nil
		switch {
		case err == nil:
			again = append(again, ack.deliver(cmd.calls, replies)...)
		case redis.HasErrorPrefix(err, "NOSCRIPT"):
			t.source = true
			again = append(again, cmd.calls...)
		case len(cmd.calls) > 1 && fromServer(err) && !passing(err):
			t.merge, t.mergeErr = false, err
			again = append(again, cmd.calls...)
		default:
			t.mergeErr = nil // it was about one of the calls
			for _, c := range cmd.calls {
				t.sender.fail(c, err)
			}
		}
	}
	if t.mergeErr != nil && allRan {
		t.facts.stopMerging()
		t.sender.Warn("the server refuses one script over several locks; sending a script for each", t.mergeErr)
	}
	return again
}

// exchange sends the commands on one connection, after INFO if the facts are
// stale and before WAIT if replicas are to acknowledge.
func (s *server) exchange(ctx context.Context, commands []*command, wantAck bool) acknowledgement {
	var look *probe
	if s.facts.stale() {
		look = newProbe(ctx)
	}
	var wait *redis.IntCmd
	if n := s.required(); wantAck && n > 0 {
		wait = redis.NewIntCmd(ctx, "wait", n, s.sender.cfg.ReplicaTimeout.Milliseconds())
	}

	if look == nil && wait == nil && len(commands) == 1 {
		_ = s.rdb.Process(ctx, commands[0].Cmd) // each command keeps its own error
	} else {
		pipe := s.rdb.Pipeline()
		look.addTo(ctx, pipe)
		for _, cmd := range commands {
			_ = pipe.Process(ctx, cmd.Cmd)
		}
		if wait != nil {
			_ = pipe.Process(ctx, wait)
		}
		_, _ = pipe.Exec(ctx)
	}

	if err := commands[0].Err(); err != nil && !fromServer(err) {
		s.facts.doubt() // the next connection may reach another server
	} else if look != nil && !s.learn(look) {
		return acknowledgement{again: true}
	}
	return s.judge(ctx, wait)
}
