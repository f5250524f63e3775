package transport

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// An acknowledgement is the replicas' answer to a whole flight.
type acknowledgement struct {
	required bool
	short    error // too few acknowledged
	failed   error // WAIT itself got no answer
	again    bool  // what is required has changed since the flight left
}

// required is how many replicas must acknowledge a write.
func (s *server) required() int {
	switch {
	case s.sender.cfg.Replicas != AutoReplicas:
		return s.sender.cfg.Replicas
	case s.facts.hasReplicas():
		return 1
	}
	return 0
}

// judge reads the answer to WAIT, which is nil if none was sent.
func (s *server) judge(ctx context.Context, wait *redis.IntCmd) acknowledgement {
	if wait == nil {
		return acknowledgement{again: s.required() > 0}
	}
	auto := s.sender.cfg.Replicas == AutoReplicas
	need := max(s.sender.cfg.Replicas, 1)
	got, err := wait.Result()
	switch {
	case err == nil && got >= int64(need):
		return acknowledgement{required: true}
	case Refused(err) && auto:
		s.sender.Warn("the server refuses WAIT; a failover can lose a lock", err)
		return acknowledgement{}
	case Refused(err):
		return acknowledgement{required: true, short: err}
	case err != nil:
		return acknowledgement{failed: err}
	}
	if auto {
		// This may be a replica that has just been promoted and has none itself.
		look, pipe := newProbe(ctx), s.rdb.Pipeline()
		look.addTo(ctx, pipe)
		_, _ = pipe.Exec(ctx)
		if s.learn(look) && s.required() == 0 {
			return acknowledgement{again: true}
		}
	}
	return acknowledgement{
		required: true,
		short:    fmt.Errorf("%d of %d replicas acknowledged within %v", got, need, s.sender.cfg.ReplicaTimeout),
	}
}

// deliver finishes calls with their replies, and returns those to send again.
func (a acknowledgement) deliver(calls []*Call, replies []any) (again []*Call) {
	for i, c := range calls {
		switch {
		case !c.Ack:
			c.finish(Result{Value: replies[i]})
		case a.again:
			again = append(again, c)
		case a.failed != nil:
			c.finish(Result{Err: a.failed})
		default:
			c.finish(Result{Value: replies[i], Acking: a.required, Unacked: a.short})
		}
	}
	return again
}
