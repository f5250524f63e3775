package primary

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

// This file sends the probes that package guard asks for, and gives it their answers.

var markerScript = batch.NewScript(guard.Script)

// A markerKey is where an endpoint's marker is kept.
type markerKey struct {
	// key is a string that is boxed once, or nil. On a cluster it is the nth that a marker can have.
	key any
	nth int
	// scope follows the client's prefix in that key, if an ACL allows the user only names that begin so.
	scope string
	// moving is true if the slot of that key is leaving the node.
	moving bool
}

// A probe is the commands that read the marker. Those that are not sent are nil.
type probe struct {
	kind         guard.Probe
	marker, sync *driver.Command
	key          any
	err          error // why it cannot be sent
}

// text is the marker as the probe has found it, or empty.
func (p *probe) text() string {
	if p.marker == nil {
		return ""
	}
	if reply, ok := p.marker.Value.([]any); ok && len(reply) > 1 && reply[0] == "marker" {
		text, _ := reply[1].(string)
		return text
	}
	return p.marker.Text()
}

// planProbe returns the probe for an exchange.
func (d *delivery) planProbe(ctx context.Context, proof batch.Proof) probe {
	s := d.snapshot()
	p := probe{kind: d.marker.Next(d.deployment.Sched.Now()), key: s.markerKey.key}
	if proof < batch.OnPrimary {
		p.kind = guard.Get // An exchange that only reads must not write a marker.
	} else if d.checksDatabase {
		p.kind = guard.FullWithDatabase
	}
	if p.key == nil || p.kind >= guard.Full {
		p.key, p.err = d.findMarker(ctx, &s)
	}
	if p.err != nil {
		return p
	}
	if p.kind == guard.Get {
		p.marker = driver.NewCommand("get", p.key)
		return p
	}

	script := []any{"evalsha", markerScript.SHA, 1, p.key}
	if p.kind == guard.FullWithDatabase {
		script[0], script[1] = "eval", markerScript.Source // The server may have restarted, and then has no script.
	}
	stored, _ := d.deployment.markers.Load(p.key)
	elsewhere, _ := stored.(string)
	p.marker = &driver.Command{Args: append(script, d.marker.Args(&d.deployment.Guard, p.kind, elsewhere)...), Script: true}
	if d.marker.AsksAboutSync(p.kind) && s.source == byInfo {
		p.sync = driver.NewCommand("config", "get", "*appendfsync*")
	}
	return p
}

// findMarker returns the marker's key. On a cluster all clients must agree on it, so it is the first
// that the node owns. While that key's slot is being moved away, it is the next.
func (e *Endpoint) findMarker(ctx context.Context, s *state) (any, error) {
	prefix, nth := e.deployment.Guard.Prefix+s.markerKey.scope, 0
	if s.markerKey.moving {
		nth = s.markerKey.nth + 1
	}
	var key any = guard.Key(prefix)
	for ; s.sharded; nth++ {
		candidate, exists := guard.ClusterKey(prefix, nth)
		if !exists {
			return nil, driver.ErrorReply("TRYAGAIN the node has no slot for its marker")
		}
		owner, err := e.deployment.Driver.Primary(ctx, candidate)
		if err != nil {
			return nil, err
		}
		if owner == e.node {
			key = candidate
			break
		}
	}
	e.update(func(s *state) { s.markerKey.key, s.markerKey.nth, s.markerKey.moving = key, nth, false })
	return key, nil
}

// judgeProbe completes the verdict with what the marker says.
func (d *delivery) judgeProbe(ctx context.Context, x *exchange, facts Facts, v *verdict) {
	reading, err := x.probe.reading()
	if err != nil {
		v.again = d.mendProbe(ctx, x)
		v.probeErr, d.lastErr = err, err
		return
	}
	reading.SentAt, reading.Server = x.sentAt, guard.Server{Process: facts.Server, ReplicationID: facts.ReplicationID}
	if x.probe.sync != nil {
		learnSync(&d.marker, x.probe.sync, facts.Server)
	}
	finding, err := d.marker.Learn(&d.deployment.Guard, reading)
	v.standing, v.again, v.probeErr = finding.Standing, finding.Unexpected, err
	d.checksDatabase = d.checksDatabase || finding.Unexpected
	if !finding.Loss {
		return
	}
	d.deployment.markers.Store(x.probe.key, reading.Text)
	d.logWait(finding.Standing)
	// The first marker of all is no news, since nothing can have been granted before it. But a
	// server that is met later may have taken over from one that has granted.
	anyBefore := d.deployment.marked.Swap(true)
	if (anyBefore || !finding.First) && d.deployment.OnLoss != nil {
		d.deployment.OnLoss()
	}
}

