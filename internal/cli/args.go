package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
)

// The complaints here never repeat what was typed, which may be a password in the wrong place.

// exactly requires n arguments, which are what is described.
func exactly(n int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}

var noArgs = exactly(0, "no arguments; a server's URL goes after --redis")

// nameArgs requires from least to most names or patterns.
func nameArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) (err error) {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%d arguments do not fit %q", len(args), cmd.Use)
		}
		for _, name := range args {
			err = cmp.Or(err, checkName(name))
		}
		return err
	}
}

// gluedValue is the rest of a word such as -aSECRET in pflag's complaints.
var gluedValue = regexp.MustCompile(`(?s)^(unknown shorthand flag: '.*?') in -.*|^(bad flag syntax).*`)

func flagError(_ *cobra.Command, err error) error {
	message := gluedValue.ReplaceAllString(err.Error(), "$1$2")
	switch message {
	case "unknown shorthand flag: 'a'", "unknown flag: --password", "unknown flag: --pass":
		return errors.New(message + "; give a password in REDLATCH_PASSWORD or --password-file")
	case "unknown shorthand flag: 'u'", "unknown flag: --unlock":
		return errors.New(message + "; a server's URL goes after --redis, and acquire and release lock and unlock in two steps")
	case "unknown shorthand flag: 'F'", "unknown flag: --no-fork":
		return errors.New(message + "; redlatch must stay, to renew the lock")
	case err.Error():
		return err
	}
	return errors.New(message)
}
