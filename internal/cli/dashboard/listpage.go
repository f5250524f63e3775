package dashboard

import (
	"net/http"

	"github.com/redlatch/redlatch"
)

// The list is this long at most, however many locks and holders there are.
const (
	locksInList   = 200
	holdersInList = 4
	cyclesInList  = 5
	locksInCycle  = 12
)

type listPage struct {
	frame
	Filter string
	ByAge  bool

	Total int
	Locks part[*lock]
	// Silent counts the holders that are not renewing, and Stateless those of whom that is not known.
	Silent, Stateless int
	Waiting           count
	Cycles            part[cycle]
	CutQueues         int
	// NoGrace is why it is not known whether there is a grace period.
	NoGrace string
}

// Locks returns as many as the list names.
func (c cycle) Locks() part[*lock] { return first(locksInCycle, c.locks) }

// Listed returns the holders that the list has room for, with those in a cycle first.
func (l *lock) Listed() part[redlatch.Holder] {
	var listed part[redlatch.Holder]
	for _, inCycle := range []bool{true, false} {
		for _, h := range l.Holders {
			if (l.StepOf(h) != nil) == inCycle {
				listed.add(holdersInList, h)
			}
		}
	}
	return listed
}

func (d *dashboard) serveList(w http.ResponseWriter, r *http.Request) {
	latest := d.scans.get(r.Context(), pageTimeout)
	page := listPage{frame: frameOf(d, "Locks", latest), Filter: r.FormValue("q"), ByAge: r.FormValue("sort") == "age"}
	page.IsList = true
	if s := latest.value; s != nil {
		ordered := s.byContention
		if page.ByAge {
			ordered = s.byAge
		}
		page.Total, page.Locks = len(ordered), matching(ordered, page.Filter, locksInList)
		page.Silent, page.Stateless, page.Waiting = s.states[redlatch.StateNotRenewing], s.states[""], s.waiting.plus(count{Open: d.Quorum})
		page.Cycles, page.CutQueues = first(cyclesInList, s.waits.cycles), s.waits.cutQueues
		page.Grace, page.NoGrace = s.grace, d.cause(s.graceErr)
	}
	render(w, page.status(), "list.html", page)
}
