package primary

import "context"

// This file has reads follow an address that has moved. A failover closes no connection, and the
// former primary answers reads as a replica, from data that may be out of date. A client whose
// address has only ever led to a replica may go on reading there.

// mayBeDemoted is false on a cluster, whose replicas redirect.
func (o *outlook) mayBeDemoted() bool { return o.ledToPrimary && !o.sharded }

// askRole returns the inquiry that goes with a read.
func (o *outlook) askRole() inquiry {
	switch {
	case !o.mayBeDemoted():
		return inquiry{}
	case o.sight == byInfo:
		return askInfo(Replication)
	}
	return o.inquire(0)
}

func (q inquiry) foundReplica() bool {
	if q.hello != nil {
		return ParseRole(field(q.hello, "role")) == Replica
	}
	return len(q.info) > 0 && Info(q.info[0].Text()).Role() == Replica
}

// isFormerPrimary reports whether q has been answered by a replica, at an address that has led to a primary.
func (e *Endpoint) isFormerPrimary(q inquiry) bool {
	if !q.foundReplica() {
		return false
	}
	o := e.outlook()
	return o.mayBeDemoted()
}

// leaveReplica drops connections, so that the next exchange meets the server that the address leads to now.
func (e *Endpoint) leaveReplica(ctx context.Context, key string) {
	e.node.Redial(ctx, key)
	e.expect(func(o *outlook) { o.met = false })
}

// FollowAddress is for a read that does not go through Send. It fails if only a former primary can
// be reached. The user must be allowed to name key.
func (e *Endpoint) FollowAddress(ctx context.Context, key string) error {
	if !e.reachesFormerPrimary(ctx) {
		return nil
	}
	e.leaveReplica(ctx, key)
	if e.reachesFormerPrimary(ctx) {
		return errReplica
	}
	return nil
}

func (e *Endpoint) reachesFormerPrimary(ctx context.Context) bool {
	o := e.outlook()
	q := o.askRole()
	commands := q.appendTo(nil)
	if len(commands) == 0 {
		return false
	}
	e.node.Exchange(ctx, commands...)
	return q.foundReplica()
}
