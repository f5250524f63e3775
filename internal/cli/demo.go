package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/demo"
	"github.com/redlatch/redlatch/redlatchtest"
)

func newDemo(server *serverFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch processes oversell a stock, and then not",
		Long: `Separate processes sell a limited stock, first with no lock and then with one,
whose holder is killed on the way. The exit status is 1 if the lock fails them.

It uses an embedded server unless --redis is given. REDLATCH_REDIS alone is not enough.`,
		Args: noArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()

			var config connect.Config
			if cmd.Flags().Changed("redis") {
				var err error
				config, err = server.config()
				if err != nil {
					return err
				}
			} else {
				embedded, err := redlatchtest.StartServer(0)
				if err != nil {
					return err
				}
				defer embedded.Close()
				config.URLs = []string{"redis://" + embedded.Addr()}
			}
			// Nobody can have held the demo's lock before, so the guard would only add a wait and a marker.
			config.RestartGuard = new(time.Duration)
			conn, err := config.Open()
			if err != nil {
				return usage("%w", err)
			}
			defer conn.Close()

			err = demo.Run(ctx, os.Stdout, conn, config)
			if errors.Is(err, demo.ErrWentWrong) {
				return &exitError{exitNo, err}
			}
			return err
		}),
	}
}

func newSeller() *cobra.Command {
	return &cobra.Command{
		Use:    demo.SellerArg,
		Hidden: true,
		RunE:   action(func(*cobra.Command, []string) error { return demo.Sell(os.Stdin, os.Stdout) }),
	}
}
