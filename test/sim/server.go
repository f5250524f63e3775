package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/test/sim/model"
)

// epochMicros is what servers' clocks show when a simulation begins.
const epochMicros = 1_800_000_000_000_000

// An evaluator runs scripts, as a model.Interpreter does.
type evaluator interface {
	Load(source string) (sha string)
	Eval(run *model.Run, sha string, keys, args []string) (any, error)
}

// A server is one Redis process. A restart makes another.
type server struct {
	clock
	loop *loop
	lua  evaluator

	name      string
	startedAt time.Duration // by its own clock
	data      model.Data
	scripts   map[string]bool
	full      bool
	down      bool
	listeners []*listener

	// A primary logs each write, and its replica replays a prefix of that log.
	reign, formerReign string
	isReplica          bool
	replica            *server
	attachments, infos int
	log                []change // what the replica does not have yet
	offset, acked      int
	stalled            bool // the replica is getting nothing
	waits              []*pendingWait
	// replicate is called when there is something for the replica.
	replicate func()
}

type change struct {
	key   string
	value model.Value
}

// A pendingWait is a WAIT that has no answer yet.
type pendingWait struct {
	offset int
	answer func(replicas int64)
}

// A listener is a subscription on one server.
type listener struct {
	channels []string
	send     func(channel, payload string)
}

func (s *server) micros() int64 { return epochMicros + s.reading(s.loop.now).Microseconds() }
func (s *server) ms() int64     { return s.micros() / 1000 }

// trueTime is when the server's clock leaves the given millisecond.
func (s *server) trueTime(ms int64) time.Duration {
	return s.when(time.Duration(ms+1-epochMicros/1000) * time.Millisecond)
}

func (s *server) Publish(channel, message string) int {
	for _, l := range s.listeners {
		if slices.Contains(l.channels, channel) {
			l.send(channel, message)
		}
	}
	return s.Subscribers(channel)
}

func (s *server) Subscribers(channel string) (n int) {
	for _, l := range s.listeners {
		if slices.Contains(l.channels, channel) {
			n++
		}
	}
	return n
}

func (s *server) Info(section string) string {
	switch {
	case section == "server":
		uptime := (s.reading(s.loop.now) - s.startedAt) / time.Second
		return fmt.Sprintf("redis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d\r\n", s.name, uptime)
	case section == "commandstats":
		s.infos++
		return fmt.Sprintf("cmdstat_psync:calls=%d,failed_calls=0\r\ncmdstat_info:calls=%d\r\n", s.attachments, s.infos)
	case s.isReplica:
		return "role:slave\r\nconnected_slaves:0\r\n"
	}
	replicas, backlog := "connected_slaves:0", "0"
	if s.replica != nil {
		replicas = "connected_slaves:1\r\nslave0:state=online"
	}
	if s.attachments > 0 || s.formerReign != "" {
		backlog = "1"
	}
	return "role:master\r\n" + replicas + "\r\nmaster_replid:" + s.reign + "\r\nmaster_replid2:" + s.formerReign +
		"\r\nrepl_backlog_active:" + backlog + "\r\n"
}

// A reply is what a server says to one command.
type reply struct {
	value any
	err   error
}

// serve runs commands in order, and gives their replies to done. Only the last may be WAIT.
func (s *server) serve(commands [][]string, done func([]reply)) {
	replies := make([]reply, len(commands))
	for i, args := range commands {
		switch args[0] {
		case "eval", "evalsha":
			replies[i] = s.eval(args)
		case "info":
			replies[i].value = s.Info(args[1])
		case "ping":
			replies[i].value = "PONG"
		case "wait":
			s.wait(time.Duration(integer(args[2]))*time.Millisecond, func(n int64) {
				replies[i].value = n
				done(replies)
			})
			return
		default:
			panic("the simulated server has no command " + args[0])
		}
	}
	done(replies)
}

func (s *server) eval(args []string) reply {
	sha := args[1]
	if args[0] == "eval" {
		sha = s.lua.Load(args[1])
		s.scripts[sha] = true
	} else if !s.scripts[sha] {
		return reply{err: driver.ErrorReply("NOSCRIPT No matching script.")}
	}
	run := model.Run{Data: s.data, Host: s, Micros: s.micros(), Replica: s.isReplica, Full: s.full}
	keys := 3 + integer(args[2])
	value, err := s.lua.Eval(&run, sha, args[3:keys], args[keys:])
	if s.loop.trace != nil {
		s.loop.logf("%s runs %s: %v %v", s.name, strings.Join(args[keys:], " "), value, err)
	}
	for _, key := range run.Written {
		if s.offset++; s.replica != nil {
			s.log = append(s.log, change{key, s.data[key]})
		}
	}
	if len(s.log) > 0 && len(run.Written) > 0 {
		s.replicate()
	}
	if err != nil {
		return reply{err: driver.ErrorReply(err.Error())}
	}
	return reply{value: value}
}

func (s *server) wait(timeout time.Duration, answer func(replicas int64)) {
	if s.replica != nil && s.acked >= s.offset {
		answer(1)
		return
	}
	w := &pendingWait{s.offset, answer}
	s.waits = append(s.waits, w)
	s.loop.after(timeout, func() {
		if i := slices.Index(s.waits, w); i >= 0 {
			s.waits = slices.Delete(s.waits, i, i+1)
			answer(0)
		}
	})
}

// replay gives the replica the log up to offset, which is the end of some script.
func (s *server) replay(offset int) {
	if s.replica == nil || s.stalled || offset <= s.acked {
		return
	}
	for _, c := range s.log[:offset-s.acked] {
		s.replica.data.Put(c.key, c.value)
	}
	s.log, s.acked = s.log[offset-s.acked:], offset
	for len(s.waits) > 0 && s.waits[0].offset <= offset {
		w := s.waits[0]
		s.waits = s.waits[1:]
		w.answer(1)
	}
}

// attach makes r a replica that has all of s's data.
func (s *server) attach(r *server) {
	r.isReplica, r.replica, r.log, r.data = true, nil, nil, maps.Clone(s.data)
	s.replica, s.log, s.acked, s.stalled = r, nil, s.offset, false
	s.attachments++
}

func integer(text string) (n int) {
	for _, digit := range text {
		n = 10*n + int(digit-'0')
	}
	return n
}

// reignOf returns the nth replication id.
func reignOf(n int) string { return fmt.Sprintf("%040x", n) }
