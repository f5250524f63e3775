package engine_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

// A pooledContext is of no use once its request is over.
type pooledContext struct {
	context.Context
	over  atomic.Bool
	abuse atomic.Int32 // calls since then
}

func (c *pooledContext) note() {
	if c.over.Load() {
		c.abuse.Add(1)
	}
}

func (c *pooledContext) Done() <-chan struct{} { c.note(); return c.Context.Done() }
func (c *pooledContext) Value(key any) any     { c.note(); return c.Context.Value(key) }

// If it were, a context that blocks or panics would keep other holds from hearing of their loss.
func TestApplicationsContextIsNotCalledWhenAHoldEnds(t *testing.T) {
	w := newWorld(t)
	ctx := &pooledContext{Context: t.Context()}
	unlocked := locktest.Lock(t, ctx, w.a.Mutex("unlocked"))
	lost := locktest.Lock(t, ctx, w.a.Mutex("lost"))
	ctx.over.Store(true)
	locktest.Must(t, unlocked.Unlock())
	locktest.Must(t, w.a.Close())
	<-lost.Context().Done()
	equal(t, "the number of calls to the context", ctx.abuse.Load(), 0)
}

// A stubbornConn does not close until it is let go.
type stubbornConn struct {
	net.Conn
	closing func()
	letGo   <-chan struct{}
}

func (c stubbornConn) Close() error {
	c.closing()
	<-c.letGo
	return c.Conn.Close()
}

// go-redis closes connections under its pool's mutex.
func TestHoldEndsWhileTheRedisClientIsStuck(t *testing.T) {
	w := newWorld(t)
	stuck, closing := context.WithCancel(t.Context())
	defer closing()
	letGo := make(chan struct{})
	defer close(letGo)
	rdb := w.proxy.Client(func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return stubbornConn{conn, closing, letGo}, err
		}
	})
	locktest.Must(t, rdb.Ping(t.Context()).Err())
	h := locktest.Lock(t, t.Context(), locktest.New(t, rdb, redlatch.WithWatchdogLease(time.Second)).Mutex(name))
	defer w.proxy.HoldRequest(renewals).Times(1000).Release()
	go func() { _ = rdb.Close() }()
	<-stuck.Done()
	w.until("the loss", func() bool { return h.Context().Err() != nil })
}

func TestCampaignWithAShortWaitIsNotBusyForAFreeElection(t *testing.T) {
	w := newQuietWorld(t)
	w.proxy.SetLatency(15 * time.Millisecond)
	w.until("a term", func() bool {
		term, err := w.a.Election(name, redlatch.Wait(5*time.Millisecond)).Campaign(t.Context(), "here")
		if err != nil {
			locktest.Is(t, err, redlatch.ErrUnavailable)
			w.until("the withdrawal", func() bool { return w.Admin().Exists(t.Context(), name).Val() == 0 })
		}
		return term.Resign() == nil
	})
}
