package redlatchotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"

	"github.com/redlatch/redlatch"
)

// faults give each error its redlatch.outcome and its error.type. The first that matches counts.
var faults = []struct {
	err                error
	outcome, errorType string
}{
	{redlatch.ErrLost, "lost", "lost"},
	{redlatch.ErrUnavailable, "unavailable", "unavailable"},
	{redlatch.ErrNotReplicated, "not_replicated", "not_replicated"},
	{context.Canceled, "canceled", "canceled"},
	{context.DeadlineExceeded, "canceled", "timeout"},
	{redlatch.ErrDeadlock, "error", "deadlock"},
	{redlatch.ErrWrongKind, "error", "wrong_kind"},
	{redlatch.ErrInvalid, "error", "invalid"},
	{redlatch.ErrNotHeld, "error", "not_held"},
	{redlatch.ErrClosed, "error", "closed"},
}

// isFault is false for a busy lock and for another caller's kept failure, which are answers.
func isFault(err error) bool {
	return err != nil && !errors.Is(err, redlatch.ErrBusy) && !errors.Is(err, redlatch.ErrFailed)
}

// describe is told whether a call has found a result, since that and a grant both have no error.
func describe(err error, found bool) []attribute.KeyValue {
	switch {
	case errors.Is(err, redlatch.ErrFailed):
		return []attribute.KeyValue{outcomeKey.String("found_failure")}
	case found:
		return []attribute.KeyValue{outcomeKey.String("found")}
	case err == nil:
		return []attribute.KeyValue{outcomeKey.String("ok")}
	case !isFault(err):
		return []attribute.KeyValue{outcomeKey.String("busy")}
	}
	for _, f := range faults {
		if errors.Is(err, f.err) {
			return []attribute.KeyValue{outcomeKey.String(f.outcome), errorTypeKey.String(f.errorType)}
		}
	}
	return []attribute.KeyValue{outcomeKey.String("error"), errorTypeKey.String("_OTHER")}
}
