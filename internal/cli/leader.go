package cli

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

func newLeader(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "leader NAME",
		Short:             "Say who leads an election",
		Long:              "Say who leads the election NAME. The exit status is 1 if nobody does.",
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = server.onLocks(func(cmd *cobra.Command, args []string, locks *redlatch.Client) error {
		leader, err := locks.Election(args[0]).Leader(cmd.Context())
		switch {
		case err != nil:
		case *asJSON:
			err = printLeaderJSON(args[0], leader)
		case !leader.Elected:
			fmt.Printf("%s has no leader\n", text.Printable(args[0]))
		default:
			h, table := leader.Holder, newTable(os.Stdout)
			fmt.Fprintf(table, "value:\t%s\nleader:\t%v\nlabel:\t%s\nstate:\t%s\nage:\t%s\ntoken:\t%d\n",
				text.Visible(leader.Value), h, text.Optional(h.Label), text.State(h), text.Ago(h.Since, time.Now()), leader.Token)
			err = table.Flush()
		}
		if err == nil && !leader.Elected {
			return &exitError{status: exitNo}
		}
		return err
	})
	return cmd
}

func printLeaderJSON(name string, leader redlatch.Leader) error {
	var holder *holderJSON
	if leader.Elected {
		h := holderToJSON(leader.Holder)
		holder = &h
	}
	return printJSON(struct {
		Name    string      `json:"name"`
		Elected bool        `json:"elected"`
		Value   string      `json:"value"`
		Token   int64       `json:"token"`
		Holder  *holderJSON `json:"holder"`
	}{name, leader.Elected, leader.Value, leader.Token, holder})
}
