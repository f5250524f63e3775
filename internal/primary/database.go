package primary

import (
	"cmp"
	"context"
	"fmt"

	"github.com/redlatch/redlatch/internal/driver"
)

// A pooled connection stays in whichever database the application has selected on it. A lock that
// was taken there would exclude nobody. This file finds such connections out, and drops them.

// checkDatabase returns an error if an exchange has asked where it ran, and is not known to have
// run in the right database.
func (d *delivery) checkDatabase(ctx context.Context, x *exchange) error {
	if x.clientInfo == nil {
		return nil
	}
	actual, err := driver.DatabaseIn(x.clientInfo)
	switch {
	case err == nil:
	case x.failedWith(err):
		return nil // Nothing has run, and the calls end with that error.
	case rejected(err):
		d.doWithoutClientInfo(err)
		return nil
	default:
		return fmt.Errorf("CLIENT INFO failed: %w", err)
	}
	own, err := d.ownDatabase(ctx)
	if err != nil {
		return fmt.Errorf("CLIENT INFO failed: %w", err)
	}
	if actual == own {
		return nil
	}
	misplaced := fmt.Errorf("a connection of the Redis client is in database %d, and not in its own, %d: "+
		"if the application sends SELECT, give the locks a client of their own", actual, own)
	d.deployment.Warn("dropping connections that are in another database", misplaced)
	d.marker.Invalidate()
	d.node.Redial(ctx, x.key)
	return misplaced
}

// ownDatabase returns the database that connections should be in. The first answer stands.
func (e *Endpoint) ownDatabase(ctx context.Context) (int, error) {
	if e.snapshot().database == nil {
		index, err := e.node.Database(ctx)
		if err != nil {
			return 0, err
		}
		e.update(func(s *state) { s.database = cmp.Or(s.database, &index) })
	}
	return *e.snapshot().database, nil
}

// hangsUpOnClientInfo reports whether CLIENT INFO is why an exchange has failed with err. Some proxies
// hang up on a command that they do not know, which is not so of a server that has answered it before.
func (e *Endpoint) hangsUpOnClientInfo(ctx context.Context, x *exchange, err error) bool {
	if x.clientInfo == nil || !driver.HungUp(err) {
		return false
	}
	_, err = driver.AskDatabase(ctx, e.node)
	return driver.HungUp(err) && e.failsAlone(ctx, err) && e.snapshot().database == nil
}

func (e *Endpoint) doWithoutClientInfo(cause error) {
	e.update(func(s *state) { s.noClientInfo = true })
	e.deployment.Warn("the server refuses CLIENT INFO, so a SELECT on the locks' Redis client would go unnoticed", cause)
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
