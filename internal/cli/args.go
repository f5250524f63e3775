package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/text"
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

// typedText matches the complaints of cobra and pflag that repeat what was typed. Each part's
// groups are what can be kept.
var typedText = regexp.MustCompile(`(?s)^(?:` +
	`(unknown shorthand flag: '.*?') in -.*|` +
	`(unknown flag: --[\w-]*).*|` +
	`(bad flag syntax).*|` +
	`(unknown command) ` + text.Quotation + `(.*)|` +
	`(invalid argument) ` + text.Quotation + `(?:( for ` + text.Quotation + ` flag: )(?:strconv\.\w+: parsing ` + text.Quotation + `: )?)?(.*))$`)

func withoutTypedText(err error) error {
	groups := typedText.FindStringSubmatch(err.Error())
	if groups == nil {
		return err
	}
	return errors.New(strings.Join(groups[1:], ""))
}

func flagError(_ *cobra.Command, err error) error {
	err = withoutTypedText(err)
	switch err.Error() {
	case "unknown shorthand flag: 'a'", "unknown flag: --password", "unknown flag: --pass":
		return fmt.Errorf("%w; give a password in REDLATCH_PASSWORD or --password-file", err)
	case "unknown shorthand flag: 'u'", "unknown flag: --unlock":
		return fmt.Errorf("%w; a server's URL goes after --redis, and acquire and release lock and unlock in two steps", err)
	case "unknown shorthand flag: 'F'", "unknown flag: --no-fork":
		return fmt.Errorf("%w; redlatch must stay, to renew the lock", err)
	}
	return err
}
