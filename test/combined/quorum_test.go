package combined

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestReleasedTicketLeavesNothingOnANodeThatHearsOfTheTransferLate(t *testing.T) {
	t.Parallel()
	a, b, slow := testbed.Start(t), testbed.Start(t), testbed.Start(t)
	senderLink, recipientLink := slow.Proxy(), slow.Proxy()
	sender := locktest.NewQuorum(t, []redis.UniversalClient{a.Client(), b.Client(), senderLink.Client()})
	recipient := locktest.NewQuorum(t, []redis.UniversalClient{a.Client(), b.Client(), recipientLink.Client()})
	h := locktest.Lock(t, t.Context(), sender.Mutex("x"))
	locktest.OnEveryNode(t, []*testbed.Server{a, b, slow}, "x")

	swap := senderLink.HoldRequest(testbed.And(testbed.Scripts, testbed.HasArg("renew")))
	release := recipientLink.HoldReply(testbed.And(testbed.Scripts, testbed.HasArg("release")))
	locktest.Must(t, recipient.ReleaseTicket(t.Context(), transfer(t, h)))
	locktest.Receive(t, release.Caught())
	release.Release()
	locktest.Must(t, recipient.Close()) // Otherwise a second release could follow the swap.
	locktest.Receive(t, swap.Caught())
	swap.Release()
	locktest.Receive(t, swap.Answered())
	locktest.Empty(t, slow)
}
