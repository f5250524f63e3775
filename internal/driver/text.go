package driver

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// ValidText returns s with each byte that is not part of UTF-8 written as \xff is. Redis takes any
// bytes, but OTLP drops a whole batch of spans or metrics for one string that is not UTF-8.
func ValidText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var text strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, s[0])
		} else {
			text.WriteString(s[:size])
		}
		s = s[size:]
	}
	return text.String()
}
