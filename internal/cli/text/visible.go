package text

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file decides how text from Redis is shown, so that no name can pass for another by
// characters that cannot be seen.

// isUnseen reports whether a character is drawn as nothing or as a blank, or changes how others are drawn.
func isUnseen(r rune) bool {
	const brailleBlank = 0x2800
	return !unicode.IsPrint(r) || r == brailleBlank ||
		r > unicode.MaxASCII && unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// shapes reports whether an unseen character is a part of how emoji and some scripts are written.
func shapes(r rune) bool {
	isEmojiTag := r >= 0xe0020 && r <= 0xe007f
	return isEmojiTag || unicode.In(r, unicode.Join_Control, unicode.Variation_Selector)
}

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, isUnseen) && strings.Trim(text, " ") == text
}

// quote is strconv.Quote, which by itself lets some unseen characters through.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range strconv.Quote(text) {
		if isUnseen(r) {
			quoted.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			quoted.WriteRune(r)
		}
	}
	return quoted.String()
}

// Visible quotes text that has unseen characters, or a space at either end. It also quotes text
// that begins with a quote, so that no two texts come out the same.
func Visible(text string) string {
	if !isPlain(text) || strings.HasPrefix(text, `"`) {
		return quote(text)
	}
	return text
}

// Printable quotes text from Redis if it could upset a terminal or a table.
func Printable(text string) string {
	if text == "" || strings.Contains(text, " ") {
		return quote(text)
	}
	return Visible(text)
}

// Optional is Printable, with a dash for nothing.
func Optional(text string) string {
	if text == "" {
		return "-"
	}
	return Printable(text)
}

// A Piece is a stretch of text that is safe to show as it is, and what to point out after it.
type Piece struct {
	Text string
	// Kept names the unseen characters that Text still has, since they are harmless once they are named.
	Kept string
	// Replaced names a character or a byte that came next, and has been taken out.
	Replaced string
}

// Pieces is Visible for a page, which can set the name of a character apart without quoting the rest.
func Pieces(text string) []Piece {
	if isPlain(text) {
		return []Piece{{Text: text}}
	}
	var pieces []Piece
	var kept []string
	start := 0
	cut := func(end int, replaced string) {
		pieces = append(pieces, Piece{text[start:end], strings.Join(kept, " "), replaced})
		start, kept = end, nil
	}
	bodyStart, bodyEnd := len(text)-len(strings.TrimLeft(text, " ")), len(strings.TrimRight(text, " "))
	for at, r := range text {
		// A joiner is named at the end of its emoji or word, which a cut at the joiner would take apart.
		if len(kept) > 0 && r <= unicode.MaxASCII {
			cut(at, "")
		}
		_, size := utf8.DecodeRuneInString(text[at:])
		switch {
		case r == utf8.RuneError && size == 1:
			cut(at, fmt.Sprintf(`\x%02x`, text[at]))
			start += size
		case shapes(r) || at < bodyStart || at >= bodyEnd:
			kept = append(kept, fmt.Sprintf("%U", r))
		case isUnseen(r):
			cut(at, fmt.Sprintf("%U", r))
			start += size
		}
	}
	if start < len(text) {
		cut(len(text), "")
	}
	return pieces
}
