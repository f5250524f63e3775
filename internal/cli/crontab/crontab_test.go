package crontab

import (
	"strings"
	"testing"
	"time"
)

// ticksAfter returns n ticks as their zone's clocks show them.
func ticksAfter(t *testing.T, expression, zone, from string, n int, layout string) string {
	t.Helper()
	s, err := Parse(expression, zone)
	if err != nil {
		t.Fatalf("%q: %v", expression, err)
	}
	at, err := time.Parse(time.RFC3339, from)
	if err != nil {
		t.Fatal(err)
	}
	var ticks []string
	for range n {
		at = s.Next(at)
		ticks = append(ticks, at.Format(layout))
	}
	return strings.Join(ticks, ", ")
}

func TestTheClocksChangeAsForCron(t *testing.T) {
	const spring, autumn = "2027-03-27T00:00:00Z", "2027-10-30T00:00:00Z"
	for _, c := range []struct{ name, zone, expression, from, want string }{
		{"midnight", "Europe/London", "@daily", spring, "28 00:00+0000, 29 00:00+0100, 30 00:00+0100"},
		{"a skipped time", "Europe/London", "30 1 * * *", spring, "27 01:30+0000, 28 02:00+0100, 29 01:30+0100"},
		{"the first skipped time", "Europe/London", "0 1 * * *", spring, "27 01:00+0000, 28 02:00+0100, 29 01:00+0100"},
		{"skipped times share a tick", "Europe/London", "0,30 1,2 28 * *", spring, "28 02:00+0100, 28 02:30+0100, 28 01:00+0100"},
		{"a skipped time on another day", "Europe/London", "30 1 * * mon", spring, "29 01:30+0100, 05 01:30+0100, 12 01:30+0100"},
		{"a skipped time a year ahead", "Europe/London", "30 1 28 3 *", "2026-04-01T00:00:00Z", "28 02:00+0100, 28 01:30+0100, 28 01:30+0100"},
		{"a skipped midnight", "America/Santiago", "@daily", "2024-09-07T00:00:00Z", "07 00:00-0400, 08 01:00-0300, 09 00:00-0300"},
		{"a skipped half hour", "Australia/Lord_Howe", "15 2 * * *", "2024-10-04T00:00:00Z", "05 02:15+1030, 06 02:30+1100, 07 02:15+1100"},
		{"a repeated time", "Europe/London", "30 1 * * *", autumn, "30 01:30+0100, 31 01:30+0100, 01 01:30+0000"},
		{"from within the repeated hour", "Europe/London", "30 1,2 * * *", "2027-10-31T01:10:00Z", "31 02:30+0000, 01 01:30+0000, 01 02:30+0000"},
		{"every hour in spring", "Europe/London", "30 * * * *", "2027-03-28T00:00:00Z", "28 00:30+0000, 28 02:30+0100, 28 03:30+0100"},
		{"every hour in autumn", "Europe/London", "@hourly", "2027-10-30T23:30:00Z", "31 01:00+0100, 31 01:00+0000, 31 02:00+0000"},
		{"minutes of a repeated hour", "Europe/London", "*/30 1 * * *", "2027-10-31T00:10:00Z", "31 01:30+0100, 31 01:00+0000, 31 01:30+0000"},
		{"the end of a leap year", "Europe/London", "0 12 * * *", "2040-12-30T00:00:00Z", "30 12:00+0000, 31 12:00+0000, 01 12:00+0000"},
	} {
		got := ticksAfter(t, c.expression, c.zone, c.from, 3, "02 15:04-0700")
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestSundayIsSevenToo(t *testing.T) {
	for days, want := range map[string]string{
		"7": "Sun, Sun, Sun", "07": "Sun, Sun, Sun", "sun-sun": "Sun, Sun, Sun", "3,7": "Wed, Sun, Wed", "6-7": "Sat, Sun, Sat",
		"FRI-SUN": "Fri, Sat, Sun", "0-7": "Mon, Tue, Wed", "1-7/3": "Mon, Thu, Sun", "4-7/2": "Thu, Sat, Thu", "*/7": "Sun, Sun, Sun",
	} {
		got := ticksAfter(t, "0 12 * * "+days, "UTC", "2027-01-04T00:00:00Z", 3, "Mon")
		if got != want {
			t.Errorf("%s: got %s, want %s", days, got, want)
		}
	}
}

func TestADayThatMatchesEitherRestrictedFieldIsDue(t *testing.T) {
	for expression, want := range map[string]string{"0 12 * * mon": "04, 11, 18", "0 12 6 * mon": "04, 06, 11", "0 12 1,* * mon": "04, 05, 06"} {
		got := ticksAfter(t, expression, "UTC", "2027-01-04T00:00:00Z", 3, "02")
		if got != want {
			t.Errorf("%s: got %s, want %s", expression, got, want)
		}
	}
}

func TestTheZoneBeforeAnExpressionWins(t *testing.T) {
	for expression, want := range map[string]string{
		"0 0 * * *":                           "00:00+0900",
		"CRON_TZ=Asia/Kolkata 0 0 * * *":      "00:00+0530",
		" TZ='Asia/Kolkata'\t0  0\u00a0* * *": "00:00+0530",
		"CRON_TZ=Asia/Kolkata\n@Daily":        "00:00+0530",
	} {
		got := ticksAfter(t, expression, "Asia/Tokyo", "2027-01-04T00:00:00Z", 1, "15:04-0700")
		if got != want {
			t.Errorf("%q: got %s, want %s", expression, got, want)
		}
	}
}

func TestARefusalNamesItsCauseAndRepeatsNothing(t *testing.T) {
	for expression, want := range map[string]string{
		"":                         "five fields in one pair of quotes",
		"secret":                   "five fields in one pair of quotes",
		"CRON_TZ=UTC":              "five fields",
		"0 0 3 * * *":              "leave out seconds",
		"0 3 * * * root secret":    "leave out seconds",
		"CRON_TZ= 0 3 * * *":       "no zone directly after CRON_TZ=",
		"CRON_TZ=secret 0 3 * * *": "CRON_TZ= names no known zone",
		"TZ=UTC TZ=secret * * * *": "the minute",
		"60 * * * *":               "the minute, takes 0-59",
		", * * * *":                "the minute",
		"*/0 * * * *":              "the minute",
		"0 22-2 * * *":             "the hour, takes 0-23: as a value, a rising range",
		"0 0 L * *":                "the day of the month",
		"0 0 1 secret *":           "the month",
		"0 0 * * 8":                "the day of the week, takes 0-7",
		"0 0 * * 1-7/0":            "the day of the week",
		"0 0 30 2 *":               "never comes due",
		"@every 1h":                "use --once-per",
		"@reboot":                  "one of @hourly",
		"@daily secret":            "just one of",
	} {
		_, err := Parse(expression, "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", expression, err, want)
		}
	}
}
