package testbed

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// readFrame reads one whole RESP2 or RESP3 value, byte for byte, into buf.
func readFrame(r *bufio.Reader, buf []byte) ([]byte, error) {
	buf = buf[:0]
	for values := 1; values > 0; values-- {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		buf = append(buf, line...)
		kind := line[0]
		if strings.IndexByte("$=!*~>%|", kind) < 0 {
			continue
		}
		n, err := strconv.Atoi(string(bytes.TrimSpace(line[1:])))
		if err != nil {
			return nil, fmt.Errorf("bad RESP length: %w", err)
		}
		if n < 0 {
			continue // null
		}
		switch kind {
		case '$', '=', '!':
			start := len(buf)
			buf = slices.Grow(buf, n+2)[:start+n+2]
			if _, err := io.ReadFull(r, buf[start:]); err != nil {
				return nil, err
			}
		case '*', '~', '>':
			values += n
		case '%':
			values += 2 * n
		case '|': // attributes, and then the value that they describe
			values += 2*n + 1
		}
	}
	return buf, nil
}

// leadingStrings returns the bulk strings with which an array or a push begins:
// all of a request, or the kind and the channel of a pub/sub frame.
func leadingStrings(frame []byte) []string {
	if frame[0] != '*' && frame[0] != '>' {
		return nil
	}
	var words []string
	_, rest, _ := strings.Cut(string(frame), "\r\n")
	for strings.HasPrefix(rest, "$") {
		length, body, _ := strings.Cut(rest[1:], "\r\n")
		n, err := strconv.Atoi(length)
		if err != nil || n < 0 {
			break
		}
		words, rest = append(words, body[:n]), body[n+2:]
	}
	return words
}

// editText returns a bulk or verbatim string with its text changed, and any other
// frame as it is.
func editText(frame []byte, edit func(string) string) []byte {
	_, text, _ := strings.Cut(string(frame), "\r\n")
	if frame[0] == '=' {
		text = strings.TrimPrefix(text, "txt:")
	} else if frame[0] != '$' {
		return frame
	}
	text = edit(strings.TrimSuffix(text, "\r\n"))
	return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(text), text)
}
