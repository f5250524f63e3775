package services

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/errs"
	"github.com/redlatch/redlatch/internal/locktest"
)

func TestErrorNamesTheVeryLockAndItsHolder(t *testing.T) {
	w := standalone(t)
	rival := w.lock(w.b.Mutex("y"), redlatch.Label("backup"))
	_, err := redlatch.All(w.a.Mutex("x"), w.a.Mutex("y")).TryLock(w.ctx)
	e := w.details(err, redlatch.ErrBusy)
	equal(t, "Name", e.Name, "y")
	equal(t, "the holder", [3]any{e.Holder.Owner, e.Holder.PID, e.Holder.Label}, [3]any{rival.Owner(), os.Getpid(), "backup"})
	locktest.Mentions(t, err, `redlatch: lock "y": held by `, `as "backup"`)

	ctx, cancel := context.WithCancel(w.ctx)
	waiter := locktest.Go(ctx, w.a.Mutex("y"))
	w.listening("*grant*")
	cancel()
	equal(t, "the holder of a cancelled wait", w.details(locktest.Receive(t, waiter).Err, context.Canceled).Holder.Owner, rival.Owner())
}

func TestEveryErrorIsAnError(t *testing.T) {
	w := standalone(t)
	h := w.lock(w.a.Mutex("x"))
	w.unlock(h)
	equal(t, "Name", w.details(h.Err(), redlatch.ErrNotHeld).Name, "x")
	equal(t, "the text", w.details(h.Unlock(), redlatch.ErrNotHeld).Error(), `redlatch: lock "x": already unlocked`)
	_ = w.details(h.Extend(w.ctx, time.Second), redlatch.ErrNotHeld)
	if e, ok := errs.As[*redlatch.Error](context.Cause(h.Context())); !ok || e.Name != "x" {
		t.Errorf("the context's cause gives %v", e)
	}
	_ = w.details((*redlatch.Hold)(nil).Unlock(), redlatch.ErrNotHeld)
	_, err := redlatch.New(nil)
	_ = w.details(err, redlatch.ErrInvalid)
	_, err = w.a.Resume(w.ctx, "nonsense")
	_ = w.details(err, redlatch.ErrInvalid)
	locktest.Must(t, w.a.Close())
	_ = w.details(w.a.Mutex("x").Do(w.ctx, nothing), redlatch.ErrClosed)
}

func TestCommittedAndThenLostIsToldFromAborted(t *testing.T) {
	w := standalone(t)
	m := w.a.Mutex("x")
	losing := func(result error) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := w.b.ForceUnlock(w.ctx, "x")
			locktest.Must(t, err)
			locktest.Receive(t, ctx.Done())
			return result
		}
	}
	equal(t, "Completed after success", w.details(m.Do(w.ctx, losing(nil)), redlatch.ErrLost).Completed, true)
	err := m.Do(w.ctx, losing(errWork))
	locktest.Is(t, err, errWork)
	equal(t, "Completed after failure", w.details(err, redlatch.ErrLost).Completed, false)

	err = m.Do(w.ctx, func(ctx context.Context) error { return m.Do(ctx, losing(nil)) })
	equal(t, "Completed when only nested work was", w.details(err, redlatch.ErrLost).Completed, false)
	equal(t, "the work's own error", m.Do(w.ctx, failing), errWork)
}

func TestTryDoTakesOnlyItsOwnLockForBusy(t *testing.T) {
	everywhere(t, func(w *world) {
		w.lock(w.b.Mutex("inner"))
		ran, err := redlatch.TryDo(w.ctx, w.a.Mutex("inner"), failing)
		equal(w, "the outcome on a busy lock", [2]any{ran, err}, [2]any{false, nil})

		ran, err = redlatch.TryDo(w.ctx, w.a.Mutex("outer"), func(ctx context.Context) error {
			return w.a.Mutex("inner").Do(ctx, nothing, redlatch.Wait(0))
		})
		equal(w, "ran", ran, true)
		equal(w, "the busy lock", w.details(err, redlatch.ErrBusy).Name, "inner")

		// An errgroup ends its context with the first error, which may be another lock's.
		ctx, cancel := context.WithCancelCause(w.ctx)
		cancel(err)
		_, err = redlatch.TryDo(ctx, w.a.Mutex("outer"), nothing)
		locktest.Is(w, err, context.Canceled)
		_, err = w.a.Election("outer").Campaign(ctx, "")
		locktest.Is(w, err, context.Canceled)
	})
}

