package terminal

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
)

const (
	// MaxWidth is the most columns that progress and notices use.
	MaxWidth = 80
	// plainInterval is how often progress is printed where it cannot be redrawn.
	plainInterval = 10 * time.Second
)

// Display shows progress on standard error. On a terminal it is redrawn
// in place. Anywhere else it is printed as plain lines, every plainInterval.
type Display struct {
	Palette termfmt.Palette
	// Redraws is set if standard error is a terminal that can move its cursor.
	Redraws bool
	// drawn holds the width of each line that is on the screen.
	drawn     []int
	printedAt time.Time
}

// NewDisplay returns an empty Display.
func (c *Console) NewDisplay() *Display {
	return &Display{Palette: c.Palette(os.Stderr), Redraws: canDraw(os.Stderr), printedAt: time.Now()}
}

// Show draws lines in place of the last ones, or prints them if plainInterval has passed.
func (d *Display) Show(lines []string) {
	if d.Redraws {
		d.draw(lines)
	} else if len(lines) > 0 && time.Since(d.printedAt) >= plainInterval {
		d.printedAt = d.printedAt.Add(time.Since(d.printedAt).Truncate(plainInterval))
		fmt.Fprintln(os.Stderr, strings.Join(lines, "\n"))
	}
}

// SkipFirstInterval makes the next Show print at once.
func (d *Display) SkipFirstInterval() { d.printedAt = time.Now().Add(-plainInterval) }

// Clear erases the lines that were drawn.
func (d *Display) Clear() { d.draw(nil) }

// Notice erases the progress and prints a sentence, which stays on the screen.
func (d *Display) Notice(sentence string) {
	d.Clear()
	lines := []string{termfmt.Safe(sentence)}
	if d.Redraws {
		columns, _ := ScreenSize()
		lines = wrapNotice(lines[0], min(columns, MaxWidth))
	}
	for _, line := range lines {
		fmt.Fprintln(os.Stderr, d.Palette.Warn(line))
	}
}

// wrapNotice wraps a sentence, unless it has a link. The terminal's own wrapping keeps a link clickable.
func wrapNotice(sentence string, columns int) []string {
	if strings.Contains(sentence, "://") {
		return []string{sentence}
	}
	return termfmt.Wrap(sentence, columns)
}

// Dashboard prints the dashboard's link. It masks the token except on a terminal, since the output may be a CI log.
func (d *Display) Dashboard(link string) {
	if IsTerminal(os.Stderr) {
		d.Notice("Dashboard: " + link)
	} else {
		d.Notice("Dashboard: " + MaskToken(link) + "  `simload status` prints the whole link.")
	}
}

// MaskToken masks the token in a dashboard link.
func MaskToken(link string) string {
	const before = "?token="
	if address, _, found := strings.Cut(link, before); found {
		return address + before + redact.Masked
	}
	return link
}

// ScreenSize returns the size of the terminal on standard error, or 80 by 24 if that is unknown.
func ScreenSize() (columns, rows int) {
	columns, rows, _ = term.GetSize(int(os.Stderr.Fd()))
	if columns < 1 || rows < 1 {
		return MaxWidth, 24
	}
	return columns, rows
}

// draw replaces the lines that were drawn last.
func (d *Display) draw(lines []string) {
	columns, rows := ScreenSize()
	fmt.Fprint(os.Stderr, d.frame(lines, columns, rows))
}

// frame returns the output that erases the last frame and draws lines. It allows for a terminal that has become
// narrower and wrapped the last frame. It stays within the screen, since lines that scroll off cannot be erased.
func (d *Display) frame(lines []string, columns, rows int) string {
	var b strings.Builder
	up := 0
	for _, width := range d.drawn {
		up += max((width+columns-1)/columns, 1)
	}
	if up > 0 {
		// Erasing down from the top left corner would push the old frame into tmux's history.
		b.WriteString("\r" + ansi.CursorUp(up) + ansi.EraseEntireLine + "\n" + ansi.EraseScreenBelow + ansi.CursorUp(1))
	}
	if room := max(rows-1, 1); len(lines) > room {
		lines = append(lines[:room-1:room-1], fmt.Sprintf("and %d more", len(lines)-room+1))
	}
	d.drawn = d.drawn[:0]
	for _, line := range lines {
		line = ansi.Truncate(line, columns-1, "…")
		b.WriteString(line + "\n")
		d.drawn = append(d.drawn, termfmt.Width(line))
	}
	return b.String()
}
