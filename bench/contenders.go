package main

import "slices"

const (
	ours           = "redlatch"
	oursOnValkeyGo = "redlatch-valkey"
	redisson       = "redisson"
	defaults       = "defaults"
	tuned          = "tuned"
)

// A role is what a contender's figures are for.
type role int

const (
	peer       role = iota // another lock library
	ourBuild               // redlatch, as this program has it
	otherBuild             // redlatch, as the program of -against has it
	limit                  // no lock that anybody could use, but a bound on what one can reach
)

// A contender is a library with one setting.
type contender struct {
	library, setting string
	role             role
	kinds            []kind // beyond plain
	enters           func(workload) bool
	open             func(job) (client, error) // in its own process; nil for Redisson

	// These are set in the benchmark's process. prepare may be nil, and is called before the rounds on a deployment.
	process *process
	prepare func(job) error
}

func (c contender) id() string { return c.library + "/" + c.setting }

// label names the contender, with a dagger if it lacks the workload's kind of lock.
func (c contender) label(w workload) string {
	if c.role == limit {
		return limitLabels[c.setting]
	}
	label := c.library + ", " + c.setting
	// Every peer's plain lock has a fixed lease, or can be given one.
	if w.kind != plain && w.kind != leased && !slices.Contains(c.kinds, w.kind) {
		label += "†"
	}
	return label
}

var everyKind = []kind{fenced, fair, leased, capped, readWrite, semaphore}

func always(workload) bool       { return true }
func noQuorum(w workload) bool   { return w.topology != quorum }
func closedLoop(w workload) bool { return w.arrivals == 0 }

// A tuned poller's pool has a connection for each goroutine, and an open loop has no such number.
var goContenders = append([]contender{
	{library: ours, setting: defaults, role: ourBuild, kinds: everyKind, enters: always, open: openRedlatch},
	{library: oursOnValkeyGo, setting: defaults, role: ourBuild, kinds: everyKind, enters: always, open: openRedlatchOnValkeyGo},
	{library: "redsync", setting: defaults, enters: always, open: openRedsync},
	{library: "redsync", setting: tuned, enters: closedLoop, open: openRedsync},
	{library: "redislock", setting: defaults, enters: noQuorum, open: openRedislock},
	{library: "redislock", setting: tuned, enters: func(w workload) bool { return noQuorum(w) && closedLoop(w) }, open: openRedislock},
	{library: "rueidislock", setting: defaults, enters: noQuorum, open: openRueidislock},
	{library: "rueidislock", setting: tuned, enters: noQuorum, open: openRueidislock},
}, limits...)
