package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// This file tells of the stored outcome of a Once, which keeps a job from running though nothing is locked.

// writeOutcome writes nothing unless a success or a failure is remembered.
func (s *serverFlags) writeOutcome(w io.Writer, status redlatch.Status) error {
	once, now := status.Once, time.Now()
	if text.Outcome(once) == "" {
		return nil
	}
	ended := "at a time that is not known"
	if !once.Ended.IsZero() {
		ended = fmt.Sprintf("%s (%s ago)", once.Ended.Format(time.RFC3339), text.Ago(once.Ended, now))
	}
	table := newTable(w)
	fmt.Fprintf(table, "\n%s:\t%s\nby:\t%v\nlabel:\t%s\n", text.Outcome(once), ended, once.By, text.Optional(once.By.Label))
	if once.Failed {
		fmt.Fprintf(table, "error:\t%s\n", text.Visible(once.Failure))
	}
	fmt.Fprintf(table, "counts until:\t%s (in %s)\n", once.Until.Format(time.RFC3339), text.Ago(now, once.Until))
	fmt.Fprintln(table, s.howToForget(status.Name))
	return table.Flush()
}

func (s *serverFlags) howToForget(name string) string {
	return "to let it run again: " + text.ForgetLine(name, s.given.Prefix, s.urlIsTyped)
}
