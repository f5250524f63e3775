package transport

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/primary"
)

// infoTries is how often INFO must fail while PING works before it is blamed.
const infoTries = 3

var (
	errReplica = errors.New("the server is a replica, and locks are granted only by its primary")
	errShared  = Lasting("the server is one of several that take writes, so it cannot keep a lock from the others: use a single primary")
	// errIncomplete means that the server must be asked for more than it was.
	errIncomplete = errors.New("the server keeps changing")
)

// unfit says why a server must grant nothing, if that is established.
func unfit(role primary.Role) error {
	switch role {
	case primary.Replica:
		return errReplica
	case primary.OneOfMany:
		return errShared
	}
	return nil
}

// An inquiry is the commands that ask a connection what it has reached.
type inquiry struct {
	sections primary.Sections
	info     []*redis.StringCmd // one for each section, since Redis 6.2 takes one at a time
	hello    *redis.MapStringInterfaceCmd
}

var sectionNames = []struct {
	primary.Sections
	name any
}{{primary.Replication, "replication"}, {primary.Identity, "server"}, {primary.Commands, "commandstats"}}

func askInfo(ctx context.Context, sections primary.Sections) inquiry {
	q := inquiry{sections: sections}
	for _, s := range sectionNames {
		if sections&s.Sections != 0 {
			q.info = append(q.info, redis.NewStringCmd(ctx, "info", s.name))
		}
	}
	return q
}

// askHello is for where INFO is refused. No ACL can forbid HELLO.
func askHello(ctx context.Context) inquiry {
	return inquiry{hello: redis.NewMapStringInterfaceCmd(ctx, "hello")}
}

// inquire returns the inquiry that the outlook calls for, with more sections.
func (o *outlook) inquire(ctx context.Context, more primary.Sections) inquiry {
	switch o.sight {
	case byInfo:
		return askInfo(ctx, o.facts.Needs|more)
	case byHello:
		return askHello(ctx)
	}
	return inquiry{}
}

func (q inquiry) appendTo(commands []redis.Cmder) []redis.Cmder {
	for _, cmd := range q.info {
		commands = append(commands, cmd)
	}
	if q.hello != nil {
		commands = append(commands, q.hello)
	}
	return commands
}

// learn returns what the answers to q establish about the server that gave them.
// With errIncomplete, the facts say what else to ask for.
func (e *endpoint) learn(q inquiry) (primary.Facts, error) {
	if len(q.info) == 0 {
		return e.learnBlind(q.hello)
	}
	var text strings.Builder
	var trouble error
	for _, cmd := range q.info {
		text.WriteString(cmd.Val())
		// Not every server has commandstats, and all that it adds is a departed replica.
		lacking := cmd.Args()[1] == "commandstats" && FromServer(cmd.Err()) && !Passing(cmd.Err())
		if cmd.Err() != nil && !lacking && !refusesInfo(cmd.Err()) {
			trouble = cmd.Err()
		}
	}
	info, refusal := primary.Info(text.String()), q.info[0].Err()
	switch {
	case refusesInfo(refusal):
		e.goBlind("the server refuses INFO", refusal)
		return primary.Facts{}, errIncomplete
	case trouble != nil:
		return primary.Facts{}, trouble
	case info.ReplicasUnknown() && unfit(info.Role()) == nil:
		e.goBlind("the server's INFO does not describe replication", nil)
		return primary.Facts{}, errIncomplete
	}

	facts, established := e.sender.servers.Learn(info, q.sections)
	if !established {
		return facts, errIncomplete
	}
	if info.Field("garnet_version") != "" {
		e.sender.Warn("Garnet can give a lock two holders unless it runs with --lua-transaction-mode, which cannot be checked", nil)
	}
	e.expect(func(o *outlook) {
		o.note(facts)
		o.described, o.sight, o.blindUntil = true, byInfo, time.Time{}
	})
	return facts, nil
}

