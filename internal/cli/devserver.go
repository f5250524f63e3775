package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/redlatchtest"
)

func newDevServer() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev-server",
		Short: "Serve a stand-in for Redis, to try the commands on",
		Long: `Serve an embedded stand-in for Redis on 127.0.0.1 until interrupted, and print
its URL. It keeps nothing and asks for no password: it is for trying things out.`,
		Args: noArgs,
	}
	port := cmd.Flags().Uint16("port", 6379, "the `port` to listen on; 0 picks a free one")
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		outliveReaders()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		server, err := redlatchtest.StartServer(int(*port))
		if err != nil {
			return fmt.Errorf("%w; choose another --port", err)
		}
		defer server.Close()

		url := "redis://" + server.Addr()
		fmt.Println(url)
		say("serving until Ctrl-C. In another terminal: export REDLATCH_REDIS=%s", url)
		<-ctx.Done()
		return nil
	})
	return cmd
}
