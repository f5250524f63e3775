//go:build chaos && linux

package history

import "slices"

// An Amnesty is the time in which a grant that Redis has lost can still be live, and the processes
// that no promise covers then. Their holds may conflict with any other during it, and the rest
// must still exclude each other. The token of any hold that starts in it need only be above
// those from before.
type Amnesty struct {
	From, To Instant
	PIDs     []int32
}

// protected returns the holds without those parts of them that an amnesty covers.
func protected(holds []Hold, amnesties []Amnesty) []Hold {
	for _, a := range amnesties {
		var parts []Hold
		for _, h := range holds {
			if !slices.Contains(a.PIDs, h.PID) {
				parts = append(parts, h)
				continue
			}
			before, after := h, h
			before.End, after.Start = min(h.End, a.From), max(h.Start, a.To)
			for _, part := range []Hold{before, after} {
				if part.Start < part.End {
					parts = append(parts, part)
				}
			}
		}
		holds = parts
	}
	return holds
}
