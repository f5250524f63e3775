// Package crontab reads the times of a crontab's line, and gives the moments at which cron(8) would run it.
package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Small container images and Windows have no zone files.

	"github.com/robfig/cron/v3"
)

// The complaints here never repeat what was typed, which may be a password in the wrong place. So
// none of the cron library's is passed on.

// ZoneVariable names the zone in a crontab, before an expression or in the environment.
const ZoneVariable = "CRON_TZ"

// fields are those of an expression, in order.
var fields = []struct{ name, values string }{
	{"minute", "0-59"},
	{"hour", "0-23"},
	{"day of the month", "1-31"},
	{"month", "1-12 or jan-dec"},
	{"day of the week", "0-7 or sun-sat"},
}

// Parse reads five fields, or a word such as @daily. Its zone is the one that a leading CRON_TZ=
// names, or else zoneName, or the local one if that is empty.
func Parse(expression, zoneName string) (*Schedule, error) {
	words, source := strings.Fields(expression), "the variable "+ZoneVariable
	if len(words) > 0 {
		key, value, assigns := strings.Cut(words[0], "=")
		// Kubernetes and other users of the cron library also take TZ=.
		if assigns && (key == ZoneVariable || key == "TZ") {
			words, zoneName, source = words[1:], strings.Trim(value, `"'`), key+"="
			if zoneName == "" {
				return nil, fmt.Errorf("no zone directly after %s, as happens when a variable is empty", source)
			}
		}
	}
	zone, err := loadZone(zoneName)
	if err != nil {
		return nil, fmt.Errorf("%s names no known zone: want a name such as Europe/London or UTC, with its capitals", source)
	}
	ticks, err := parseTimes(strings.Fields(strings.ToLower(strings.Join(words, " "))))
	if err != nil {
		return nil, err
	}
	s := &Schedule{ticks: ticks, zone: zone, atFixedTimes: hasFixedTimes(words)}
	if s.Next(time.Now()).IsZero() {
		return nil, errors.New("it never comes due, since none of its months has such a day")
	}
	return s, nil
}

func loadZone(name string) (*time.Location, error) {
	if name == "" {
		return time.Local, nil
	}
	return time.LoadLocation(name)
}

func parseTimes(words []string) (cron.Schedule, error) {
	switch {
	case len(words) > 0 && strings.HasPrefix(words[0], "@"):
		return parseWord(words)
	case len(words) < len(fields):
		return nil, fmt.Errorf("want five fields in one pair of quotes, such as '30 2 * * *', and not %d", len(words))
	case len(words) > len(fields):
		return nil, fmt.Errorf("want five fields, such as '30 2 * * *', and not %d: leave out seconds, a year, a user and the command", len(words))
	}
	words[len(words)-1] = withSundayAsZero(words[len(words)-1])
	for i, field := range fields {
		// Each field is tried alone, so that the complaint can name it. The library takes a bare comma for an empty list.
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[i] = words[i]
		_, err := cron.ParseStandard(strings.Join(alone, " "))
		if err != nil || strings.Trim(words[i], ",") == "" {
			return nil, fmt.Errorf("field %d, the %s, takes %s: as a value, a rising range, a list or *, and with an optional /step", i+1, field.name, field.values)
		}
	}
	// To cron(8) a day field is unrestricted only if it begins with a star. To the library, a star anywhere makes it so.
	words[2], words[4] = strings.ReplaceAll(words[2], ",*", ",1-31"), strings.ReplaceAll(words[4], ",*", ",0-6")
	return cron.ParseStandard(strings.Join(words, " "))
}

func parseWord(words []string) (cron.Schedule, error) {
	if words[0] == "@every" {
		return nil, errors.New("@every counts from whenever it is asked, so hosts would not agree on its ticks: use --once-per")
	}
	ticks, err := cron.ParseStandard(strings.Join(words, " "))
	if err != nil {
		return nil, errors.New("want just one of @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually, or five fields")
	}
	return ticks, nil
}

// hasFixedTimes is cron(8)'s test for a job that runs once at each of its times of day, however the clocks change.
func hasFixedTimes(words []string) bool {
	if len(words) == 1 {
		return !strings.EqualFold(words[0], "@hourly")
	}
	return !strings.HasPrefix(words[0], "*") && !strings.HasPrefix(words[1], "*")
}

var (
	weekdays = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
	// untilSunday matches a range that ends on Sunday. Its groups are the first day and the step.
	untilSunday = regexp.MustCompile(`^(0?[0-6]|` + strings.Join(weekdays, "|") + `)-(?:0?7|sun)(?:/([1-9]\d?))?$`)
	onlySunday  = regexp.MustCompile(`^(0?7|0?7-0?7|(0?[07]|sun)-sun)$`)
)

// withSundayAsZero rewrites a list of weekdays for the cron library, whose week ends on Saturday. In a crontab Sunday is 7 too.
func withSundayAsZero(list string) string {
	const sunday = 7
	items := strings.Split(list, ",")
	for i, item := range items {
		groups := untilSunday.FindStringSubmatch(item)
		if onlySunday.MatchString(item) {
			items[i] = "0"
		} else if groups != nil {
			first, err := strconv.Atoi(groups[1])
			if err != nil {
				first = slices.Index(weekdays, groups[1])
			}
			step, _ := strconv.Atoi(groups[2]) // It is 0 if there is none.
			var days []string
			for day := first; day <= sunday; day += max(step, 1) {
				days = append(days, weekdays[day%sunday])
			}
			items[i] = strings.Join(days, ",")
		}
	}
	return strings.Join(items, ",")
}
