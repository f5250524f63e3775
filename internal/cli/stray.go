package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file is about what gets into a setting by accident: the marks of files and quoting, and passwords.

const (
	// fileMarks are a line's end and a byte order mark, which come with text from a file.
	fileMarks = "\r\n\ufeff"
	blanks    = fileMarks + " \t\u00a0"
	quotes    = `"'`
)

// refuseStray names one of the characters in stray if text begins or ends with it. It is for
// the parts of a key, which cannot be trimmed: another client may use them as they are.
func refuseStray(what, text, stray string) error {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	for _, r := range []rune{last, first} {
		if strings.ContainsRune(stray, r) {
			return usage("%s has a stray %s, which would make it another lock: remove that", what, nameOf(r))
		}
	}
	return nil
}

func nameOf(r rune) string {
	names := map[rune]string{'\r': "carriage return", '\n': "line feed", '\ufeff': "byte order mark", ' ': "space", '"': "quote", '\'': "quote"}
	return strings.TrimSpace(fmt.Sprintf("%s (%+q)", names[r], r))
}

var (
	redisURL = regexp.MustCompile(`(?i)^\W*(rediss?|unix)(\+\w+)?://`)
	// bareAddress is such a URL without its scheme.
	bareAddress = regexp.MustCompile(`^:.+@[\w.-]+:\d+$`)
	// credentials are what may be a password in an argument, with or without a URL around it.
	credentials = regexp.MustCompile(`(?is):.*@|password=`)
)

// checkName refuses a lock's name, or a pattern, that was meant for --redis and may have a password.
func checkName(name string) error {
	if redisURL.MatchString(name) && credentials.MatchString(name) || bareAddress.MatchString(name) {
		return usage("a URL is given where a lock's name belongs: put --redis before it")
	}
	return nil
}

// withoutPasswords hides the arguments and settings that may have one in a complaint about the command line.
func withoutPasswords(message string) string {
	settings := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "REDLATCH_") })
	for _, arg := range slices.Concat(os.Args[1:], settings) {
		if _, value, ok := strings.Cut(arg, "="); ok && (strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "REDLATCH_")) {
			arg = value
		}
		if quoted := strconv.Quote(arg); credentials.MatchString(arg) {
			message = strings.NewReplacer(arg, "(hidden)", quoted[1:len(quoted)-1], "(hidden)").Replace(message)
		}
	}
	return message
}
