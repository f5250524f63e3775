package store

import "time"

// This file has the types for work that is done once. Their times are the server's, in milliseconds.

// A Finish is what a run is to leave with its release.
type Finish struct {
	Failed bool
	// Value is the result, or the text of the error.
	Value    string
	CalledAt int64
	// It counts for Keep, and for those who call before Until. Either may be zero, for no such limit.
	Keep  time.Duration
	Until int64
}

// A Run is what a Finish has left.
type Run struct {
	// ID tells it from every other run.
	ID           string
	Owner, Value string
	// CalledAt and EndedAt are zero for a result of stored format 2, which has only Until.
	CalledAt, EndedAt int64
	// Until is by the period of the caller that ran it.
	Until int64
}

// Runs are the last run that succeeded, and a later one that failed. Either may be nil.
type Runs struct{ Succeeded, Failed *Run }

// IDs names the runs, for a request.
func (r Runs) IDs() (ids string) {
	for _, run := range [...]*Run{r.Succeeded, r.Failed} {
		if run != nil {
			ids += run.ID + ";"
		}
	}
	return ids
}
