package text

import (
	"errors"
	"regexp"
	"strings"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/guard"
)

// flagFor has the command's words for the library's options.
var flagFor = map[string]string{
	"WithRestartGuard":        "--restart-guard",
	"WithReplicas":            "--replicas",
	"WithReplicas(0, 0)":      "--replicas 0",
	"which WithReplicas sets": "which --replica-timeout sets",
}

// Quotation is a regular expression for what %q writes. In an error that is a user's own text, such as a lock's name.
const Quotation = `"(?:[^"\\]|\\.)*"`

var quotation = regexp.MustCompile(Quotation)

// WithoutQuotations leaves only the words of a message that are not the user's.
func WithoutQuotations(message string) string { return quotation.ReplaceAllString(message, "") }

// quotedOrOption also matches a quotation, so that an option's name inside one is left alone.
var quotedOrOption = regexp.MustCompile(Quotation + `|which WithReplicas sets|WithReplicas(?:\(0, 0\))?|WithRestartGuard`)

// Cause is an error's text without the library's name, and with flags in place of its options.
func Cause(err error) string { return WithFlags(strings.TrimPrefix(err.Error(), "redlatch: ")) }

// WithFlags puts the command's flags in place of the options that a message of the library names.
func WithFlags(message string) string {
	return quotedOrOption.ReplaceAllStringFunc(message, func(match string) string {
		if flag, ok := flagFor[match]; ok {
			return flag
		}
		return match
	})
}

// SaysDataWasLost reports whether err comes from a server that answers, but grants nothing yet
// because it has lost data or is new.
func SaysDataWasLost(err error) bool {
	return errors.Is(err, redlatch.ErrUnavailable) && errors.As(err, new(guard.WaitError))
}
