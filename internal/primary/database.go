package primary

import (
	"context"
	"fmt"
	"sync"

	"github.com/redlatch/redlatch/internal/driver"
)

// A pooled connection stays in whichever database the application has selected on it. A lock that
// was taken there would exclude nobody. This file finds such connections out, and drops them.

// A database is what an endpoint knows about the one that its connections should be in.
type database struct {
	mu    sync.Mutex
	state databaseState
	index int
}

type databaseState uint8

const (
	unasked    databaseState = iota
	located                  // index is that of a new connection
	unknowable               // the server does not say where a connection is
)

// locates reports whether a connection can be asked which database it is in.
func (e *Endpoint) locates(o *outlook) bool {
	e.database.mu.Lock()
	defer e.database.mu.Unlock()
	return e.database.state != unknowable && o.sight != blind
}

// doWithoutClientInfo stops asking, unless the server has answered before. It reports whether it has stopped.
func (e *Endpoint) doWithoutClientInfo(cause error, evenIfLocated bool) bool {
	e.database.mu.Lock()
	stops := e.database.state != located || evenIfLocated
	if stops {
		e.database.state = unknowable
	}
	e.database.mu.Unlock()
	if stops {
		e.deployment.Warn("the server refuses CLIENT INFO, so a SELECT on the locks' Redis client would go unnoticed", cause)
	}
	return stops
}

// blameClientInfo reports whether an exchange is worth repeating without CLIENT INFO. Some proxies
// hang up on a command that they do not know.
func (d *delivery) blameClientInfo(ctx context.Context, x *exchange, err error) bool {
	if x.location == nil || !driver.HungUp(err) {
		return false
	}
	_, err = driver.AskDatabase(ctx, d.node)
	return driver.HungUp(err) && d.onlyInfoFails(ctx, err) && d.doWithoutClientInfo(err, false)
}

// home returns the database that connections should be in.
func (e *Endpoint) home(ctx context.Context) (int, error) {
	e.database.mu.Lock()
	state, index := e.database.state, e.database.index
	e.database.mu.Unlock()
	if state == located {
		return index, nil
	}
	index, err := e.node.Database(ctx)
	if err != nil {
		return 0, err
	}
	e.database.mu.Lock()
	defer e.database.mu.Unlock()
	if e.database.state != located {
		e.database.state, e.database.index = located, index
	}
	return e.database.index, nil
}

// checkDatabase returns an error if an exchange has asked where it ran, and is not known to have
// run in the right database.
func (d *delivery) checkDatabase(ctx context.Context, x *exchange) error {
	if x.location == nil {
		return nil
	}
	actual, err := driver.DatabaseIn(x.location)
	switch {
	case err == nil:
	case driver.FromServer(err) && !driver.Passing(err) && !driver.DeniesLogin(err) && !x.failedWith(err):
		d.doWithoutClientInfo(err, true)
		return nil
	case x.failedWith(err):
		return nil // Nothing has run, and the calls end with that error.
	default:
		return fmt.Errorf("CLIENT INFO failed: %w", err)
	}
	home, err := d.home(ctx)
	if err != nil {
		return fmt.Errorf("CLIENT INFO failed: %w", err)
	}
	if actual == home {
		return nil
	}
	misplaced := fmt.Errorf("a connection of the Redis client is in database %d, and not in its own, %d: "+
		"if the application sends SELECT, give the locks a client of their own", actual, home)
	d.deployment.Warn("dropping connections that are in another database", misplaced)
	d.doubtMarker()
	d.node.Redial(ctx, x.key)
	return misplaced
}

// failedWith reports whether the whole exchange has ended with err, as it does when the
// connection cannot be set up, or the server is busy.
func (x *exchange) failedWith(err error) bool {
	first := x.probe.marker
	if len(x.commands) > 0 {
		first = &x.commands[0].Command
	}
	return first != nil && first.Err != nil && first.Err.Error() == err.Error()
}
