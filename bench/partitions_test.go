package main

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestSharingCountsWhatMovesAndWhatIsSentAtRest(t *testing.T) {
	s := testScale(t)
	s.lease = 1500 * time.Millisecond
	row := sharing{topology: standalone, members: 3, rounds: 1, settle: time.Millisecond}.measure(s, 12)
	column := func(name string) string { return row[slices.Index(sharingColumns, name)] }
	// On a loaded machine a member may miss so short a lease, and then more partitions move.
	var leave, join, crash int
	_, err := fmt.Sscanf(column("Moved: leave, join, crash"), "%d, %d, %d", &leave, &join, &crash)
	must(t, err)
	if min(leave, join, crash) < 4 {
		t.Errorf("%d, %d and %d partitions have moved, where 4 must", leave, join, crash)
	}
	if column("Scripts/s") == "0" || column("Scripts/s") == column("Commands/s") {
		t.Errorf("at rest there are %s scripts and %s commands a second", column("Scripts/s"), column("Commands/s"))
	}
}
