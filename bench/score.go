package main

import "time"

// A score is the figures of one run.
type score struct {
	rate              float64 // cycles a second
	p50, p99, longest time.Duration
	jain              float64

	// For each cycle, in the contender's process.
	clientCPU            time.Duration
	allocations, garbage float64

	// For each cycle, in the servers.
	redisCPU, busiestCPU time.Duration
	commands, roundTrips float64
}

func newScore(t tally, u usage) score {
	var sum, squares float64
	for _, n := range t.cycles {
		sum += float64(n)
		squares += float64(n) * float64(n)
	}
	s := score{rate: sum / t.elapsed.Seconds(), p50: t.waits.percentile(50), p99: t.waits.percentile(99), longest: t.waits.percentile(100)}
	if sum == 0 {
		return s
	}
	// 1 if all workers got the same, and 1/n if one of n got everything.
	s.jain = sum * sum / (float64(len(t.cycles)) * squares)
	s.clientCPU = t.spent.cpu / time.Duration(sum)
	s.allocations, s.garbage = float64(t.spent.allocations)/sum, float64(t.spent.bytes)/sum
	// The servers are read just outside the window, under the same load, so their figures cover a few more cycles.
	if metered := s.rate * u.elapsed.Seconds(); metered > 0 {
		s.redisCPU, s.busiestCPU = time.Duration(float64(u.cpu)/metered), time.Duration(float64(u.busiest)/metered)
		s.commands, s.roundTrips = u.commands/metered, u.roundTrips/metered
	}
	return s
}

// A figure picks one number from a score. A time is in nanoseconds.
type figure func(score) float64

func cycleRate(s score) float64   { return s.rate }
func medianWait(s score) float64  { return float64(s.p50) }
func p99Wait(s score) float64     { return float64(s.p99) }
func longestWait(s score) float64 { return float64(s.longest) }
func jainIndex(s score) float64   { return s.jain }
func clientCPU(s score) float64   { return float64(s.clientCPU) }
func allocations(s score) float64 { return s.allocations }
func garbage(s score) float64     { return s.garbage }
func redisCPU(s score) float64    { return float64(s.redisCPU) }
func busiestCPU(s score) float64  { return float64(s.busiestCPU) }
func commands(s score) float64    { return s.commands }
func roundTrips(s score) float64  { return s.roundTrips }
