package cli

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/xhit/go-str2duration/v2"
)

var (
	bareNumber    = regexp.MustCompile(`^[+-]?[\d.]+$`)
	lacksLastUnit = regexp.MustCompile(`^[\d.]+[a-z].*\d$`)
	// unitWord is a unit with the spaces around it. Other spaces are errors.
	unitWord = regexp.MustCompile(` *[a-zµ][a-zµ ]*`)
	units    = map[string]string{
		"msec": "ms", "sec": "s", "secs": "s", "second": "s", "seconds": "s", "min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h", "day": "d", "days": "d", "week": "w", "weeks": "w",
	}
)

// A duration is a flag's value in seconds, as for flock(1), or with units.
type duration time.Duration

func durationVar(set *pflag.FlagSet, to *time.Duration, name, short string, value time.Duration, help string) {
	*to = value
	set.VarP((*duration)(to), name, short, help)
}

func (d *duration) Set(text string) error {
	text = strings.TrimSpace(text)
	if bareNumber.MatchString(text) {
		text += "s"
	}
	text = unitWord.ReplaceAllStringFunc(text, func(word string) string {
		word = strings.TrimSpace(word)
		if units[word] != "" {
			return units[word]
		}
		return word
	})
	value, err := str2duration.ParseDuration(text)
	if err != nil && lacksLastUnit.MatchString(text) {
		return errors.New("ambiguous: give the last number a unit, as in 1h30m")
	} else if err != nil || value < 0 {
		return errors.New("want seconds such as 0.5, or a time such as 90s, 5min, 1h30m or 1d")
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
