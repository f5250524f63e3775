package cli

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
)

const (
	defaultURL   = "redis://localhost:6379"
	defaultLease = 30 * time.Second
)

// serverFlags are the global flags, which say where the locks are.
type serverFlags struct {
	set      *pflag.FlagSet
	given    connect.Config
	replicas int
}

func addServerFlags(set *pflag.FlagSet) *serverFlags {
	s := &serverFlags{set: set}
	set.StringArrayVar(&s.given.URLs, "redis", []string{defaultURL}, "the server's `URL`; several times for a quorum")
	set.StringVar(&s.given.Prefix, "prefix", "", "`text` put before each lock's name to make its key")
	set.StringVar(&s.given.User, "user", "", "the ACL user's `name`, if the URL has none")
	set.StringVar(&s.given.CAFile, "tls-ca", "", "PEM `file` of the authorities to trust, in place of the system's")
	set.StringVar(&s.given.CertFile, "tls-cert", "", "PEM `file` of the client certificate")
	set.StringVar(&s.given.KeyFile, "tls-key", "", "PEM `file` of the client certificate's key")
	set.IntVar(&s.replicas, "replicas", 0, "`N` replicas must acknowledge a lock (default 1 where there are any)")
	durationVar(set, &s.given.ReplicaTimeout, "replica-timeout", "", time.Second, "how long to wait for --replicas")
	durationVar(set, &s.given.RestartGuard, "restart-guard", "", 0, "a quorum's server does not vote until it has been up this long")
	for _, name := range []string{"tls-ca", "tls-cert", "tls-key"} {
		_ = cobra.MarkFlagFilename(set, name) // fails only for an unknown flag
	}
	return s
}

// config returns the settings, taking from the environment those that no flag has given.
func (s *serverFlags) config() (connect.Config, error) {
	var err error
	s.set.VisitAll(func(flag *pflag.Flag) {
		variable := "REDLATCH_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		text := os.Getenv(variable)
		if flag.Changed || text == "" {
			return
		}
		values := []string{text}
		if flag.Name == "redis" && strings.TrimSpace(text) != "" {
			values = strings.Fields(text)
		}
		for _, value := range values {
			if setErr := s.set.Set(flag.Name, value); setErr != nil {
				err = usage("%s: %w", variable, setErr)
			}
		}
	})
	config := s.given
	config.Password = os.Getenv("REDLATCH_PASSWORD")
	if s.set.Changed("replicas") {
		config.Replicas = &s.replicas
	} else if s.set.Changed("replica-timeout") {
		err = usage("--replica-timeout needs --replicas")
	}
	return config, err
}

func (s *serverFlags) open(opts ...redlatch.ClientOption) (*connect.Conn, error) {
	config, err := s.config()
	if err != nil {
		return nil, err
	}
	conn, err := config.Open(opts...)
	if err != nil {
		return nil, usage("%w", err)
	}
	return conn, nil
}

// A duration is a flag's value in seconds, as for flock(1), or with a unit.
type duration time.Duration

func durationVar(set *pflag.FlagSet, to *time.Duration, name, short string, value time.Duration, help string) {
	*to = value
	set.VarP((*duration)(to), name, short, help)
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil {
		value, err = time.ParseDuration(text + "s")
	}
	if err != nil || value < 0 {
		return errors.New("want seconds such as 0.5, or a duration such as 90s")
	}
	*d = duration(value)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // for which pflag shows no default
	}
	return time.Duration(*d).String()
}

func (d *duration) Type() string { return "time" }