// learnBlind makes do without INFO. A server that cannot be told from the others
// at its address may be one that has had replicas.
func (e *endpoint) learnBlind(hello *redis.MapStringInterfaceCmd) (primary.Facts, error) {
	facts := primary.Facts{Needs: primary.AllSections}
	if hello != nil {
		if err := hello.Err(); err != nil && (!FromServer(err) || Passing(err)) {
			return facts, err
		}
		role, _ := hello.Val()["role"].(string)
		facts.Role = primary.ParseRole(role)
		facts.Mode, _ = hello.Val()["mode"].(string)
	}
	e.expect(func(o *outlook) {
		facts.Replicated = o.hadReplicas
		o.note(facts)
		if o.sight == byHello && hello != nil && facts.Role == primary.UnknownRole {
			o.sight = blind
		}
	})
	return facts, nil
}

// goBlind stops asking for INFO for a while.
func (e *endpoint) goBlind(warning string, cause error) {
	e.expect(func(o *outlook) { o.sight, o.blindUntil = byHello, time.Now().Add(blindFor) })
	if e.sender.cfg.Replicas == AutoReplicas {
		warning += ", so its replicas are unknown and a failover can lose a lock: say how many it has with WithReplicas"
	}
	e.sender.Warn(warning, cause)
}

// survey asks a server about itself before anything is written to it.
func (e *endpoint) survey(ctx context.Context) (primary.Facts, error) {
	if o := e.outlook(); o.sight == blind && o.blindUntil.IsZero() {
		return e.learnBlind(nil)
	}
	for try := 1; ; try++ {
		facts, err := e.ask(ctx, askInfo(ctx, primary.AllSections))
		if errors.Is(err, errIncomplete) {
			o := e.outlook()
			return e.ask(ctx, o.inquire(ctx, primary.AllSections))
		}
		if !e.onlyInfoFails(ctx, err) {
			return facts, err
		}
		if try == infoTries {
			return e.doWithoutInfo(err)
		}
	}
}

func (e *endpoint) ask(ctx context.Context, q inquiry) (primary.Facts, error) {
	e.rdb.send(ctx, q.appendTo(nil)...)
	return e.learn(q)
}

// onlyInfoFails reports whether err comes from a server that otherwise answers.
func (e *endpoint) onlyInfoFails(ctx context.Context, err error) bool {
	if !hungUp(err) && (!FromServer(err) || Passing(err) || Permanent(err)) {
		return false
	}
	ping := redis.NewStatusCmd(ctx, "ping")
	e.rdb.send(ctx, ping)
	return ping.Err() == nil || Refused(ping.Err())
}

// doWithoutInfo follows a failure of INFO that is no plain refusal, and so may
// pass. Only the application can say that nothing depends on the answer.
func (e *endpoint) doWithoutInfo(err error) (primary.Facts, error) {
	described, told := e.outlook().described, e.sender.cfg.Replicas != AutoReplicas
	switch {
	case hungUp(err) && told:
		e.expect(func(o *outlook) { o.sight, o.blindUntil = blind, time.Time{} })
		return e.learnBlind(nil)
	case hungUp(err):
		advice := fmt.Errorf("the server hangs up on INFO, so its replicas are unknown: say how many it has with WithReplicas (%w)", err)
		return primary.Facts{}, ruling{advice, !described}
	case told && !described:
		e.goBlind("INFO fails", err)
		return e.learnBlind(nil)
	}
	advice := fmt.Errorf("INFO fails, so the server's replicas are unknown; if it never works, use WithReplicas: %w", err)
	return primary.Facts{}, ruling{advice, false}
}

// leaveScript is answered as a replica answers a write.
const leaveScript = `return redis.error_reply("READONLY You can't write against a read only replica.")`

// leave makes go-redis drop the connections that it would use next, since the
// address may lead to a better server by now. It does that for a pipeline whose
// first reply is READONLY, and again for each of its retries.
func (e *endpoint) leave(ctx context.Context, key string) {
	if e.sender.Clustered() {
		e.sender.Reload()
		return
	}
	e.rdb.send(ctx, redis.NewCmd(ctx, "eval", leaveScript, 1, key))
}