// mendProbe follows a probe that has failed, and reports whether another may do better at once.
func (e *Endpoint) mendProbe(ctx context.Context, x *exchange) bool {
	p := &x.probe
	e.marker.Invalidate()
	if p.marker == nil {
		return false
	}
	if driver.Forbidden(p.marker.Err) {
		return e.narrow(ctx, x)
	}
	_, hasOthers := guard.ClusterKey(e.deployment.Guard.Prefix+e.snapshot().markerKey.scope, 1)
	if driver.Rerouted(p.marker.Err) && hasOthers && e.deployment.Driver.Clustered() {
		e.update(func(s *state) { s.markerKey.moving = s.markerKey.key == p.key })
		e.deployment.Driver.Reload()
		return true
	}
	return p.kind != guard.FullWithDatabase && driver.FromServer(p.marker.Err)
}

// narrow moves the marker to where the ACL allows it, and reports whether there is such a place. It goes by
// a name that the ACL has allowed, and takes the shortest start of it that will do, so that clients agree. Under
// the pattern app:* the marker is then app:redlatch:epoch, just as for a client with that prefix.
func (e *Endpoint) narrow(ctx context.Context, x *exchange) bool {
	const longestScope = 128
	// If the calls were merged, one forbidden key has stopped them all. They are sent again one by one.
	i := slices.IndexFunc(x.commands, func(cmd command) bool { return cmd.Err == nil })
	if i < 0 {
		return false
	}
	prefix := e.deployment.Guard.Prefix
	name := strings.TrimPrefix(x.commands[i].calls[0].Key, prefix)
	trials := make([]*driver.Command, min(len(name), longestScope)+1)
	for n := range trials {
		trials[n] = driver.NewCommand("exists", guard.Key(prefix+name[:n]))
	}
	e.node.Exchange(ctx, trials...)
	n := slices.IndexFunc(trials, func(trial *driver.Command) bool { return !driver.Forbidden(trial.Err) })
	if n <= 0 || unanswered(trials[n].Err) {
		return false
	}
	e.update(func(s *state) { s.markerKey.scope = name[:n] })
	return true
}

func (e *Endpoint) logWait(s guard.Standing) {
	log, server := e.deployment.Logger, e.deployment.Driver.Name()
	switch {
	case s.Grace > 0:
		log.Warn("redlatch: a grace period has begun", "server", server, "cause", s.GraceError())
	case s.Delay > 0 && s.Evicting:
		e.deployment.Warn("locks are slow to grant, and may be lost", s.DelayError(s.Delay))
	case s.Delay > 0:
		log.Warn("redlatch: a lock-delay has begun", "server", server, "cause", s.DelayError(s.Delay))
	}
}

// reading returns the answer to a probe.
func (p *probe) reading() (guard.Reading, error) {
	r := guard.Reading{Probe: p.kind}
	if p.err != nil {
		return r, p.err
	}
	if err := p.marker.Err; driver.Forbidden(err) {
		return r, fmt.Errorf("the user may not use the key %q, which shows whether the server has lost locks: "+
			"allow it in the ACL (%w)", p.key, err)
	} else if err != nil {
		return r, err
	}
	if p.kind == guard.Get {
		r.Text = p.marker.Text()
		return r, nil
	}

	var words [5]any
	reply, _ := p.marker.Value.([]any)
	copy(words[:], reply)
	switch words[0] {
	case "marker":
		r.Text, _ = words[1].(string)
		r.Now, _ = words[2].(int64)
		r.Renamed, r.Full, r.Appends = words[3] != p.key, words[4] != nil, words[4] == int64(1)
		return r, nil
	case "foreign":
		return r, driver.Lasting("the key %q, which shows whether the server has lost locks, holds other data: rename that, or use another prefix", p.key)
	case "lacks":
		return r, driver.Lacking(fmt.Sprint(words[1]), driver.ErrorReply(fmt.Sprint(words[2])))
	}
	return r, fmt.Errorf("unexpected reply about the marker: %.100v", p.marker.Value)
}

// learnSync reads the answer to CONFIG GET, which is a map in RESP3 and an array in RESP2.
func learnSync(m *guard.Memory, config *driver.Command, process string) {
	switch {
	case config.Err == nil:
		m.LearnSync(process, field(config, "appendfsync") == "always" && field(config, "no-appendfsync-on-rewrite") != "yes")
	case driver.FromServer(config.Err) && !driver.Passing(config.Err):
		m.LearnSync("", false)
	}
}
