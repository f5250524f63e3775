package cli

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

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
	view
	saved *term.State
}

// openScreen takes over the terminal, and calls quit when the user asks to.
func openScreen(v view, quit func()) (*screen, error) {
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
	return &screen{v, saved}, nil
}

// show draws a list under its note, or the reason for having none.
func (s *screen) show(locks []redlatch.Status, note string, listErr error) error {
	_, height, _ := term.GetSize(int(os.Stdout.Fd()))
	if height <= 0 {
		height = 24
	}
	var frame strings.Builder
	if listErr != nil {
		fmt.Fprintf(&frame, "%s  %v\n\nTrying again (q quits)\n", time.Now().Format(time.TimeOnly), listErr)
	} else {
		fmt.Fprintf(&frame, "%s  (q quits)\n%s\n", s.summary(locks), note)
		_ = s.writeLocks(&frame, locks[:min(len(locks), height)]) // a Builder takes everything
	}
	const least = 4 // three above the locks, and one of them
	lines := slices.Collect(strings.Lines(frame.String()))
	visible := strings.Join(lines[:min(len(lines), max(height-1, least))], "")
	_, err := fmt.Print(cursorHome, strings.ReplaceAll(visible, "\n", eraseLine+"\r\n"), eraseBelow)
	return err
}

func (s *screen) close() {
	fmt.Print(leaveScreen)
	_ = term.Restore(int(os.Stdin.Fd()), s.saved) // fails only if the terminal is gone
}
