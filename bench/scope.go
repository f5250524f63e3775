package main

import (
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A scope stands in for the test that the testbed expects.
type scope struct{ cleanups []func() }

type fatal struct{ error }

// inScope runs fn, stops what it started, and returns what it gave to Fatalf.
func inScope(fn func(testbed.TB)) (err error) {
	s := new(scope)
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch r := recover().(type) {
		case nil:
		case fatal:
			err = r.error
		default:
			panic(r)
		}
	}()
	fn(s)
	return nil
}

func (s *scope) Helper()                           {}
func (s *scope) Cleanup(fn func())                 { s.cleanups = append(s.cleanups, fn) }
func (s *scope) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (s *scope) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }
func (s *scope) Skipf(format string, args ...any)  { s.Fatalf(format, args...) }

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "redlatch-bench-")
	must(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func must(t testbed.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
