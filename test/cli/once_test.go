//go:build unix

package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
)

// keepFailure leaves a failure with this text, as a Go caller can and the command cannot.
func keepFailure(t *testing.T, locks *redlatch.Client, name, label, text string) {
	t.Helper()
	failure := errors.New(text)
	once := locks.Once(name, time.Hour, redlatch.KeepFailure(time.Hour), redlatch.Label(label))
	_, err := once.Do(t.Context(), func(context.Context) error { return failure })
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}
}

func TestAKeptFailureIsNotTakenForABusyLock(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	keepFailure(t, locks, "WithReplicas", "a\tb", "LOADING \x1b[2J\nby: nobody")
	const quoted = `"LOADING \\x1b\[2J\\nby: nobody"`

	refused := u.run(75, "run", "-E", "0", "--once-per", "520w", "WithReplicas", "--", "echo", "ran")
	refused.stdout.has(`^$`)
	refused.stderr.has(quoted + `\nredlatch: to let it run again: redlatch forget WithReplicas\n$`)
	u.run(0, "show", "WithReplicas").stdout.has(`\nfailed: .*\nby: .*\nlabel: +"a\\tb"\nerror: +` + quoted + `\ncounts until: `)
	u.run(0, "show", "--json", "WithReplicas").stdout.has(`"outcome":"failed","failure":"LOADING `)
	u.run(0, "__complete", "forget", "With").stdout.has(`^WithReplicas\n`)
	u.run(0, "forget", "WithReplicas").stdout.has(`^forgot that WithReplicas failed on `)
	u.run(0, "run", "--once-per", "520w", "WithReplicas", "--", "true")
}

func TestTheLineThatShowSuggestsForgetsJustThatName(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	const prefix = "my app:"
	for _, name := range []string{"-x", `it's \' $(touch hit) *`, "a\n\x1b\xff'1; touch hit"} {
		u.run(0, "run", "--prefix", prefix, "--once-per", "520w", "--", name, "--", "true")
		_, line, _ := strings.Cut(u.run(0, "show", "--prefix", prefix, "--", name).stdout.String(), "to let it run again: ")
		u.spawn(u.command("bash", "-c", line)).exits(0).stdout.has(`^forgot that [ -~]*\n$`)
		if u.exists("hit") || strings.ContainsAny(strings.TrimSuffix(line, "\n"), "\n\x1b") {
			t.Errorf("%q is not just text in %q", name, line)
		}
	}
}
