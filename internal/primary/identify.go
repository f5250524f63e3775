package primary

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
)

// This file asks a server who it is.

const (
	// infoTries is how often INFO must fail while PING works before it is blamed.
	infoTries = 3
	// retryInfoAfter is for how long a server that will not describe itself is not asked again.
	retryInfoAfter = time.Minute
)

var (
	errReplica = errors.New("the server is a replica, and locks are granted only by its primary")
	errShared  = driver.Lasting("the server is one of several that take writes, so it cannot keep a lock from the others: use a single primary")
	// errIncomplete means that the server must be asked for more than it was.
	errIncomplete = errors.New("the server keeps changing")

	// roleErrors says why a server must grant nothing.
	roleErrors = map[Role]error{Replica: errReplica, OneOfMany: errShared}
)

// An infoSource is how a server can be asked about itself.
type infoSource uint8

const (
	byInfo  infoSource = iota
	byHello            // which no ACL can forbid, and which tells the role but nothing about replicas
	noSource
)

// A query is the commands that ask a connection what it has reached.
type query struct {
	sections Sections          // zero unless the commands are INFO
	commands []*driver.Command // one for each section, since Redis 6.2 takes one at a time
}

func newQuery(source infoSource, sections Sections) (q query) {
	switch source {
	case byInfo:
		q.sections = sections
		for i, args := range sectionCommands {
			if sections&(1<<i) != 0 {
				q.commands = append(q.commands, driver.NewCommand(args...))
			}
		}
	case byHello:
		q.commands = append(q.commands, driver.NewCommand("hello"))
	}
	return q
}

// learn returns what the answers to q establish about the server that gave them. With an
// error the facts have only the role, and with errIncomplete also what else to ask for.
func (e *Endpoint) learn(q query) (Facts, error) {
	if q.sections == 0 {
		return e.learnWithoutInfo(q)
	}
	var info Info
	var failure error
	for _, cmd := range q.commands {
		info += Info(cmd.Text())
		// Not every server has commandstats, and all that it adds is a departed replica.
		lacking := cmd.Args[1] == "commandstats" && driver.FromServer(cmd.Err) && !driver.Passing(cmd.Err)
		if cmd.Err != nil && !lacking && !driver.RefusesInfo(cmd.Err) {
			failure = cmd.Err
		}
	}
	refusal := q.commands[0].Err
	switch {
	case driver.RefusesInfo(refusal):
		e.suspendInfo("the server refuses INFO", refusal)
		return Facts{}, errIncomplete
	case failure != nil:
		return Facts{Role: info.Role()}, failure
	case info.ReplicasUnknown() && roleErrors[info.Role()] == nil:
		e.suspendInfo("the server's INFO does not describe replication", nil)
		return Facts{}, errIncomplete
	}

	facts, established := e.deployment.servers.Learn(info, q.sections, e.deployment.Sched.Now())
	if !established {
		return facts, errIncomplete
	}
	if info.Field("garnet_version") != "" {
		e.deployment.Warn("Garnet can give a lock two holders unless it runs with --lua-transaction-mode, which cannot be checked", nil)
	}
	e.update(func(s *state) {
		s.setFacts(facts)
		s.answeredInfo, s.source, s.retryInfoAt, s.infoFailures = true, byInfo, 0, 0
	})
	return facts, nil
}

// learnWithoutInfo reads the answer to HELLO, if that was sent. A server that cannot be told
// from the others at its address may be one that has had replicas.
func (e *Endpoint) learnWithoutInfo(q query) (Facts, error) {
	facts := Facts{Needs: AllSections}
	for _, hello := range q.commands {
		if unanswered(hello.Err) || driver.Passing(hello.Err) {
			return Facts{}, hello.Err
		}
		facts.Role, facts.Mode = ParseRole(field(hello, "role")), field(hello, "mode")
	}
	e.update(func(s *state) {
		facts.Replicated = s.hadReplicas
		s.setFacts(facts)
		if s.source == byHello && len(q.commands) > 0 && facts.Role == UnknownRole {
			s.source = noSource
		}
	})
	return facts, nil
}

// field reads a reply that is a map in RESP3 and an array in RESP2.
func field(cmd *driver.Command, name string) (text string) {
	switch reply := cmd.Value.(type) {
	case map[any]any:
		text, _ = reply[name].(string)
	case []any:
		for i := 0; i+1 < len(reply); i += 2 {
			if reply[i] == name {
				text, _ = reply[i+1].(string)
			}
		}
	}
	return text
}

