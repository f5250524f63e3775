package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

const (
	// recordsShown is how many of the latest records a lock's page has.
	recordsShown = 100
	mostLanes    = 12
)

// A timeline has a lane for each process. Places on it are percentages of its width.
type timeline struct {
	From, To time.Time
	Lanes    []*lane
}

type lane struct {
	Process string
	Bars    []bar
	Marks   []bar
}

// A bar is a hold, or with no width a break or a revocation.
type bar struct {
	At, Width    float64
	Class, Title string
}

// newTimeline draws each hold that has ended, each remedy, and the holders of now.
func newTimeline(records []redlatch.Record, holders []redlatch.Holder, now time.Time) timeline {
	// A present holder is drawn as a record of a hold that ends now.
	records = slices.Clone(records)
	for _, h := range holders[:min(len(holders), mostLanes)] {
		if !h.Since.IsZero() {
			records = append(records, redlatch.Record{Time: now, Type: "held", Holder: h, Held: now.Sub(h.Since)})
		}
	}
	t := timeline{From: now.Add(-time.Second), To: now}
	for _, r := range records {
		if began := r.Time.Add(-r.Held); began.Before(t.From) {
			t.From = began
		}
		if r.Time.After(t.To) {
			t.To = r.Time // Redis's clock is ahead of this one.
		}
	}
	percent := func(d time.Duration) float64 { return 100 * float64(d) / float64(t.To.Sub(t.From)) }

	for _, r := range slices.Backward(records) {
		l := t.laneOf(r.Holder.String())
		if l == nil {
			continue
		}
		title := fmt.Sprintf("%s %s %s", r.Type, text.Held(r), text.Visible(r.Reason))
		if r.Type != redlatch.RecordGrant && r.Type != redlatch.RecordRevoke {
			const thinnest = 0.3
			width := max(percent(r.Held), thinnest)
			l.Bars = append(l.Bars, bar{max(percent(r.Time.Sub(t.From))-width, 0), width, string(r.Type), title})
		}
		if r.Type == redlatch.RecordGrant || r.Type == redlatch.RecordRevoke || r.Type == redlatch.RecordBreak {
			l.Marks = append(l.Marks, bar{At: percent(r.Time.Sub(t.From)), Class: string(r.Type), Title: title})
		}
	}
	slices.SortFunc(t.Lanes, func(a, b *lane) int { return strings.Compare(a.Process, b.Process) })
	return t
}

// laneOf returns nil if there is no room for another.
func (t *timeline) laneOf(process string) *lane {
	if i := slices.IndexFunc(t.Lanes, func(l *lane) bool { return l.Process == process }); i >= 0 {
		return t.Lanes[i]
	} else if len(t.Lanes) == mostLanes {
		return nil
	}
	t.Lanes = append(t.Lanes, &lane{Process: process})
	return t.Lanes[len(t.Lanes)-1]
}
