package recipes

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// onBoth runs a test with a maker of Clients on one server, and on a quorum.
func onBoth(t *testing.T, test func(t *testing.T, client func(...redlatch.ClientOption) *redlatch.Client)) {
	t.Parallel()
	t.Run("server", func(t *testing.T) {
		t.Parallel()
		s := testbed.Start(t)
		test(t, func(opts ...redlatch.ClientOption) *redlatch.Client { return locktest.New(t, s.Client(), opts...) })
	})
	t.Run("quorum", func(t *testing.T) {
		t.Parallel()
		a, b, c := testbed.Start(t), testbed.Start(t), testbed.Start(t)
		test(t, func(opts ...redlatch.ClientOption) *redlatch.Client {
			return locktest.NewQuorum(t, []redis.UniversalClient{a.Client(), b.Client(), c.Client()}, opts...)
		})
	})
}

func campaign(t *testing.T, c *redlatch.Client, value string) <-chan *redlatch.Term {
	won := make(chan *redlatch.Term, 1)
	go func() {
		if term, err := c.Election("e").Campaign(t.Context(), value); err == nil {
			won <- term
		}
	}()
	return won
}

func TestElectionHasOneLeaderAtATimeWithRisingTokens(t *testing.T) {
	onBoth(t, func(t *testing.T, client func(...redlatch.ClientOption) *redlatch.Client) {
		e := client().Election("e")
		leaders := make(chan redlatch.Leader, 16)
		go func() {
			for leader, err := range e.Follow(t.Context()) {
				if err == nil {
					leaders <- leader
				}
			}
		}()
		nextElected := func() redlatch.Leader {
			for {
				if leader := locktest.Receive(t, leaders); leader.Elected {
					return leader
				}
			}
		}
		equal(t, "elected at first", locktest.Receive(t, leaders).Elected, false)

		const odd = "a | b\n\x00\xff:kept"
		first := locktest.Receive(t, campaign(t, client(), odd))
		waiting := campaign(t, client(), "second")
		seen := nextElected()
		equal(t, "value", seen.Value, odd)
		equal(t, "token", seen.Token, first.Token())
		equal(t, "leaders at once", len(waiting), 0)

		locktest.Must(t, first.Resign())
		locktest.Is(t, first.Context().Err(), context.Canceled)
		locktest.Is(t, first.Resign(), redlatch.ErrNotHeld)
		second := locktest.Receive(t, waiting)
		equal(t, "token rose", second.Token() > first.Token(), true)
		equal(t, "value", nextElected().Value, "second")

		locktest.Must(t, second.Resign())
		equal(t, "elected at last", locktest.Receive(t, leaders).Elected, false)
	})
}

func TestLeaderIsRenewedAndHearsOfItsLoss(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	first := locktest.Receive(t, campaign(t, locktest.New(t, p.Client(), redlatch.WithWatchdogLease(3*time.Second)), "a"))
	waiting := campaign(t, locktest.New(t, s.Client()), "b")
	testbed.Eventually(t, locktest.Promptly, "more than a lease", func() bool { return p.Count(testbed.HasArg("renew")) >= 4 })
	locktest.Must(t, first.Err())

	p.Blackhole()
	locktest.Receive(t, waiting)
	locktest.Is(t, context.Cause(first.Context()), redlatch.ErrLost)
	locktest.Receive(t, first.Done())
}

func TestRunCampaignsAgainOnlyAfterTheWorkHasReturned(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	c := locktest.New(t, s.Client())
	terms, finish, result := make(chan *redlatch.Term), make(chan error), make(chan error, 1)
	go func() {
		result <- c.Election("e").Run(ctx, "v", func(_ context.Context, term *redlatch.Term) error {
			terms <- term
			return <-finish
		})
	}()

	first := locktest.Receive(t, terms)
	s.Admin().Del(ctx, "e")
	hold, _ := redlatch.HoldFrom(first.Context())
	locktest.Is(t, hold.Extend(ctx, time.Second), redlatch.ErrLost)
	select {
	case <-terms:
		t.Fatal("a second term began while the first one's work was running")
	case <-time.After(300 * time.Millisecond):
	}
	finish <- context.Canceled

	equal(t, "token rose", locktest.Receive(t, terms).Token() > first.Token(), true)
	failed := errors.New("the work failed")
	finish <- failed
	locktest.Is(t, locktest.Receive(t, result), failed)
	equal(t, "keys", s.Admin().Exists(ctx, "e").Val(), 0)
}

func TestCampaignThatIsCancelledHalfWayLeavesNoLeader(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	gate := p.HoldReply(testbed.HasArg("resume"))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-gate.Caught()
		cancel()
	}()
	_, err := locktest.New(t, p.Client()).Election("e").Campaign(ctx, "v")
	locktest.Is(t, err, context.Canceled)
	locktest.Receive(t, campaign(t, locktest.New(t, s.Client()), "next"))
}

func TestResignedLeaderIsNotShownWhileMinHoldKeepsTheLock(t *testing.T) {
	t.Parallel()
	c := locktest.New(t, testbed.Start(t).Client())
	e := c.Election("e", redlatch.MinHold(time.Hour))
	term, err := e.Campaign(t.Context(), "v")
	locktest.Must(t, err)
	locktest.Must(t, term.Resign())
	leader, err := e.Leader(t.Context())
	locktest.Must(t, err)
	equal(t, "leader", leader, redlatch.Leader{})
	locktest.Busy(t, c.Mutex("e"))
}

func TestElectionRefusesBadInput(t *testing.T) {
	t.Parallel()
	c := locktest.New(t, testbed.Start(t).Client())
	_, err := c.Election("e").Campaign(t.Context(), strings.Repeat("x", 4097))
	locktest.Is(t, err, redlatch.ErrInvalid)
	for _, err = range c.Election("").Follow(t.Context()) {
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	_, err = c.Election("e").Campaign(locktest.Receive(t, campaign(t, c, "v")).Context(), "again")
	locktest.Is(t, err, redlatch.ErrDeadlock)
}
