package text

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// This file writes command lines for a person to copy. Anyone who can reach Redis can name a lock,
// so a name must reach the command as one word, whatever it has.

// shellSafe matches what no shell gives a meaning to, apart from zsh's = at the start of a word.
var shellSafe = regexp.MustCompile(`^[\pL\pN_.:/@+=-]*$`)

// IsShellSafe reports whether text can go into a shell line without quotes.
func IsShellSafe(text string) bool { return shellSafe.MatchString(text) }

// ForgetLine returns the command that forgets a name's outcome. It has a placeholder for the server if
// that needs naming, since a URL may have a password. It is empty for a name that no argument can carry.
func ForgetLine(name, prefix string, needsURL bool) string {
	if strings.ContainsRune(name, 0) {
		return "" // A shell would cut the name there, and so name another lock.
	}
	line := "redlatch forget "
	if needsURL {
		line += "--redis URL "
	}
	if prefix != "" {
		line += "--prefix " + shellWord(prefix) + " "
	}
	if strings.HasPrefix(name, "-") {
		line += "-- "
	}
	return line + shellWord(name)
}

// fish reads a backslash between single quotes as an escape, so that too goes outside the quotes.
var outsideQuotes = strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`)

func shellWord(text string) string {
	switch {
	case !isPlain(text):
		return escapedWord(text)
	case IsShellSafe(text) && !strings.HasPrefix(text, "="):
		return text
	}
	return "'" + outsideQuotes.Replace(text) + "'"
}

// escapedWord uses the dollar quotes of bash, zsh and ksh. It leaves nothing that would act in a shell without that form.
func escapedWord(text string) string {
	var word strings.Builder
	for _, b := range []byte(text) {
		if b < utf8.RuneSelf && IsShellSafe(string(rune(b))) {
			word.WriteByte(b)
		} else {
			fmt.Fprintf(&word, `\%03o`, b)
		}
	}
	return "$'" + word.String() + "'"
}
