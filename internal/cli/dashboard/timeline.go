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
	mostLanes = 12
	// thinnest is the least width of a bar, so that a brief hold can be seen.
	thinnest = 0.3
)

// A timeline has a lane for each of the latest processes, and one that all others share. Places on
// it are percentages of its width.
type timeline struct {
	From, To time.Time
	Lanes    []*lane
	// Undrawn counts the present holders that it lacks.
	Undrawn int
}

type lane struct {
	Process string
	Bars    []bar
	Marks   []bar
}

// A bar is a hold, or with no width a grant or an intervention.
type bar struct {
	At, Width    float64
	Class, Title string
}

// newTimeline draws each hold that has ended, each intervention, and the holders of now.
func newTimeline(h history, holders []redlatch.Holder, now time.Time) timeline {
	t := timeline{From: now.Add(-time.Second), To: now}
	// A present holder is drawn as a record of a hold that ends now.
	var records []redlatch.Record
	for i, holder := range holders {
		if holder.Since.IsZero() || i >= holdersInPage {
			t.Undrawn++
		} else {
			records = append(records, redlatch.Record{Time: now, Type: "held", Holder: holder, Held: now.Sub(holder.Since)})
		}
	}
	records = append(records, h.Records...)
	for _, r := range records {
		if began := r.Time.Add(-r.Held); began.Before(t.From) {
			t.From = began
		}
		if r.Time.After(t.To) {
			t.To = r.Time // Redis's clock is ahead of this one.
		}
	}
	// Before this the lock would look free, for the lack of the records that have been left out.
	if h.wholeSince.After(t.From) && h.wholeSince.Before(t.To) {
		t.From = h.wholeSince
	}
	records = slices.DeleteFunc(records, func(r redlatch.Record) bool { return r.Time.Before(t.From) })

	lanes := t.addLanes(records)
	// The oldest are drawn first, so that the bar of a hold's end covers that of its revocation.
	for _, r := range slices.Backward(records) {
		t.draw(lanes[who(r.Holder)], r)
	}
	return t
}

// addLanes takes records that are newest first, and returns the lane of each one's process.
func (t *timeline) addLanes(records []redlatch.Record) map[string]*lane {
	lanes, others := make(map[string]*lane), new(lane)
	for _, r := range records {
		process := who(r.Holder)
		switch {
		case lanes[process] != nil:
		case len(t.Lanes) == mostLanes:
			lanes[process] = others
		default:
			lanes[process] = &lane{Process: process}
			t.Lanes = append(t.Lanes, lanes[process])
		}
	}
	slices.SortFunc(t.Lanes, func(a, b *lane) int { return strings.Compare(a.Process, b.Process) })
	if more := len(lanes) - len(t.Lanes); more > 0 {
		others.Process = fmt.Sprintf("and %d more", more)
		t.Lanes = append(t.Lanes, others)
	}
	return lanes
}

func (t *timeline) draw(on *lane, r redlatch.Record) {
	place := func(at time.Time) float64 { return max(100*float64(at.Sub(t.From))/float64(t.To.Sub(t.From)), 0) }
	end := place(r.Time)
	title := fmt.Sprint(text.Visible(who(r.Holder)), ": ", text.Visible(string(r.Type)), " ", text.Held(r), " ", text.Visible(r.Reason))
	// What is forgotten is the outcome of a hold, which may have ended long before.
	if r.Type != redlatch.RecordGrant && r.Type != redlatch.RecordForget {
		width := max(end-place(r.Time.Add(-r.Held)), thinnest)
		on.Bars = append(on.Bars, bar{max(end-width, 0), width, string(r.Type), title})
	}
	if r.Type == redlatch.RecordGrant || text.IsIntervention(r) {
		on.Marks = append(on.Marks, bar{At: end, Class: string(r.Type), Title: title})
	}
}
