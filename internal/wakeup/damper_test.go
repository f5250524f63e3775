package wakeup

import (
	"testing"
	"time"
)

func TestDamperAllowsTenLooksASecondUntilSomethingChanges(t *testing.T) {
	var d Damper
	start := time.Unix(1, 0)
	if d.Unchanged(start); d.Until().After(start) {
		t.Fatal("one stray message holds the waiter back")
	}
	looks := 0
	for now := start; now.Sub(start) < 10*time.Second; now = now.Add(time.Millisecond) {
		if !now.Before(d.Until()) {
			d.Unchanged(now)
			looks++
		}
	}
	if looks < 100 || looks > 110 {
		t.Errorf("a message each millisecond led to %d looks in ten seconds", looks)
	}
	if d.Changed(); !d.Until().IsZero() {
		t.Error("the waiter is still held back after a change")
	}
}
