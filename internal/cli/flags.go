package cli

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/core"
)

const (
	defaultURL   = "redis://localhost:6379"
	defaultLease = 30 * time.Second
	maxLabel     = 256
)

// serverFlags are the global flags, which say where the locks are.
type serverFlags struct {
	set          *pflag.FlagSet
	given        connect.Config
	replicas     int
	restartGuard time.Duration
	// urlIsTyped is true if --redis is on the command line, so that the next command needs it too.
	urlIsTyped bool
	// opened is the last connection, which knows more about its errors than they say.
	opened *connect.Conn
}

func addServerFlags(set *pflag.FlagSet) *serverFlags {
	s := &serverFlags{set: set}
	set.StringArrayVar(&s.given.URLs, "redis", []string{defaultURL}, "the server's `URL`; several times for a quorum")
	set.StringVar(&s.given.Prefix, "prefix", "", "`text` put before each lock's name to make its key")
	set.StringVar(&s.given.User, "user", "", "the ACL user's `name`, if the URL has none")
	set.StringVar(&s.given.Password.File, "password-file", "", "`file` with the password, if the URL has none")
	set.StringVar(&s.given.SentinelPassword.File, "sentinel-password-file", "", "`file` with the Sentinels' password, if it is not the primary's")
	set.StringVar(&s.given.CAFile, "tls-ca", "", "PEM `file` of the authorities to trust, in place of the system's")
	set.StringVar(&s.given.CertFile, "tls-cert", "", "PEM `file` of the client certificate")
	set.StringVar(&s.given.KeyFile, "tls-key", "", "PEM `file` of the client certificate's key")
	set.IntVar(&s.replicas, "replicas", 0, "`N` replicas must acknowledge a lock (default all that keep up, and at least 1 where there are any)")
	durationVar(set, &s.given.ReplicaTimeout, "replica-timeout", "", time.Second, "how long to wait for --replicas")
	durationVar(set, &s.restartGuard, "restart-guard", "", 0,
		"grant nothing for this long after Redis has lost data; 0 turns the guard off (default from 0.75s to a lease)")
	for _, name := range []string{"password-file", "sentinel-password-file", "tls-ca", "tls-cert", "tls-key"} {
		_ = cobra.MarkFlagFilename(set, name) // fails only for an unknown flag
	}
	return s
}

// config returns the settings, taking from the environment those that no flag has given.
func (s *serverFlags) config() (config connect.Config, err error) {
	// Before the environment is taken, a flag that has changed is one from the command line.
	s.urlIsTyped = s.set.Changed("redis")
	err = cmp.Or(s.takePassword(&s.given.Password, "password"), s.takePassword(&s.given.SentinelPassword, "sentinel-password"))
	s.set.VisitAll(func(flag *pflag.Flag) { err = cmp.Or(err, s.takeFromEnvironment(flag)) })
	err = cmp.Or(err, refuseStray("--prefix", s.given.Prefix, fileMarks))
	if err != nil {
		return config, err
	}
	config = s.given
	config.URLs = each(config.URLs, func(url string) string { return strings.Trim(url, blanks+quotes) })
	config.User = strings.Trim(config.User, blanks)
	switch {
	case s.set.Changed("replicas"):
		config.Replicas = &s.replicas
	case s.set.Changed("replica-timeout"):
		return config, usage("--replica-timeout needs --replicas")
	}
	if s.set.Changed("restart-guard") {
		if s.restartGuard != 0 && (s.restartGuard < core.MinLease || s.restartGuard > core.MaxLease) {
			return config, usage("--restart-guard must be 0, or between %v and 30 days", core.MinLease)
		}
		config.RestartGuard = &s.restartGuard
	}
	return config, nil
}

func variableFor(flag string) string {
	return "REDLATCH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// takePassword reads the variable of a password, which has no flag since ps would show that.
func (s *serverFlags) takePassword(to *connect.Password, name string) error {
	variable, fileFlag := variableFor(name), name+"-file"
	to.Text = strings.Trim(os.Getenv(variable), fileMarks)
	switch {
	case s.set.Changed(fileFlag) && to.File == "":
		return usage("--%s is empty, as happens when a variable is not set", fileFlag)
	case !s.set.Changed(fileFlag) && to.Text != "" && strings.Trim(os.Getenv(variableFor(fileFlag)), blanks+quotes) != "":
		return usage("set only one of %s and %s", variable, variableFor(fileFlag))
	}
	return nil
}

func (s *serverFlags) takeFromEnvironment(flag *pflag.Flag) error {
	variable := variableFor(flag.Name)
	text := os.Getenv(variable)
	values := []string{strings.Trim(text, blanks+quotes)}
	switch {
	case flag.Changed || text == "":
		return nil
	case flag.Name == "prefix":
		if err := refuseStray(variable, text, blanks+quotes); err != nil {
			return err
		}
	case flag.Name == "redis" && values[0] != "":
		values = strings.Fields(values[0])
	case flag.Name != "redis" && values[0] == "":
		return nil
	}
	for _, value := range values {
		if err := s.set.Set(flag.Name, value); err != nil {
			return usage("%s: %w", variable, withoutTypedText(err))
		}
	}
	return nil
}

func (s *serverFlags) open(opts ...redlatch.ClientOption) (*connect.Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	s.opened, err = config.Open(append(opts, redlatch.WithOperator(userName()))...)
	if err != nil {
		return nil, usage("%w", err)
	}
	return s.opened, nil
}

// onLocks is action for a command that needs only a client.
func (s *serverFlags) onLocks(fn func(*cobra.Command, []string, *redlatch.Client) error) func(*cobra.Command, []string) error {
	return action(func(cmd *cobra.Command, args []string) error {
		conn, err := s.open()
		if err != nil {
			return err
		}
		defer conn.Close()
		return fn(cmd, args, conn.Locks)
	})
}

// userName is who runs this process, or has run it through sudo.
func userName() string {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return shortened(cmp.Or(os.Getenv("SUDO_USER"), name))
}

func shortened(label string) string { return label[:min(len(label), maxLabel)] }
