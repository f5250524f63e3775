package client

import (
	"context"

	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
	"github.com/redlatch/redlatch/internal/watch"
)

// Campaign takes a fenced mutex as a leader that shows value.
func Campaign(ctx context.Context, r *Request, p Patience, value string) Result {
	return run(ctx, r, p, func(k *single) Result {
		for {
			result := k.campaign(value)
			if k.oneAttempt || !fault.Outage(result.Err) || k.limit != 0 && k.Client.Engine.Now() >= k.limit {
				return result
			}
		}
	})
}

// campaign takes the lock and then its own place, under an owner that shows the
// token and the value. So those come and go with the lock, and need no key.
func (k *single) campaign(value string) Result {
	result := k.acquire()
	if result.Err != nil {
		return result
	}
	ticket, err := result.Hold.Transfer(context.Background(), true)
	if err != nil {
		k.discard(result.Hold)
		result = Result{Err: err}
	} else {
		result = k.resume(ticket, &value)
	}
	if fault.Is(result.Err, fault.ErrLost) || fault.Is(result.Err, fault.ErrNotHeld) {
		result.Err = fault.TooLate(k.name)
	}
	return result
}

// LeaderIn returns what the name of an election's leader shows, which is zero if there is none.
func LeaderIn(s store.Status) (store.Holder, store.Traits) {
	for _, h := range s.Holders {
		if info := redisstore.ParseOwner(h.Owner); info.Token > 0 {
			return h, info.Traits
		}
	}
	return store.Holder{}, store.Traits{}
}

// Follow calls yield with the state of an election now, and after each change of leader or value, until it returns false.
func (c *Client) Follow(ctx context.Context, key string, yield func(store.Status) bool) error {
	last := store.Traits{Token: -1}
	var failed error
	ended := c.watch(ctx, c.Name(key), func() watch.Observation {
		status, err := c.Inspect(ctx, key)
		if fault.Outage(err) || err != nil && ctx.Err() != nil {
			return watch.Observation{Trouble: err}
		}
		_, leader := LeaderIn(status)
		s := watch.Observation{Topic: store.Topic{Key: key, SeenKey: status.SeenKey, Mode: store.Mutex}}
		s.Changed = leader.Token != last.Token || leader.Value != last.Value
		last, failed = leader, err
		s.Done = err != nil || s.Changed && !yield(status)
		return s
	})
	if ended != nil {
		return ended
	}
	return failed
}
