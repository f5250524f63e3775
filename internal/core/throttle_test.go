package core

import (
	"testing"
	"time"
)

func TestThrottleAllowsTenLooksASecondUntilSomethingChanges(t *testing.T) {
	var d Throttle
	start := Instant(time.Second)
	if d.Unchanged(start); d.Until() > start {
		t.Fatal("one stray message holds the waiter back")
	}
	looks := 0
	for now := start; now.Sub(start) < 10*time.Second; now = now.Add(time.Millisecond) {
		if now >= d.Until() {
			d.Unchanged(now)
			looks++
		}
	}
	if looks < 100 || looks > 110 {
		t.Errorf("a message each millisecond led to %d looks in ten seconds", looks)
	}
	if d.Changed(); d.Until() != 0 {
		t.Error("the waiter is still held back after a change")
	}
}
