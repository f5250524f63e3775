package sim

import (
	"slices"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/redis"
)

// A client is the library as it ships, in a process of its own.
type client struct {
	*process
	name    string
	uuid    string
	library *library.Client
	store   store.Store
	owners  *redis.Owners
	links   []*link
	// requests are those that the engine has made and that have no answer yet.
	requests []*storeRequest
	checker  *checker
	pollOnly bool
	guarded  bool
	detects  bool // it has WithDeadlockDetection
	closed   bool // by Close, and not by Shutdown
	// withheldAt is when an ask of its was last made to wait after a loss of data.
	withheldAt time.Duration
	// troubles are the times in which its calls were not answered promptly.
	troubles []interval
}

// A spy shows the checker, and the search, what a client asks of its store.
type spy struct {
	store.Store
	client *client
}

type storeRequest struct {
	request any
	sentAt  time.Duration
}

// track keeps request among the client's until it is answered.
func track[R any](c *client, request any, done func(R)) func(R) {
	tracked := &storeRequest{request, c.loop.now}
	c.requests = append(c.requests, tracked)
	return func(result R) {
		c.requests = slices.DeleteFunc(c.requests, func(other *storeRequest) bool { return other == tracked })
		done(result)
	}
}

func (s spy) Acquire(r store.Acquire, done func(store.AcquireResult)) {
	s.client.checker.asked(r)
	sentAt := s.client.loop.now
	s.Store.Acquire(r, track(s.client, r, func(result store.AcquireResult) {
		s.client.checker.answered(s.client, r, sentAt, result)
		done(result)
	}))
}

func (s spy) Heartbeat(r store.Heartbeat, done func(store.HeartbeatResult)) {
	s.client.checker.see("heartbeat", 1)
	s.Store.Heartbeat(r, track(s.client, r, done))
}

func (s spy) Renew(r store.Renew, done func(store.RenewResult)) {
	s.client.checker.renewed(r)
	s.Store.Renew(r, track(s.client, r, func(result store.RenewResult) {
		s.client.checker.confirmed(r.Owner.Name, result.Result)
		done(result)
	}))
}

func (s spy) Release(r store.Release, done func(store.ReleaseResult)) {
	s.client.checker.owner(r.Owner.Name).released = true
	s.Store.Release(r, track(s.client, r, done))
}

func (s spy) Subscribe(t store.Topic, notify func(store.Notice)) (stop func()) {
	return s.Store.Subscribe(t, func(n store.Notice) {
		if n.Token != 0 {
			s.client.checker.see("token by message", 1)
		}
		notify(n)
	})
}
