package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/dashboard"
	"github.com/redlatch/redlatch/internal/cli/demo"
	"github.com/redlatch/redlatch/redlatchtest"
)

func newServe(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [PATTERN]",
		Short: "Serve a live web page and Prometheus metrics",
		Long: `Serve a live page of the locks at /, and metrics for Prometheus at /metrics,
until interrupted. It prints its URL. PATTERN is a glob, as for ls.

It changes nothing, and asks for no password: whoever can reach it sees every
name, label and host. All viewers share one scan of the keys, and without
viewers there is none.`,
		Example: `  redlatch serve
  redlatch serve --demo    # sample traffic, with no Redis`,
		Args: nameArgs(0, 1),
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:9479", "the `address` to listen on; port 0 picks a free one")
	var interval time.Duration
	durationVar(cmd.Flags(), &interval, "interval", "", 2*time.Second, "the least pause between scans")
	sample := cmd.Flags().Bool("demo", false, "show sample traffic on an embedded server")
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		switch _, _, err := net.SplitHostPort(*listen); {
		case err != nil:
			return usage("--listen takes HOST:PORT, such as 127.0.0.1:9479, or :9479 for every interface")
		case interval < 100*time.Millisecond:
			return usage("--interval must be at least 100ms")
		case *sample && cmd.Flags().Changed("redis"):
			return usage("--demo has a server of its own, and cannot go with --redis")
		}
		outliveReaders()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()

		open := func() (*connect.Conn, error) { return server.open() }
		if *sample {
			embedded, err := redlatchtest.StartServer(0)
			if err != nil {
				return err
			}
			defer embedded.Close()
			if err := demo.StartTraffic(ctx, embedded.Addr()); err != nil {
				return err
			}
			open = func() (*connect.Conn, error) {
				return connect.Config{URLs: []string{"redis://" + embedded.Addr()}}.Open()
			}
		}
		conn, err := open()
		if err != nil {
			return err
		}
		defer conn.Close()
		config := dashboard.Config{
			Locks: conn.Locks, Pattern: strings.Join(args, ""), Interval: interval, Explain: conn.Explain, Grace: conn.Grace,
			Prefix: server.given.Prefix, Quorum: conn.IsQuorum(),
			Server: strings.Join(each(conn.Targets, func(t connect.Target) string { return t.Label }), ", "),
		}
		if *sample {
			config.Server, config.Prefix = "sample traffic", ""
		}
		return serve(ctx, *listen, config)
	})
	return cmd
}

func serve(ctx context.Context, address string, config dashboard.Config) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another --listen", err)
	}
	config.Loopback = listener.Addr().(*net.TCPAddr).IP.IsLoopback()
	web := &http.Server{Handler: dashboard.New(config), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { web.Close() })()

	fmt.Printf("http://%s/\n", listener.Addr())
	if !config.Loopback {
		say("serving with no password to all who can reach this address")
	}
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
