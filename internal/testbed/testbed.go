// Package testbed starts real Redis or Valkey servers on loopback, alone or
// replicated or clustered, and puts a proxy that delays, drops and cuts in
// front of them. Everything it starts is stopped by the test's cleanup.
//
// The server binary is $REDLATCH_TEST_SERVER, or else redis-server or
// valkey-server on PATH. Without one the test is skipped, or fails if
// REDLATCH_TEST_REQUIRE is 1.
package testbed

import "time"

// TB is the part of testing.TB that the testbed needs, so that a program can
// use it too. Fatalf and Skipf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Logf(format string, args ...any)
	TempDir() string
}

const (
	loopback = "127.0.0.1"

	// patience bounds each wait for a server. It is meant to be reached only
	// when something is broken, however loaded the machine is.
	patience = time.Minute
)

// Eventually polls cond until it is true, and fails the test after timeout.
// what completes the sentence "timed out waiting for".
func Eventually(t TB, timeout time.Duration, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", timeout, what)
		}
		time.Sleep(pause)
	}
}

func must(t TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbed: %s: %v", what, err)
	}
}
