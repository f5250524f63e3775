package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
)

// serveWord is the first argument of a Go contender's process. The others are the contender's
// id and the files for its CPU and memory profiles, which may be empty.
const serveWord = "contender"

// serveIfAsked does not return if this process is a contender's.
func serveIfAsked() {
	if len(os.Args) != 5 || os.Args[1] != serveWord {
		return
	}
	err := serve(os.Args[2], &profiles{cpuPath: os.Args[3], memoryPath: os.Args[4]}, os.Stdin, os.Stdout)
	if err != nil {
		log.Fatalf("bench: %s: %v", os.Args[2], err)
	}
	os.Exit(0)
}

// serve runs the jobs that it reads, until its input ends.
func serve(id string, p *profiles, from io.Reader, out io.Writer) (err error) {
	i := slices.IndexFunc(goContenders, func(c contender) bool { return c.id() == id })
	if i < 0 {
		return errors.New("this build has no such contender")
	}
	err = p.start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.finish()) }()

	in := bufio.NewReader(from)
	// If the benchmark has gone, the next read or write below tells.
	announce := func(edge string) {
		fmt.Fprintln(out, edge)
		_, _ = in.ReadString('\n')
	}
	for {
		line, err := in.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		j, err := parseJob(line)
		if err != nil {
			return err
		}
		j.begin = func() {
			announce("begin")
			p.sampleMemory(true)
		}
		j.end = func() {
			p.sampleMemory(false)
			announce("end")
		}
		t, err := runOnNewClients(goContenders[i], j)
		if err != nil {
			return err
		}
		err = writeTally(out, t)
		if err != nil {
			return err
		}
	}
}

// runOnNewClients closes its clients again, so that the process has no call under way while it is
// stopped, and the servers have no idle connections of other contenders.
func runOnNewClients(c contender, j job) (tally, error) {
	// The last job's clients would otherwise count as live heap, and put off the next collection.
	runtime.GC()
	count := j.clients
	if c.role == limit {
		count = 1 // A channel can only be shared, and the other limits gain nothing from more.
	}
	var clients []client
	for range count {
		one, err := c.open(j)
		if err != nil {
			return tally{}, err
		}
		defer one.close()
		clients = append(clients, one)
	}
	return runJob(j, clients), nil
}