func TestTokenOfFindsEachLocksOwn(t *testing.T) {
	w := standalone(t)
	x, y, rw := w.a.Mutex("x", redlatch.Fenced()), w.a.Mutex("y", redlatch.Fenced()), w.a.RWMutex("rw")
	outer := w.lock(x)
	write := locktest.Lock(t, outer.Context(), rw.Writer(), redlatch.Fenced())
	read := locktest.Lock(t, write.Context(), rw.Reader())
	both := locktest.Lock(t, read.Context(), redlatch.All(w.a.Mutex("plain"), y, y))
	equal(t, "the number of members", len(both.Members()), 2)
	equal(t, "the names", [2]string{both.Name(), both.Members()[1].Name()}, [2]string{"", "y"})

	for l, want := range map[redlatch.Locker]int64{
		x: outer.Token(), y: both.Members()[1].Token(), rw.Writer(): write.Token(), redlatch.Any(w.a.Mutex("free"), x): outer.Token(),
		rw.Reader(): 0, w.a.Mutex("plain"): 0, w.b.Mutex("x"): 0, redlatch.All(x, y): 0, nil: 0,
	} {
		token, ok := redlatch.TokenOf(both.Context(), l)
		equal(t, "TokenOf", [2]any{token, ok}, [2]any{want, want != 0})
	}
}

func TestWaitContextEndsTheWaitAndNotTheWork(t *testing.T) {
	everywhere(t, func(w *world) {
		patience, cancel := context.WithCancel(w.ctx)
		h := w.lock(w.a.Mutex("x"), redlatch.WaitContext(patience))
		alone := locktest.Go(w.ctx, w.b.Mutex("x"), redlatch.WaitContext(patience))
		inAll := locktest.Go(w.ctx, redlatch.All(w.b.Mutex("a"), w.b.Mutex("x")), redlatch.WaitContext(patience))
		pending(w, alone)
		cancel()
		locktest.Is(w, locktest.Receive(w, alone).Err, context.Canceled)
		locktest.Is(w, locktest.Receive(w, inAll).Err, context.Canceled)
		locktest.Must(w, h.Context().Err())

		patience, cancel = context.WithTimeout(w.ctx, 20*time.Millisecond)
		defer cancel()
		_, err := w.b.Mutex("x").Lock(w.ctx, redlatch.WaitContext(patience))
		locktest.Is(w, err, context.DeadlineExceeded)
	})
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	term, err := c.Election("leader").Campaign(w.ctx, "first")
	locktest.Must(t, err)
	read := w.lock(c.RWMutex("rw").Upgradeable())
	x, long := c.Mutex("x"), strings.Repeat("x", 5000)
	second := func(_ any, err error) error { return err }
	for phrase, err := range map[string]error{
		"256 bytes":             x.Do(w.ctx, nothing, redlatch.Label(long[:257])),
		"needs a context":       x.Do(w.ctx, nothing, redlatch.WaitContext(nil)), //nolint:staticcheck // That is the bad input.
		"needs a semaphore":     x.Do(w.ctx, nothing, redlatch.Resizable()),
		"TryDo needs":           second(redlatch.TryDo(w.ctx, (*redlatch.Mutex)(nil), nothing)),
		"1024 bytes":            second(c.Revoke(w.ctx, "leader", long[:1025])),
		"4096 bytes":            term.SetValue(w.ctx, long),
		"10ms to 10 years":      second(c.Once("x", 0).Do(w.ctx, nothing)),
		"not -1h":               second(c.OncePer("x", -time.Hour).Do(w.ctx, nothing)),
		"whole milliseconds":    second(c.OncePer("x", time.Second/3).Do(w.ctx, nothing)),
		"tried again":           second(c.Once("x", time.Hour, redlatch.MinHold(time.Hour)).Do(w.ctx, nothing)),
		"Value needs":           second(c.Once("x", time.Hour).Value(w.ctx, nil)),
		"1 to 1000 locks":       redlatch.Any().Do(w.ctx, nothing),
		"nil Locker":            redlatch.Any(x, nil).Do(w.ctx, nothing),
		"Locker from All":       redlatch.Any(redlatch.All(x, c.Mutex("y"))).Do(w.ctx, nothing),
		"Locker from Any":       redlatch.All(redlatch.Any(x)).Do(w.ctx, nothing),
		"cannot have a MinHold": c.RWMutex("rw").Writer().Do(read.Context(), nothing, redlatch.MinHold(time.Hour)),
	} {
		locktest.Mentions(t, w.details(err, redlatch.ErrInvalid), phrase)
	}
	for _, r := range p.Commands() {
		if len(r) > 3 && r[3] == "x" || strings.Contains(strings.Join(r, " "), long[:257]) {
			t.Errorf("it sent %.80q", r)
		}
	}
}

func TestQuorumRefusesWhatItCannotDoWithTheReason(t *testing.T) {
	w := quorum(t)
	_, err := w.a.Once("x", time.Hour).Do(w.ctx, nothing)
	locktest.Mentions(t, w.details(err, redlatch.ErrInvalid), "quorum", "since")
	_, err = w.a.Latch("x").Delete(w.ctx)
	locktest.Mentions(t, w.details(err, redlatch.ErrInvalid), "quorum", "since")
	err = w.a.Semaphore("x", 2, redlatch.Resizable()).Do(w.ctx, nothing)
	locktest.Mentions(t, w.details(err, redlatch.ErrInvalid), "quorum", "since")
	_, err = redlatch.NewQuorum([]redis.UniversalClient{w.servers[0].Client()}, redlatch.WithDeadlockDetection())
	locktest.Mentions(t, w.details(err, redlatch.ErrInvalid), "quorum", "since")
}
