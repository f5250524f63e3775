package recipes

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// rewrite returns a ticket with some of its fields changed, or deleted if given as nil.
func rewrite(t *testing.T, ticket string, changes map[string]any) string {
	t.Helper()
	prefix, encoded, _ := strings.Cut(ticket, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	locktest.Must(t, err)
	var stored map[string]json.RawMessage
	locktest.Must(t, json.Unmarshal(text, &stored))
	fields := make(map[string]any)
	for name, value := range stored {
		fields[name] = value
	}
	for name, value := range changes {
		if fields[name] = value; value == nil {
			delete(fields, name)
		}
	}
	text, err = json.Marshal(fields)
	locktest.Must(t, err)
	return prefix + "." + base64.RawURLEncoding.EncodeToString(text)
}

// inFormat1 takes from a ticket the fields that the first release did not write.
func inFormat1(t *testing.T, ticket string) string {
	return rewrite(t, ticket, map[string]any{"sum": nil, "was": nil})
}

func TestLateCopyOfAnAskDoesNotReviveASpentTicket(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	p := s.Proxy()
	a, b := locktest.New(t, p.Client()), locktest.New(t, s.Client())
	locktest.Must(t, locktest.Lock(t, ctx, a.Mutex("warm")).Unlock())

	firstCopy := p.HoldRequest(testbed.HasArg("acquire"))
	attempt := locktest.Go(ctx, a.Mutex("m", redlatch.Fenced()))
	locktest.Receive(t, firstCopy.Caught())
	p.Cut()
	ticket := transfer(t, locktest.Granted(t, attempt))
	locktest.Must(t, resume(t, b, ticket).Unlock())
	locktest.Must(t, locktest.Lock(t, ctx, b.Mutex("m", redlatch.Fenced())).Unlock())
	firstCopy.Release()
	locktest.Receive(t, firstCopy.Answered())

	_, err := b.Resume(ctx, ticket)
	locktest.Is(t, err, redlatch.ErrNotHeld)
}

func TestHoldGoesOnWhenItsTransferRanUnanswered(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	p := s.Proxy()
	a, b := locktest.New(t, p.Client()), locktest.New(t, s.Client())
	h := locktest.Lock(t, ctx, a.Mutex("m"))
	before := s.Admin().HKeys(ctx, "m").Val()[0]

	dropped := p.DropReply(testbed.HasArg("renew")).Times(100)
	_, err := h.Transfer(ctx)
	locktest.Is(t, err, redlatch.ErrUnavailable)
	dropped.Undo()
	equal(t, "the owner has changed", s.Admin().HKeys(ctx, "m").Val()[0] != before, true)

	locktest.Must(t, h.Extend(ctx, time.Hour))
	locktest.Busy(t, b.Mutex("m"))
	locktest.Must(t, h.Unlock())
	locktest.Empty(t, s)
}

func TestDamagedTicketIsRefusedAndTheSoundOneStillWorks(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	c := locktest.New(t, s.Client())
	permit := transfer(t, locktest.Lock(t, ctx, c.Semaphore("s", 3)))
	fenced := transfer(t, locktest.Lock(t, ctx, c.Mutex("m", redlatch.Fenced())))
	for _, damaged := range []string{
		rewrite(t, permit, map[string]any{"permits": 3}),
		rewrite(t, permit, map[string]any{"limit": 9}),
		rewrite(t, permit, map[string]any{"mode": "mutex"}),
		rewrite(t, fenced, map[string]any{"token": 1 << 52}),
		rewrite(t, fenced, map[string]any{"keep_ms": 3_600_000}),
		rewrite(t, fenced, map[string]any{"sum": nil}),
		// Without a checksum, Redis has the last word.
		rewrite(t, inFormat1(t, permit), map[string]any{"permits": 3}),
		rewrite(t, inFormat1(t, permit), map[string]any{"limit": 9}),
	} {
		_, err := c.Resume(ctx, damaged)
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	h := resume(t, c, inFormat1(t, permit))
	locktest.Must(t, h.Extend(ctx, time.Minute))
	locktest.Must(t, h.Unlock())
	locktest.Must(t, resume(t, c, " "+fenced+"\r\n").Unlock())
	equal(t, "the locks that are left", s.Admin().Exists(ctx, "s", "m").Val(), 0)
}
