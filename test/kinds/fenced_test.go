package kinds

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

const counter = "redisson_lock_token:{x}"

var errStale = errors.New("the token is no higher than one seen before")

// A store takes one write from each holder, and refuses those who were overtaken.
type store struct {
	mu      sync.Mutex
	highest int64
}

func (s *store) write(token int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token <= s.highest {
		return errStale
	}
	s.highest = token
	return nil
}

func (s *store) writeUnder(ctx context.Context) error {
	h, _ := redlatch.HoldFrom(ctx)
	return s.write(h.Token())
}

func TestTokensRiseWithEachExclusiveAcquisition(t *testing.T) {
	s := start(t)
	var data store
	var wg sync.WaitGroup
	for _, c := range []*redlatch.Client{connect(t, s), connect(t, s)} {
		for _, l := range []redlatch.Locker{c.Mutex("x"), c.Mutex("x"), c.Mutex("x", redlatch.Fair()), c.RWMutex("x").Writer()} {
			wg.Go(func() {
				for range 30 {
					if err := l.Do(t.Context(), data.writeUnder, redlatch.Fenced()); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
	}
	wg.Wait()
}

func TestReentryKeepsTheToken(t *testing.T) {
	s := start(t)
	m := connect(t, s).Mutex("x")
	outer := locktest.Lock(t, t.Context(), m, redlatch.Fenced())
	fenced := locktest.Lock(t, outer.Context(), m, redlatch.Fenced())
	plain := locktest.Lock(t, fenced.Context(), m)
	stored, err := s.Admin().Get(t.Context(), counter).Int64()
	locktest.Must(t, err)
	if outer.Token() != stored || fenced.Token() != stored || plain.Token() != stored {
		t.Fatalf("the tokens are %d, %d and %d, and the counter is %d", outer.Token(), fenced.Token(), plain.Token(), stored)
	}
}

func TestStoreRefusesAHolderWhoPausedPastItsLease(t *testing.T) {
	s := start(t)
	var data store
	a, sever := severable(t, s, shortLease)
	paused := locktest.Lock(t, t.Context(), a.Mutex("x", redlatch.Fenced()))
	sever()
	locktest.Must(t, connect(t, s).Mutex("x", redlatch.Fenced()).Do(t.Context(), data.writeUnder))
	locktest.Is(t, data.write(paused.Token()), errStale)
}

func TestTokensKeepRisingWhenTheCounterIsLost(t *testing.T) {
	s := start(t)
	var data store
	m := connect(t, s).Mutex("x", redlatch.Fenced())
	for range 3 {
		locktest.Must(t, m.Do(t.Context(), data.writeUnder))
	}
	s.Restart()
	locktest.Must(t, m.Do(t.Context(), data.writeUnder))
}

func TestTokensRiseFromACounterAheadOfTheClock(t *testing.T) {
	s := start(t)
	ahead := time.Now().Add(48 * time.Hour).UnixMicro()
	locktest.Must(t, s.Admin().Set(t.Context(), counter, ahead, time.Minute).Err())
	h := locktest.Lock(t, t.Context(), connect(t, s).Mutex("x", redlatch.Fenced()))
	if h.Token() != ahead+1 {
		t.Fatalf("the token is %d, want %d", h.Token(), ahead+1)
	}
	if left := s.Admin().PTTL(t.Context(), counter).Val(); left < 48*time.Hour {
		t.Fatalf("the counter expires in %v, before the clock has passed it", left)
	}
}

func TestEveryCounterOfNamesUsedOnceHasATTL(t *testing.T) {
	const names, workers = 10_000, 100
	s := start(t)
	c := connect(t, s)
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < names; i += workers {
				if err := c.Mutex(strconv.Itoa(i), redlatch.Fenced()).Do(t.Context(), func(context.Context) error { return nil }); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	keyspace := s.Admin().InfoMap(t.Context(), "keyspace").Item("Keyspace", "db0")
	if want := "keys=10001,expires=10001,"; !strings.HasPrefix(keyspace, want) { // One is the marker.
		t.Fatalf("the server has %s, want %s", keyspace, want)
	}
}

func TestPermanentCounterNeverGetsATTL(t *testing.T) {
	s := start(t)
	var data store
	for _, c := range []*redlatch.Client{connect(t, s, redlatch.WithPermanentTokens()), connect(t, s)} {
		locktest.Must(t, c.Mutex("x", redlatch.Fenced()).Do(t.Context(), data.writeUnder))
		if left := s.Admin().PTTL(t.Context(), counter).Val(); left != -1 {
			t.Fatalf("the counter has a TTL of %v", left)
		}
	}
}

func TestCounterThatIsNotANumberIsLeftAlone(t *testing.T) {
	s := start(t)
	locktest.Must(t, s.Admin().Set(t.Context(), counter, "data", 0).Err())
	m := connect(t, s).Mutex("x")
	_, err := m.TryLock(t.Context(), redlatch.Fenced())
	locktest.Is(t, err, redlatch.ErrWrongKind)
	if got := s.Admin().Get(t.Context(), counter).Val(); got != "data" {
		t.Fatalf("the key now holds %q", got)
	}
	locktest.Lock(t, t.Context(), m)
}

func TestFencedIsInvalidWhereNoTokenCanBeGiven(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	unfenced := locktest.Lock(t, t.Context(), c.Mutex("held"))
	if unfenced.Token() != 0 {
		t.Fatalf("an unfenced hold has token %d", unfenced.Token())
	}
	for _, l := range []redlatch.Locker{c.RWMutex("x").Reader(), c.Semaphore("x", 1), redlatch.All(c.Mutex("x")), c.Mutex("held")} {
		_, err := l.TryLock(unfenced.Context(), redlatch.Fenced())
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
}
