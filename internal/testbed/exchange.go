package testbed

import (
	"bufio"
	"bytes"
	"math"
)

// An exchange is a request that the server has yet to answer in full.
type exchange struct {
	request  Request
	position int // in the proxy's log
	awaited  int // confirmations still to come, once the first has come

	held, rejected *Fault
	duplicated     *Fault // set on the first copy, whose reply is dropped
}

// standIn is sent in place of a rejected request. The server's error marks the
// place for ours among the replies, and aborts a transaction as a real one would.
const standIn = "*1\r\n$16\r\ntestbed-rejected\r\n"

// framesOf returns a reader that flushes out whenever it has to wait for more,
// so that what arrived together leaves together. An error in writing shows up
// as an error in reading.
func framesOf(read readerFunc, out *bufio.Writer) *bufio.Reader {
	return bufio.NewReaderSize(readerFunc(func(b []byte) (int, error) {
		if err := out.Flush(); err != nil {
			return 0, err
		}
		return read(b)
	}), bufferSize)
}

func (c *conn) carryRequests() {
	p := c.proxy
	out := bufio.NewWriterSize(writerFunc(c.toServer), bufferSize)
	in := framesOf(c.fromClient, out)
	send := func(e *exchange, frame []byte) {
		c.mu.Lock()
		c.pending = append(c.pending, e)
		c.mu.Unlock()
		_, _ = out.Write(frame)
	}
	var frame []byte
	for {
		var err error
		if frame, err = readFrame(in, frame); err != nil {
			return
		}
		e := &exchange{request: leadingStrings(frame)}
		e.position = p.record(e.request)

		if f := p.claim(hangUp, e.request, e.position); f != nil {
			f.caught.fire()
			c.close()
			return
		}
		if e.held = p.claim(holdRequest, e.request, e.position); e.held != nil {
			_ = out.Flush()
			c.holding.Store(true)
			e.held.caught.fire()
			if !c.await(e.held.released.done) {
				return
			}
			c.holding.Store(false)
		}
		if e.rejected = p.claim(reject, e.request, e.position); e.rejected != nil {
			send(e, []byte(standIn))
			continue
		}
		if f := p.claim(duplicate, e.request, e.position); f != nil {
			send(&exchange{request: e.request, duplicated: f}, frame)
		}
		send(e, frame)
	}
}

func (c *conn) carryReplies() {
	p := c.proxy
	out := bufio.NewWriterSize(writerFunc(c.toClient), bufferSize)
	in := framesOf(c.upstream.Read, out)
	var frame []byte
	for {
		var err error
		if frame, err = readFrame(in, frame); err != nil {
			return
		}
		e, message := c.pair(frame)
		if message {
			_ = out.Flush()
			c.carryMessage(frame)
			continue
		}
		if e != nil && e.held != nil {
			e.held.answered.fire()
		}
		ran := !bytes.HasPrefix(frame, []byte("-NOSCRIPT"))
		switch {
		case e == nil:
		case e.rejected != nil:
			frame = []byte("-" + e.rejected.errorText + "\r\n")
		case e.duplicated != nil:
			if ran {
				e.duplicated.caught.fire()
			} else {
				e.duplicated.refund()
			}
			continue
		case ran:
			if f := p.claim(dropReply, e.request, e.position); f != nil {
				f.caught.fire()
				c.close()
				return
			}
			if f := p.claim(rewrite, e.request, e.position); f != nil {
				frame = editText(frame, f.edit)
			}
			if f := p.claim(holdReply, e.request, e.position); f != nil {
				_ = out.Flush()
				f.caught.fire()
				if !c.await(f.released.done) {
					return
				}
			}
		}
		// A frame must not be split, or released messages could land inside it.
		if out.Available() < len(frame) {
			_ = out.Flush()
		}
		_, _ = out.Write(frame)
	}
}

// pair returns the exchange that a frame from the server answers, if any, and
// whether the frame is a published message.
func (c *conn) pair(frame []byte) (e *exchange, message bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) > 0 {
		e = c.pending[0]
	}
	subscribing := e != nil && changesSubscriptions(e.request.Name())

	// RESP2 has no push type: there, pub/sub frames are the arrays that a
	// subscriber gets.
	push, kind := frame[0] == '>', ""
	var words []string
	if push || subscribing || len(c.subscriptions) > 0 {
		if words = leadingStrings(frame); len(words) > 0 {
			kind = words[0]
		}
	}
	switch {
	case isMessage(kind):
		return nil, true
	case changesSubscriptions(kind):
		defer c.subscriptions.update(words)
		if e == nil || e.request.Name() != kind {
			return nil, false // the server's own doing, as when a slot has moved
		}
		if e.awaited == 0 {
			e.awaited = c.subscriptions.confirmations(e.request)
		}
		if e.awaited--; e.awaited > 0 {
			return e, false
		}
	case push || e == nil:
		return nil, false
	}
	c.pending = c.pending[1:]
	return e, false
}

func (c *conn) carryMessage(frame []byte) {
	c.messagesMu.Lock()
	defer c.messagesMu.Unlock()
	c.messages = append(c.messages, frame...)
	if f := c.proxy.claim(holdMessages, nil, math.MaxInt); f != nil {
		f.caught.fire()
		return
	}
	c.post(c.messages)
	c.messages = nil
}

func (c *conn) releaseMessages() {
	c.messagesMu.Lock()
	defer c.messagesMu.Unlock()
	if c.messages != nil {
		c.post(c.messages)
		c.messages = nil
	}
}