// suspendInfo stops asking for INFO for a while.
func (e *Endpoint) suspendInfo(warning string, cause error) {
	e.update(func(s *state) { s.source, s.retryInfoAt = byHello, e.deployment.Sched.Now()+retryInfoAfter })
	if e.deployment.Replicas == AutoReplicas {
		warning += ", so its replicas are unknown and a failover can lose a lock: say how many it has with WithReplicas"
	}
	e.deployment.Warn(warning, cause)
}

// identify asks a server about itself before anything is written to it.
func (e *Endpoint) identify(ctx context.Context) (Facts, error) {
	if s := e.snapshot(); s.source == noSource && s.retryInfoAt == 0 {
		return e.learnWithoutInfo(query{})
	}
	for {
		failures := e.snapshot().infoFailures
		facts, err := e.ask(ctx, byInfo)
		if errors.Is(err, errIncomplete) {
			return e.ask(ctx, e.snapshot().source)
		}
		blamed := e.failsAlone(ctx, err)
		switch {
		case !blamed && ctx.Err() != nil:
			return facts, err // The next call goes on where this one has run out of time.
		case !blamed:
			e.update(func(s *state) { s.infoFailures = 0 })
			return facts, err
		case failures+1 >= infoTries:
			e.update(func(s *state) { s.infoFailures = 0 })
			return e.doWithoutInfo(err)
		}
		// Tries that overlap count as one, since one mishap can end them all.
		e.update(func(s *state) { s.infoFailures = max(s.infoFailures, failures+1) })
	}
}

func (e *Endpoint) ask(ctx context.Context, source infoSource) (Facts, error) {
	q := newQuery(source, AllSections)
	e.node.Exchange(ctx, q.commands...)
	return e.learn(q)
}

// failsAlone reports whether err comes from a server that answers other commands.
func (e *Endpoint) failsAlone(ctx context.Context, err error) bool {
	if !driver.HungUp(err) && (!rejected(err) || driver.Permanent(err)) {
		return false
	}
	ping := driver.NewCommand("ping")
	e.node.Exchange(ctx, ping)
	return ping.Err == nil || driver.Refused(ping.Err)
}

// doWithoutInfo follows a failure of INFO that is no plain refusal, and so may
// pass. Only the application can say that nothing depends on the answer.
func (e *Endpoint) doWithoutInfo(err error) (Facts, error) {
	hasWorked, told := e.snapshot().answeredInfo, e.deployment.Replicas != AutoReplicas
	switch {
	case driver.HungUp(err) && told:
		e.update(func(s *state) { s.source, s.retryInfoAt = noSource, 0 })
		return e.learnWithoutInfo(query{})
	case driver.HungUp(err):
		advice := fmt.Errorf("the server hangs up on INFO, so its replicas are unknown: say how many it has with WithReplicas (%w)", err)
		return Facts{}, driver.Rule(advice, !hasWorked)
	case told && !hasWorked:
		e.suspendInfo("INFO fails", err)
		return e.learnWithoutInfo(query{})
	}
	advice := fmt.Errorf("INFO fails, so the server's replicas are unknown; if it never works, use WithReplicas: %w", err)
	return Facts{}, driver.Rule(advice, false)
}

// findPrimary identifies the server. If that is a replica, it follows the address once.
func (d *delivery) findPrimary(ctx context.Context, key string) (Facts, error) {
	facts, err := d.identify(ctx)
	if facts.Role != Replica || d.redialed {
		return facts, err
	}
	d.leaveReplica(ctx, key)
	return d.identify(ctx)
}

// leaveReplica drops connections, so that the next exchange meets the server that the address leads to now.
func (d *delivery) leaveReplica(ctx context.Context, key string) {
	d.redialed = true
	d.node.Redial(ctx, key)
	d.forgetServer()
}

// FollowAddress is for a read that does not go through Send. It fails if only a former primary can
// be reached. The user must be allowed to name key.
func (e *Endpoint) FollowAddress(ctx context.Context, key string) error {
	if s := e.snapshot(); !s.mayBeDemoted() {
		return nil
	}
	d := delivery{Endpoint: e}
	facts, _ := d.findPrimary(ctx, key) // Any other failure is left for the read to meet.
	if facts.Role == Replica {
		return errReplica
	}
	return nil
}
