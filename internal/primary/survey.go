package primary

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redlatch/redlatch/internal/driver"
)

// infoTries is how often INFO must fail while PING works before it is blamed.
const infoTries = 3

// errIncomplete means that the server must be asked for more than it was.
var errIncomplete = errors.New("the server keeps changing")

// An inquiry is the commands that ask a connection what it has reached.
type inquiry struct {
	sections Sections
	info     []*driver.Command // one for each section, since Redis 6.2 takes one at a time
	hello    *driver.Command
}

var sectionNames = []struct {
	Sections
	name any
}{{Replication, "replication"}, {Identity, "server"}, {Commands, "commandstats"}}

func askInfo(sections Sections) inquiry {
	q := inquiry{sections: sections}
	for _, s := range sectionNames {
		if sections&s.Sections != 0 {
			q.info = append(q.info, driver.NewCommand("info", s.name))
		}
	}
	return q
}

// askHello is for where INFO is refused. No ACL can forbid HELLO.
func askHello() inquiry {
	return inquiry{hello: driver.NewCommand("hello")}
}

// inquire returns the inquiry that the outlook calls for, with more sections.
func (o *outlook) inquire(more Sections) inquiry {
	switch o.sight {
	case byInfo:
		return askInfo(o.facts.Needs | more)
	case byHello:
		return askHello()
	}
	return inquiry{}
}

func (q inquiry) appendTo(commands []*driver.Command) []*driver.Command {
	commands = append(commands, q.info...)
	if q.hello != nil {
		commands = append(commands, q.hello)
	}
	return commands
}

// learn returns what the answers to q establish about the server that gave them.
// With errIncomplete, the facts say what else to ask for.
func (e *Endpoint) learn(q inquiry) (Facts, error) {
	if len(q.info) == 0 {
		return e.learnBlind(q.hello)
	}
	var text strings.Builder
	var trouble error
	for _, cmd := range q.info {
		text.WriteString(cmd.Text())
		// Not every server has commandstats, and all that it adds is a departed replica.
		lacking := cmd.Args[1] == "commandstats" && driver.FromServer(cmd.Err) && !driver.Passing(cmd.Err)
		if cmd.Err != nil && !lacking && !driver.RefusesInfo(cmd.Err) {
			trouble = cmd.Err
		}
	}
	info, refusal := Info(text.String()), q.info[0].Err
	switch {
	case driver.RefusesInfo(refusal):
		e.goBlind("the server refuses INFO", refusal)
		return Facts{}, errIncomplete
	case trouble != nil:
		return Facts{}, trouble
	case info.ReplicasUnknown() && unfit(info.Role()) == nil:
		e.goBlind("the server's INFO does not describe replication", nil)
		return Facts{}, errIncomplete
	}

	facts, established := e.deployment.servers.Learn(info, q.sections)
	if !established {
		return facts, errIncomplete
	}
	facts.Expected = e.deployment.servers.expect(facts, e.deployment.Sched.Now())
	if info.Field("garnet_version") != "" {
		e.deployment.Warn("Garnet can give a lock two holders unless it runs with --lua-transaction-mode, which cannot be checked", nil)
	}
	e.expect(func(o *outlook) {
		o.note(facts)
		o.described, o.sight, o.blindUntil = true, byInfo, 0
	})
	return facts, nil
}

// learnBlind makes do without INFO. A server that cannot be told from the others
// at its address may be one that has had replicas.
func (e *Endpoint) learnBlind(hello *driver.Command) (Facts, error) {
	facts := Facts{Needs: AllSections}
	if hello != nil {
		if err := hello.Err; err != nil && (!driver.FromServer(err) || driver.Passing(err)) {
			return facts, err
		}
		facts.Role, facts.Mode = ParseRole(field(hello, "role")), field(hello, "mode")
	}
	e.expect(func(o *outlook) {
		facts.Replicated = o.hadReplicas
		o.note(facts)
		if o.sight == byHello && hello != nil && facts.Role == UnknownRole {
			o.sight = blind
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

// goBlind stops asking for INFO for a while.
func (e *Endpoint) goBlind(warning string, cause error) {
	e.expect(func(o *outlook) { o.sight, o.blindUntil = byHello, e.deployment.Sched.Now()+blindFor })
	if e.deployment.Replicas == AutoReplicas {
		warning += ", so its replicas are unknown and a failover can lose a lock: say how many it has with WithReplicas"
	}
	e.deployment.Warn(warning, cause)
}

// survey asks a server about itself before anything is written to it.
func (e *Endpoint) survey(ctx context.Context) (Facts, error) {
	if o := e.outlook(); o.sight == blind && o.blindUntil == 0 {
		return e.learnBlind(nil)
	}
	for try := 1; ; try++ {
		facts, err := e.ask(ctx, askInfo(AllSections))
		if errors.Is(err, errIncomplete) {
			o := e.outlook()
			return e.ask(ctx, o.inquire(AllSections))
		}
		if !e.onlyInfoFails(ctx, err) {
			return facts, err
		}
		if try == infoTries {
			return e.doWithoutInfo(err)
		}
	}
}

func (e *Endpoint) ask(ctx context.Context, q inquiry) (Facts, error) {
	e.node.Exchange(ctx, q.appendTo(nil)...)
	return e.learn(q)
}

// onlyInfoFails reports whether err comes from a server that otherwise answers.
func (e *Endpoint) onlyInfoFails(ctx context.Context, err error) bool {
	if !driver.HungUp(err) && (!driver.FromServer(err) || driver.Passing(err) || driver.Permanent(err)) {
		return false
	}
	ping := driver.NewCommand("ping")
	e.node.Exchange(ctx, ping)
	return ping.Err == nil || driver.Refused(ping.Err)
}

// doWithoutInfo follows a failure of INFO that is no plain refusal, and so may
// pass. Only the application can say that nothing depends on the answer.
func (e *Endpoint) doWithoutInfo(err error) (Facts, error) {
	described, told := e.outlook().described, e.deployment.Replicas != AutoReplicas
	switch {
	case driver.HungUp(err) && told:
		e.expect(func(o *outlook) { o.sight, o.blindUntil = blind, 0 })
		return e.learnBlind(nil)
	case driver.HungUp(err):
		advice := fmt.Errorf("the server hangs up on INFO, so its replicas are unknown: say how many it has with WithReplicas (%w)", err)
		return Facts{}, driver.Rule(advice, !described)
	case told && !described:
		e.goBlind("INFO fails", err)
		return e.learnBlind(nil)
	}
	advice := fmt.Errorf("INFO fails, so the server's replicas are unknown; if it never works, use WithReplicas: %w", err)
	return Facts{}, driver.Rule(advice, false)
}
