package redlatchtest

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/proto"

	"github.com/redlatch/redlatch/internal/driver"
)

var (
	errDown   = errors.New("the embedded server is down")
	errCutOff = errors.New("this client is cut off from the embedded server")
)

// A pipeServer is an embedded server, and the connections to it.
type pipeServer struct {
	mini *miniredis.Miniredis

	mu   sync.Mutex
	down bool
	open map[*pipe]*pipeNode
}

// A pipeNode is one client's driver on an embedded server, and its only node. It does without go-redis,
// whose timers are shared by all tests and so cannot be used inside a synctest bubble.
type pipeNode struct {
	server *pipeServer
	cuts   int // how many have not been healed; the server's mutex guards it
}

// A pipe is one connection.
type pipe struct {
	net.Conn
	replies *bufio.Reader
}

func newPipeServer() *pipeServer {
	s := &pipeServer{mini: miniredis.NewMiniRedis(), open: make(map[*pipe]*pipeNode)}
	s.mini.ClockTTL(true)
	return s
}

func (s *pipeServer) dial(from *pipeNode) (*pipe, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.down:
		return nil, errDown
	case from.cuts > 0:
		return nil, errCutOff
	}
	conn, err := s.mini.Dial()
	if err != nil {
		return nil, err
	}
	p := &pipe{conn, bufio.NewReader(conn)}
	s.open[p] = from
	return p, nil
}

func (s *pipeServer) hangUp(p *pipe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, p)
	p.Close()
}

func (s *pipeServer) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
	if down {
		for p := range s.open {
			p.Close()
		}
	}
}

// cut closes n's connections, and refuses it new ones until heal has been called as often as cut.
func (s *pipeServer) cut(n *pipeNode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.cuts++
	for p, from := range s.open {
		if from == n {
			p.Close()
		}
	}
}

func (s *pipeServer) heal(n *pipeNode) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.cuts--
}

func (s *pipeServer) close() {
	s.setDown(true)
	s.mini.Close()
}

func (*pipeNode) Name() string                                           { return "the embedded server" }
func (*pipeNode) Clustered() bool                                        { return false }
func (*pipeNode) Reload()                                                {}
func (*pipeNode) Admit(context.Context, string) error                    { return nil }
func (*pipeNode) Database(context.Context) (int, error)                  { return 0, nil }
func (*pipeNode) Redial(context.Context, string)                         {}
func (*pipeNode) Congestion() string                                     { return "" }
func (*pipeNode) ReadTimeout() time.Duration                             { return 0 }
func (n *pipeNode) Primary(context.Context, string) (driver.Node, error) { return n, nil }
func (n *pipeNode) Primaries(context.Context) ([]driver.Node, error)     { return []driver.Node{n}, nil }

// Exchange sends one command at a time, since a pipe has no buffer.
func (n *pipeNode) Exchange(_ context.Context, commands ...*driver.Command) {
	p, err := n.server.dial(n)
	if err == nil {
		defer n.server.hangUp(p)
	}
	for _, c := range commands {
		if err != nil {
			c.Err = err
			continue
		}
		c.Writes++
		c.Err = p.send(c.Words()...)
		if c.Err == nil {
			c.Value, c.Err = p.receive()
		}
	}
}

func (n *pipeNode) Scan(ctx context.Context, cursor uint64, pattern string, count int64) ([]string, uint64, error) {
	return driver.ScanThrough(ctx, n, cursor, pattern, count)
}

func (n *pipeNode) Subscribe(ctx context.Context, _ bool) (driver.Subscriber, error) {
	p, err := n.server.dial(n)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { n.server.hangUp(p) })
	return p, nil
}

func (p *pipe) send(words ...string) error {
	_, err := p.Write([]byte(proto.Strings(words...)))
	return err
}

func (p *pipe) receive() (any, error) {
	text, err := proto.Read(p.replies)
	if err != nil {
		return nil, err
	}
	return decode(text)
}

func decode(text string) (any, error) {
	switch {
	case text == proto.Nil || text == proto.NilList:
		return nil, nil
	case text[0] == '-':
		message, err := proto.ReadError(text)
		return nil, cmp.Or(err, error(driver.ErrorReply(message)))
	case text[0] == ':':
		return strconv.ParseInt(text[1:len(text)-2], 10, 64)
	case text[0] != '*':
		return proto.Parse(text)
	}
	items, err := proto.ReadArray(text)
	values := make([]any, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		values[i], err = decode(items[i])
	}
	return values, err
}

func (p *pipe) Subscribe(channels ...string) error {
	return p.send(append([]string{"subscribe"}, channels...)...)
}

func (p *pipe) Unsubscribe(channels ...string) error {
	return p.send(append([]string{"unsubscribe"}, channels...)...)
}

func (p *pipe) Ping() error { return p.send("ping") }

func (p *pipe) Receive() (driver.Push, error) {
	value, err := p.receive()
	var words [3]string
	items, _ := value.([]any)
	for i := range min(len(items), len(words)) {
		words[i], _ = items[i].(string)
	}
	kinds := map[string]driver.PushKind{"message": driver.Message, "subscribe": driver.Subscribed, "unsubscribe": driver.Unsubscribed, "pong": driver.Pong}
	if value == "PONG" { // That is the answer while no channel is subscribed to.
		words[0] = "pong"
	}
	return driver.Push{Kind: kinds[words[0]], Channel: words[1], Payload: words[2]}, err
}
