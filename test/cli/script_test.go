//go:build unix

package cli_test

import (
	"errors"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/redlatch/redlatch/redlatchtest"
)

// TestScripts runs testdata/*.txtar, each on an embedded server of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			server, err := redlatchtest.StartServer(0)
			if err != nil {
				return err
			}
			env.Defer(server.Close)
			env.Vars = append(env.Vars, quickExit, "ADDR="+server.Addr(), "REDLATCH_REDIS=redis://"+server.Addr())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS COMMAND... requires exactly that exit status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				var exit *exec.ExitError
				if err := ts.Exec(args[1], args[2:]...); !errors.As(err, &exit) || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("got %v, want exit status %s", err, args[0])
				}
			},
		},
	})
}
