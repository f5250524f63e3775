package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	greetingWait  = 100 * time.Millisecond
	greetingEvery = time.Second
	poolAdvice    = "the Redis client's pool has no free connection: raise its PoolSize, or give the locks a client of their own"
)

// explain adds to err the cause or the way out that its text does not give.
func (e *endpoint) explain(ctx context.Context, err error) error {
	_, judged := errors.AsType[ruling](err)
	switch {
	case judged:
	case hungUp(err):
		if said := e.readGreeting(ctx); said != "" {
			return fmt.Errorf("the server turns connections away: %q (%w)", said, err)
		}
		return fmt.Errorf("the server, or a proxy before it, closed the connection: %w", err)
	case readTimedOut(err):
		return fmt.Errorf("no answer within the Redis client's ReadTimeout: %w", err)
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return fmt.Errorf("%s (%w)", poolAdvice, err)
	case begins(err, "moved ") && !e.sender.Clustered():
		return fmt.Errorf("the server is one node of a cluster, which needs a cluster client: %w", err)
	}
	return e.sender.judgeLogin(err)
}

// judgeLogin makes a refused login a passing error once the credentials have
// worked, as they may again when a password or a certificate has been rotated.
func (s *Sender) judgeLogin(err error) error {
	if deniesLogin(err) && s.loggedIn.Load() {
		return ruling{err, false}
	}
	return err
}

// Silence is ErrNoAnswer, with the reason if calls are held up in this process.
func (s *Sender) Silence() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.endpoints {
		if e.rdb.plain == nil {
			continue
		}
		stats := e.rdb.plain.PoolStats()
		if stats.IdleConns == 0 && int(stats.TotalConns) >= e.rdb.plain.Options().PoolSize {
			return fmt.Errorf("%w, and %s", ErrNoAnswer, poolAdvice)
		}
	}
	return ErrNoAnswer
}

// A greeting is what a server last said to a new connection before it was asked.
type greeting struct {
	mu     sync.Mutex
	readAt time.Time
	text   string
}

// readGreeting returns the error with which the server meets a new connection, as
// it does at maxclients and in protected mode. go-redis takes that for a refusal
// of HELLO, writes on, and reports only that the connection broke.
func (e *endpoint) readGreeting(ctx context.Context) string {
	g := &e.greeting
	g.mu.Lock()
	defer g.mu.Unlock()
	if e.rdb.plain == nil || time.Since(g.readAt) < greetingEvery {
		return g.text
	}
	g.readAt, g.text = time.Now(), ""

	ctx, cancel := context.WithTimeout(ctx, greetingEvery)
	defer cancel()
	options := e.rdb.plain.Options()
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	if conn.SetReadDeadline(time.Now().Add(greetingWait)) != nil {
		return ""
	}
	line, _ := bufio.NewReader(io.LimitReader(conn, 120)).ReadString('\n') // It is empty after an error.
	if text, refused := strings.CutPrefix(line, "-"); refused {
		g.text = strings.TrimSpace(text)
	}
	return g.text
}
