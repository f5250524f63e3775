package cli

import (
	"os"
	"strings"

	"github.com/redlatch/redlatch/internal/cli/crontab"
)

// A cronFlag is a flag's value in the form of a crontab's times. Its schedule is nil unless the flag is given.
type cronFlag struct {
	expression string
	schedule   *crontab.Schedule
}

func (c *cronFlag) Set(text string) (err error) {
	c.expression = strings.Trim(text, blanks+quotes)
	c.schedule, err = crontab.Parse(c.expression, strings.Trim(os.Getenv(crontab.ZoneVariable), blanks+quotes))
	return err
}

func (c *cronFlag) String() string { return c.expression }
func (c *cronFlag) Type() string   { return "expression" }
