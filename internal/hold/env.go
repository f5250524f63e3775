package hold

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/sched"
)

// An Env is what the holds of one client share.
type Env struct {
	// Client is what the Env is a part of.
	Client any
	Engine *engine.Engine
	Sched  sched.Scheduler
	Prefix string
	// Life ends when the client is closed.
	Life context.Context
	// Export returns an error as the application is to see it.
	Export func(error) error
	Log    *slog.Logger
	Observer
	// Record is nil unless holds go into the history.
	Record func(e history.Entry, at time.Time)
}

// Name returns that of the lock on key.
func (e *Env) Name(key string) string { return strings.TrimPrefix(key, e.Prefix) }

// Stopped returns the error for a call that Close or ctx has ended, if one has. last is what
// was in the call's way, if that is known.
func (e *Env) Stopped(ctx context.Context, name string, last error) error {
	switch {
	case e.Life.Err() != nil:
		return fault.Closed(name)
	case ctx.Err() != nil:
		return fault.Interrupted(ctx, name, last)
	}
	return nil
}

// An ID tells locks apart within a process.
type ID struct {
	Env *Env
	Key string
}
