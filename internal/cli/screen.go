package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/redlatch/redlatch"
)

const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l" // alternate screen, no cursor, no wrapping
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	eraseLine   = "\x1b[K"
	eraseBelow  = "\x1b[J"
)

// A screen is top's view on a terminal.
type screen struct {
	saved  *term.State
	listed bool // at least once
}

// openScreen takes over the terminal, and calls quit when the user asks to.
func openScreen(quit func()) (*screen, error) {
	saved, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return nil, err
	}
	fmt.Print(enterScreen, cursorHome, "scanning")
	go func() {
		defer quit()
		const ctrlC, ctrlD = 3, 4
		for keys := bufio.NewReader(os.Stdin); ; {
			if key, err := keys.ReadByte(); err != nil || key == 'q' || key == ctrlC || key == ctrlD {
				return
			}
		}
	}()
	return &screen{saved: saved}, nil
}

// show draws a list, or the reason for having none. Once Redis has been
// reached, an outage is something to watch and no reason to stop.
func (s *screen) show(locks []redlatch.Status, listErr error) error {
	var text strings.Builder
	switch {
	case listErr == nil:
		s.listed = true
		_, height, _ := term.GetSize(int(os.Stdout.Fd()))
		if height <= 0 {
			height = 24
		}
		const otherLines = 4 // three above the locks, and the cursor's
		fmt.Fprintf(&text, "%s  (q quits)\n\n", summary(locks))
		_ = writeLocks(&text, locks[:min(len(locks), max(height-otherLines, 1))]) // a Builder takes everything
	case s.listed:
		fmt.Fprintf(&text, "%v\n\nTrying again (q quits)\n", listErr)
	default:
		return listErr
	}
	_, err := fmt.Print(cursorHome, strings.ReplaceAll(text.String(), "\n", eraseLine+"\r\n"), eraseBelow)
	return err
}

func (s *screen) close() {
	fmt.Print(leaveScreen)
	_ = term.Restore(int(os.Stdin.Fd()), s.saved) // fails only if the terminal is gone
}
