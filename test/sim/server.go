package sim

import (
	"fmt"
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
	loop    *loop
	lua     evaluator
	checker *checker

	name      string
	startedAt time.Duration // by its own clock
	data      model.Data
	scripts   map[string]bool
	full      bool
	down      bool
	listeners []*listener

	// Its settings, which a restart keeps.
	evicts, durable bool
	// What INFO counts.
	evicted, flushes, infos int

	replication
}

type change struct {
	key   string
	value model.Value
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
	var fields []string
	add := func(format string, args ...any) { fields = append(fields, fmt.Sprintf(format, args...)) }
	switch section {
	case "server":
		// Redis takes the difference of two times in whole seconds.
		add("redis_mode:standalone\r\nrun_id:%s\r\nuptime_in_seconds:%d", s.name, s.micros()/1e6-(epochMicros+s.startedAt.Microseconds())/1e6)
	case "stats":
		add("evicted_keys:%d\r\ntotal_net_repl_input_bytes:%d", s.evicted, s.received)
	case "memory":
		add("maxmemory_policy:%s", map[bool]string{true: "volatile-lru", false: "noeviction"}[s.evicts])
	case "persistence":
		add("aof_enabled:%d", map[bool]int{true: 1}[s.durable])
	case "commandstats":
		s.infos++
		add("cmdstat_psync:calls=%d,failed_calls=0\r\ncmdstat_info:calls=%d", s.attachments, s.infos)
		if s.flushes > 0 {
			add("cmdstat_flushall:calls=%d", s.flushes)
		}
	default:
		fields = s.describeReplication()
	}
	return "# " + section + "\r\n" + strings.Join(fields, "\r\n") + "\r\n"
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
		case "get":
			if v := s.data.Get(args[1], s.ms()); v.Type != "" {
				replies[i].value = v.Text
			}
		case "client":
			replies[i].value = "db=0"
		case "config": // Only a server with an append-only file is asked.
			replies[i].value = []any{"appendfsync", "always"}
		case "wait":
			s.wait(integer(args[1]), time.Duration(integer(args[2]))*time.Millisecond, func(n int64) {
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
	s.checker.noteHolders(s)
	value, err := s.lua.Eval(&run, sha, args[3:keys], args[keys:])
	s.checker.noteHolders(s)
	if s.loop.trace != nil {
		s.loop.logf("%s runs %s: %v %v", s.name, strings.Join(args[keys:], " "), value, err)
	}
	s.propagate(run.Written)
	if err != nil {
		return reply{err: driver.ErrorReply(err.Error())}
	}
	return reply{value: value}
}

// delete takes keys away, as a flush or an eviction does.
func (s *server) delete(keys ...string) {
	for _, key := range keys {
		delete(s.data, key)
	}
	s.propagate(keys)
}

func integer(text string) (n int) {
	for _, digit := range text {
		n = 10*n + int(digit-'0')
	}
	return n
}
