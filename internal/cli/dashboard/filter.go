package dashboard

import (
	"path"
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/cli/text"
)

// wordsOf returns all that a filter finds a lock by.
func wordsOf(l *lock) string {
	words := []string{l.Name, string(l.Kind), string(l.Verdict)}
	for _, h := range l.Holders {
		words = append(words, who(h), h.Label, text.State(h), h.Reason)
	}
	for _, w := range l.Queue {
		words = append(words, text.Process(w), w.Label)
	}
	// Text that is copied from the page has names in place of some unseen characters.
	for _, word := range words {
		if pieces := text.Pieces(word); len(pieces) > 1 || pieces[0].Replaced != "" {
			var copied strings.Builder
			for _, p := range pieces {
				copied.WriteString(p.Text + p.Replaced)
			}
			words = append(words, copied.String())
		}
	}
	return strings.ToLower(strings.Join(words, "\n"))
}

// matching returns the locks that have all the filter's words.
func matching(locks []*lock, filter string, most int) (found part[*lock]) {
	words := strings.Fields(strings.ToLower(filter))
	for _, l := range locks {
		lacks := func(word string) bool { return !strings.Contains(l.words, word) && !isGlobOf(word, l.Name) }
		if !slices.ContainsFunc(words, lacks) {
			found.add(most, l)
		}
	}
	return found
}

// isGlobOf reports whether a word in lower case is a glob that matches the whole of a name.
func isGlobOf(word, name string) bool {
	if !strings.ContainsAny(word, "*?[") {
		return false
	}
	// A slash is nothing special in a lock's name, as it is to path.Match.
	hideSlashes := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	matched, _ := path.Match(hideSlashes(word), hideSlashes(strings.ToLower(name))) // A malformed glob matches nothing.
	return matched
}
