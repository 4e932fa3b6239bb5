// Package terminal writes to the user's terminal: colour, questions, errors, diagnostics with their source lines, and a
// progress area that is redrawn in place.
package terminal

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcled"
	"golang.org/x/term"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
)

// Console prints messages to standard error, which leaves standard output for results.
type Console struct {
	// NoColor is the -no-color flag.
	NoColor bool
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// canDraw reports whether f understands colour and cursor movement.
func canDraw(f *os.File) bool { return IsTerminal(f) && os.Getenv("TERM") != "dumb" }

// Width returns the number of columns of a terminal, or 0 if f is not one.
func Width(f *os.File) int {
	columns, _, _ := term.GetSize(int(f.Fd()))
	return max(columns, 0)
}

// Color reports whether output to f should have colour.
func (c *Console) Color(f *os.File) bool {
	return !c.NoColor && os.Getenv("NO_COLOR") == "" && canDraw(f)
}

// Palette returns the styles for output to f.
func (c *Console) Palette(f *os.File) termfmt.Palette { return termfmt.New(c.Color(f)) }

// Error prints an error, which may have several lines.
func (c *Console) Error(err error) { printLabeled(c.Palette(os.Stderr).Bad("Error:"), err.Error()) }

// Warning prints a warning, which may have several lines.
func (c *Console) Warning(text string) { printLabeled(c.Palette(os.Stderr).Warn("Warning:"), text) }

func printLabeled(label, text string) {
	fmt.Fprint(os.Stderr, label, " ")
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		fmt.Fprintln(os.Stderr, termfmt.Safe(line))
	}
}

// Note prints one plain line, unless the text is empty.
func Note(text string) {
	if text != "" {
		fmt.Fprintln(os.Stderr, termfmt.Safe(text))
	}
}

// Confirm asks a question, and returns an error unless the answer is "yes".
func (c *Console) Confirm(question string) error {
	fmt.Fprintf(os.Stderr, "\n%s\n  Only 'yes' will be accepted.\n\n  Enter a value: ",
		c.Palette(os.Stderr).Bold(question))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	fmt.Fprintln(os.Stderr)
	if strings.TrimSpace(answer) != "yes" {
		return errors.New("declined; nothing was changed")
	}
	return nil
}

const (
	maxDiagnostics = 100
	// maxSnippetBytes keeps a generated file's one long line from filling the terminal.
	maxSnippetBytes = 4096
)

// Diagnostics prints problems in a configuration, each with the lines of the file that it points to.
func (c *Console) Diagnostics(diags hcl.Diagnostics, files map[string]*hcl.File) {
	printed := diags
	if len(printed) > maxDiagnostics { // errors first, so that warnings cannot hide them
		bySeverity := func(a, b *hcl.Diagnostic) int { return cmp.Compare(a.Severity, b.Severity) }
		printed = slices.SortedStableFunc(slices.Values(printed), bySeverity)[:maxDiagnostics]
	}
	masked := maskedFiles(printed, files)
	for _, diag := range printed {
		plain, snippet := excerpt(*diag, masked)
		writer := hcl.NewDiagnosticTextWriter(os.Stderr, snippet, uint(Width(os.Stderr)), c.Color(os.Stderr))
		_ = writer.WriteDiagnostic(&plain) // there is nowhere else to say it
	}
	if rest := len(diags) - len(printed); rest > 0 {
		fmt.Fprintf(os.Stderr, "Problems not shown: %s. Fix those above, or list all with `simload validate -json`.\n",
			termfmt.Count(int64(rest)))
	}
}

// maskedFiles returns the files that the diagnostics point into, with their secrets masked.
func maskedFiles(diags hcl.Diagnostics, files map[string]*hcl.File) map[string]*hcl.File {
	masked := map[string]*hcl.File{}
	for _, d := range diags {
		if d.Subject == nil || masked[d.Subject.Filename] != nil {
			continue
		}
		if file := files[d.Subject.Filename]; file != nil {
			masked[d.Subject.Filename] = &hcl.File{Bytes: redact.Source(d.Subject.Filename, file), Nav: file.Nav}
		}
	}
	return masked
}

