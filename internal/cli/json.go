package cli

import (
	"encoding/json"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// The types here are a published format: add to them, and change nothing.

type lockJSON struct {
	Name        string        `json:"name"`
	Locked      bool          `json:"locked"`
	Kind        redlatch.Kind `json:"kind"`
	Holders     []holderJSON  `json:"holders"`
	LeaseLeftMS int64         `json:"lease_left_ms"`
	Waiters     int           `json:"waiters"`
	Limit       int           `json:"limit"`
	Queue       []waiterJSON  `json:"queue"`
	GraceMS     int64         `json:"grace_ms"`
}

type holderJSON struct {
	Owner        string               `json:"owner"`
	Host         string               `json:"host"`
	PID          int                  `json:"pid"`
	Count        int                  `json:"count"`
	LeaseLeftMS  int64                `json:"lease_left_ms"`
	Label        string               `json:"label"`
	State        redlatch.HolderState `json:"state"`
	AgeMS        *int64               `json:"age_ms"`
	RenewedAgoMS *int64               `json:"renewed_ago_ms"`
	Revoked      bool                 `json:"revoked"`
	Reason       string               `json:"reason"`
}

type waiterJSON struct {
	Host     string        `json:"host"`
	PID      int           `json:"pid"`
	Label    string        `json:"label"`
	Kind     redlatch.Kind `json:"kind"`
	WaitedMS *int64        `json:"waited_ms"`
}

type recordJSON struct {
	Time   time.Time           `json:"time"`
	Event  redlatch.RecordType `json:"event"`
	Name   string              `json:"name"`
	Kind   redlatch.Kind       `json:"kind"`
	Holder processJSON         `json:"holder"`
	HeldMS int64               `json:"held_ms"`
	By     processJSON         `json:"by"`
	Reason string              `json:"reason"`
}

type onceJSON struct {
	Outcome string      `json:"outcome"`
	Failure string      `json:"failure"`
	By      processJSON `json:"by"`
	Ended   *time.Time  `json:"ended"`
	Until   time.Time   `json:"until"`
}

type processJSON struct {
	Owner string `json:"owner"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	Label string `json:"label"`
}

func lockToJSON(s redlatch.Status) lockJSON {
	return lockJSON{
		s.Name, s.Locked, s.Kind, each(s.Holders, holderToJSON), s.LeaseLeft.Milliseconds(), s.Waiters, s.Limit,
		each(s.Queue, waiterToJSON), s.Grace.Milliseconds(),
	}
}

func holderToJSON(h redlatch.Holder) holderJSON {
	return holderJSON{h.Owner, h.Host, h.PID, h.Count, h.LeaseLeft.Milliseconds(), h.Label, h.State, millisSince(h.Since), millisSince(h.Renewed), h.Revoked, h.Reason}
}

func waiterToJSON(w redlatch.Waiter) waiterJSON {
	return waiterJSON{w.Host, w.PID, w.Label, w.Kind, millisSince(w.Since)}
}

func recordToJSON(r redlatch.Record) recordJSON {
	return recordJSON{r.Time.UTC(), r.Type, r.Name, r.Kind, processToJSON(r.Holder), r.Held.Milliseconds(), processToJSON(r.By), r.Reason}
}

// onceToJSON is nil unless a success or a failure is remembered.
func onceToJSON(s redlatch.OnceStatus) *onceJSON {
	if text.Outcome(s) == "" {
		return nil
	}
	once := &onceJSON{Outcome: text.Outcome(s), Failure: s.Failure, By: processToJSON(s.By), Until: s.Until.UTC()}
	if !s.Ended.IsZero() {
		ended := s.Ended.UTC()
		once.Ended = &ended
	}
	return once
}

func processToJSON(h redlatch.Holder) processJSON {
	return processJSON{h.Owner, h.Host, h.PID, h.Label}
}

// millisSince is nil for a time that is not known.
func millisSince(then time.Time) *int64 {
	if then.IsZero() {
		return nil
	}
	ms := max(time.Since(then), 0).Milliseconds()
	return &ms
}

// each never returns nil, which JSON would give as null.
func each[T, J any](values []T, convert func(T) J) []J {
	out := make([]J, len(values))
	for i, value := range values {
		out[i] = convert(value)
	}
	return out
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func printJSON(value any) error { return json.NewEncoder(os.Stdout).Encode(value) }
