package redlatch

import (
	"time"

	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/store"
)

// OnceStatus is the state of a [Once] at one moment. At most one of Running, Done and Failed is
// true. If none is, the next call runs the work.
type OnceStatus struct {
	Running bool // somebody holds its mutex
	Done    bool // a success counts
	Failed  bool // a failure counts, by [KeepFailure]
	// Value is the result of the success, and Failure the text of the failure's error.
	Value   []byte
	Failure string
	// By is who runs the work, or who has succeeded or failed.
	By Holder
	// Ended is when that was, and Until for how long it counts. Both are by Redis's clock. Ended is zero
	// for a success that was stored without its time.
	Ended, Until time.Time
}

// judged returns which of a lock's runs counts now by the policy. It has no Value.
func judged(s store.Status, policy once.Policy) OnceStatus {
	verdict := policy.Judge(s.Runs, s.ServerTime)
	if verdict.Run == nil {
		return OnceStatus{}
	}
	status := OnceStatus{Done: !verdict.Failed, Failed: verdict.Failed, By: newHolder(verdict.Owner), Until: time.UnixMilli(verdict.CountsUntil)}
	if verdict.EndedAt != 0 {
		status.Ended = time.UnixMilli(verdict.EndedAt)
	}
	if verdict.Failed {
		status.Failure = verdict.Value
	}
	return status
}

// peeked is judged with the Value, and with the runner if no run counts.
func peeked(s store.Status, policy once.Policy) OnceStatus {
	status := judged(s, policy)
	switch {
	case status.Done:
		status.Value = []byte(s.Runs.Succeeded.Value)
	case status.Failed:
	case len(s.Holders) > 0:
		status.Running, status.By = true, holderOf(s.Holders[0], time.Now().Round(0))
	case s.State == store.Plain:
		status.Running = true
	}
	return status
}
