package testbed

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const bufferSize = 32 << 10

// A conn is one client's connection through a Proxy. One goroutine carries
// requests, one reads what the server sends, and one delivers that when it is due.
type conn struct {
	proxy  *Proxy
	client net.Conn
	ctx    context.Context
	cancel func()
	outbox chan delivery
	// hangUp closes client. A second Close would return before the first had taken effect, and this waits for it.
	hangUp func()

	silent  atomic.Bool // everything is lost
	holding atomic.Bool // a request waits at a gate
	asked   atomic.Bool // the client has spoken since it last heard anything

	mu            sync.Mutex
	upstream      net.Conn
	pending       []*exchange // sent to the server and not yet answered, in order
	subscriptions subscriptions

	messagesMu sync.Mutex
	messages   []byte // kept by HoldMessages
}

// A delivery is bytes for the client. One without any is the server hanging up.
type delivery struct {
	data []byte
	due  time.Time
}

func newConn(p *Proxy, client net.Conn) *conn {
	c := &conn{proxy: p, client: client, outbox: make(chan delivery, 256), subscriptions: subscriptions{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.hangUp = sync.OnceFunc(func() { _ = client.Close() })
	return c
}

func (c *conn) serve() {
	defer c.close()
	if !c.dial() {
		return
	}
	requests, replies := c.carryRequests, c.carryReplies
	if c.proxy.opaque {
		requests = func() { _, _ = io.Copy(writerFunc(c.toServer), readerFunc(c.fromClient)) }
		replies = func() { _, _ = io.Copy(writerFunc(c.toClient), readerFunc(c.upstream.Read)) }
	}
	c.proxy.workers.Go(func() {
		requests()
		// Only half is closed, so that the server still runs what it was sent.
		if c.awaitHeal() {
			_ = c.upstream.(interface{ CloseWrite() error }).CloseWrite()
		}
	})
	c.proxy.workers.Go(func() {
		replies()
		c.post(nil)
	})
	c.deliver()
}

func (c *conn) dial() bool {
	if !c.awaitHeal() {
		return false
	}
	target := c.proxy.target.Load().options
	upstream, err := new(net.Dialer).DialContext(c.ctx, target.Network, target.Addr)
	if err != nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.upstream = upstream
	return c.ctx.Err() == nil
}

func (c *conn) fromClient(b []byte) (int, error) {
	n, err := c.client.Read(b)
	if n > 0 && !c.asked.Swap(true) {
		c.proxy.roundTrips.Add(1)
	}
	return n, err
}

func (c *conn) toServer(b []byte) (int, error) {
	if !c.awaitHeal() {
		return 0, net.ErrClosed
	}
	if c.silent.Load() {
		return len(b), nil
	}
	return c.upstream.Write(b)
}

func (c *conn) toClient(b []byte) (int, error) {
	if len(b) > 0 {
		c.post(append([]byte(nil), b...))
	}
	return len(b), c.ctx.Err()
}

func (c *conn) post(data []byte) {
	select {
	case c.outbox <- delivery{data, time.Now().Add(time.Duration(c.proxy.latency.Load()))}:
	case <-c.ctx.Done():
	}
}

func (c *conn) deliver() {
	var timer sleeper
	defer timer.close()
	for {
		var d delivery
		select {
		case d = <-c.outbox:
		case <-c.ctx.Done():
			return
		}
		// A long delay is slept in slices, so that closing need not wait for it.
		for left := time.Until(d.due); left > 0 && c.ctx.Err() == nil; left = time.Until(d.due) {
			if err := timer.sleep(min(left, 50*time.Millisecond)); err != nil {
				c.proxy.t.Logf("testbed: closing a connection that cannot be delayed: %v", err)
				return
			}
		}
		if !c.awaitHeal() || d.data == nil {
			return
		}
		if !c.silent.Load() {
			c.asked.Store(false)
			// The client may be gone while a request of its own is still to be delivered.
			_, _ = c.client.Write(d.data)
		}
	}
}

// awaitHeal waits out a Blackhole, and reports whether the connection is still open.
func (c *conn) awaitHeal() bool {
	c.proxy.mu.Lock()
	healed := c.proxy.healed
	c.proxy.mu.Unlock()
	if healed == nil {
		return c.ctx.Err() == nil
	}
	return c.await(healed)
}

// await waits for an event, and reports whether the connection is still open.
func (c *conn) await(event <-chan struct{}) bool {
	select {
	case <-event:
	case <-c.ctx.Done():
	}
	return c.ctx.Err() == nil
}

// cut closes the connection, but leaves a held request its way to the server.
func (c *conn) cut() {
	if c.holding.Load() {
		c.hangUp()
	} else {
		c.close()
	}
}

func (c *conn) close() {
	c.cancel()
	c.hangUp()
	c.mu.Lock()
	if c.upstream != nil {
		_ = c.upstream.Close()
	}
	c.mu.Unlock()
	c.proxy.mu.Lock()
	delete(c.proxy.conns, c)
	c.proxy.mu.Unlock()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
