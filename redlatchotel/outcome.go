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

// isFault is false for a busy lock, which is an answer.
func isFault(err error) bool { return err != nil && !errors.Is(err, redlatch.ErrBusy) }

func describe(err error) []attribute.KeyValue {
	switch {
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
