package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A jvm runs jobs in interop's Bench.java, which describes the lines exchanged.
// One process serves all jobs, so what the JIT compiler has done is kept.
type jvm struct {
	process *os.Process
	in      io.Writer
	out     *bufio.Reader
	warm    map[string]bool
}

func startJVM(t testbed.TB, classpath string) *jvm {
	cmd := exec.Command("java", "-cp", classpath, "Bench")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &jvm{process: cmd.Process, in: in, out: bufio.NewReader(out), warm: map[string]bool{}}
}

func redissonContenders(vm *jvm) []contender {
	var contenders []contender
	for _, setting := range []string{defaults, tuned} {
		contenders = append(contenders, contender{
			library: "redisson", setting: setting, kinds: []kind{fenced, fair, readWrite, semaphore}, hasQuorum: true,
			run:     func(j job) (tally, error) { return vm.run(setting, j) },
			prepare: func(j job) error { return vm.prepare(setting, j) },
		})
	}
	return contenders
}

// prepare makes the clients, and runs the job unmeasured so that its code is
// compiled. Code that the JVM has not run before gets many times as long.
func (vm *jvm) prepare(setting string, j job) error {
	j.begin, j.end = func() {}, func() {}
	if len(vm.warm) == 0 {
		// What every job uses, at the highest rate of calls.
		busy := j
		busy.clients, busy.goroutines, busy.names, busy.section, busy.duration = 1, 64, 0, 0, 30*j.duration
		busy.kind = plain
		if _, err := vm.run(setting, busy); err != nil {
			return err
		}
	}
	if path := fmt.Sprint(j.topology, j.kind, j.names); !vm.warm[path] {
		vm.warm[path] = true
		j.duration *= 8
	}
	_, err := vm.run(setting, j)
	return err
}

func (vm *jvm) run(setting string, j job) (t tally, err error) {
	defer time.AfterFunc(j.warmUp+j.duration+time.Minute, func() { _ = vm.process.Kill() }).Stop()
	var routes []string
	for _, addr := range j.deployment.addrs() {
		routes = append(routes, addr+"="+j.deployment.route[addr])
	}
	if _, err := fmt.Fprintln(vm.in, setting, j.topology, strings.Join(routes, ","), j.kind, j.clients, j.goroutines,
		j.names, j.name, j.writeEvery, permits, int64(j.section), int64(j.warmUp), int64(j.duration), int64(grace)); err != nil {
		return t, err
	}
	for {
		line, err := vm.out.ReadString('\n')
		if err != nil {
			return t, fmt.Errorf("the JVM ended or hung: %w", err)
		}
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		n, _ := strconv.ParseInt(rest, 10, 64) // 0 for the words that take no number
		switch word {
		case "begin":
			j.begin()
		case "end":
			j.end()
			t.elapsed = time.Duration(n)
		case "cycles":
			t.cycles = append(t.cycles, int(n))
		case "wait":
			t.waits = append(t.waits, time.Duration(n))
		case "failure":
			t.failure = errors.New(rest)
		case "overlaps":
			t.overlaps = int(n)
			return t, nil
		default:
			return t, fmt.Errorf("the JVM said %q", line)
		}
	}
}
