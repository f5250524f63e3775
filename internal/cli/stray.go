package cli

import (
	"fmt"
	"os"
	"regexp"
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
	redisURL = regexp.MustCompile(`(?i)^\W*((redis|valkey)s?|unix)(\+\w+)?://`)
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

// programName is what may be shown of a command's first word. One that names no file is often a
// whole shell line or an assignment, with a secret after the first space, = or colon.
func programName(word string) string {
	_, err := os.Stat(word)
	end := strings.IndexAny(word, " \t\n=:")
	if err == nil || end < 0 {
		return word
	}
	return word[:end+1] + "..."
}