// excerpt prepares a diagnostic and its file for printing. It empties the lines before the diagnostic's and drops those
// after, or HCL's writer would scan the whole file each time. It also removes the diagnostic's expression, or the
// writer would print the values of variables, secret or not.
func excerpt(d hcl.Diagnostic, files map[string]*hcl.File) (hcl.Diagnostic, map[string]*hcl.File) {
	d.Expression, d.EvalContext = nil, nil
	if d.Subject == nil || files[d.Subject.Filename] == nil {
		return d, nil
	}
	file, lines := files[d.Subject.Filename], hcl.RangeOver(*d.Subject, *cmp.Or(d.Context, d.Subject))
	start, end := wholeLines(file.Bytes, lines)
	if d.Subject.Start.Byte > end {
		return d, nil
	}
	before := bytes.Count(file.Bytes[:start], []byte("\n"))
	trimmed := &hcl.File{
		Bytes: append(bytes.Repeat([]byte("\n"), before), file.Bytes[start:end]...),
		Nav:   enclosingBlock(hcled.ContextString(file, d.Subject.Start.Byte)),
	}
	d.Subject, d.Context = shifted(*d.Subject, before-start), shifted(lines, before-start)
	return d, map[string]*hcl.File{d.Subject.Filename: trimmed}
}

// wholeLines widens a range to the lines that it touches, as far as maxSnippetBytes.
func wholeLines(text []byte, r hcl.Range) (start, end int) {
	end = min(r.End.Byte, len(text))
	start = bytes.LastIndexByte(text[:min(r.Start.Byte, end)], '\n') + 1
	if rest := bytes.IndexByte(text[end:], '\n'); rest >= 0 {
		text = text[:end+rest+1]
	}
	return start, min(len(text), start+maxSnippetBytes)
}

func shifted(r hcl.Range, by int) *hcl.Range {
	r.Start.Byte += by
	r.End.Byte += by
	return &r
}

// enclosingBlock gives HCL's writer the name of the block that an excerpt is in.
type enclosingBlock string

func (e enclosingBlock) ContextString(int) string { return string(e) }

const (
	// MaxWidth is the most columns that progress and notices use.
	MaxWidth = 80
	// plainInterval is how often progress is printed where it cannot be redrawn.
	plainInterval = 10 * time.Second
)

// Display shows progress on standard error: redrawn in place on a terminal, or else printed every plainInterval.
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

func (d *Display) draw(lines []string) {
	columns, rows := ScreenSize()
	fmt.Fprint(os.Stderr, d.frame(lines, columns, rows))
}

// frame returns the output that erases the last frame and draws lines. It allows for a terminal that has become
// narrower and wrapped the last frame. It stays within the screen, since lines that scroll off cannot be erased.
func (d *Display) frame(lines []string, columns, rows int) string {
	var b strings.Builder
	rowsUp := 0
	for _, width := range d.drawn {
		rowsUp += max((width+columns-1)/columns, 1)
	}
	if rowsUp > 0 {
		// Erasing down from the top left corner would push the old frame into tmux's history.
		b.WriteString("\r" + ansi.CursorUp(rowsUp) + ansi.EraseEntireLine + "\n" + ansi.EraseScreenBelow + ansi.CursorUp(1))
	}
	if maxLines := max(rows-1, 1); len(lines) > maxLines {
		lines = append(lines[:maxLines-1:maxLines-1], fmt.Sprintf("and %d more", len(lines)-maxLines+1))
	}
	d.drawn = d.drawn[:0]
	for _, line := range lines {
		line = ansi.Truncate(line, columns-1, "…")
		b.WriteString(line + "\n")
		d.drawn = append(d.drawn, termfmt.Width(line))
	}
	return b.String()
}
