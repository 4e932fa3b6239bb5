// Package terminal writes to the user's terminal: colour, questions, errors, diagnostics
// with their source lines, and a progress area that is redrawn in place.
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
	shown := diags
	if len(shown) > maxDiagnostics { // errors first, so that warnings cannot hide them
		bySeverity := func(a, b *hcl.Diagnostic) int { return cmp.Compare(a.Severity, b.Severity) }
		shown = slices.SortedStableFunc(slices.Values(shown), bySeverity)[:maxDiagnostics]
	}
	masked := maskedFiles(shown, files)
	for _, diag := range shown {
		plain, snippet := excerpt(*diag, masked)
		writer := hcl.NewDiagnosticTextWriter(os.Stderr, snippet, uint(Width(os.Stderr)), c.Color(os.Stderr))
		_ = writer.WriteDiagnostic(&plain) // there is nowhere else to say it
	}
	if rest := len(diags) - len(shown); rest > 0 {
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

// excerpt prepares a diagnostic and its file for printing. The file keeps only the lines that the diagnostic is about,
// after an empty line for each earlier one, or HCL's writer would scan the whole file for every diagnostic.
// The diagnostic loses its expression, or the writer would print the values of variables, secret or not.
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
	cut := &hcl.File{
		Bytes: append(bytes.Repeat([]byte("\n"), before), file.Bytes[start:end]...),
		Nav:   enclosingBlock(hcled.ContextString(file, d.Subject.Start.Byte)),
	}
	d.Subject, d.Context = shifted(*d.Subject, before-start), shifted(lines, before-start)
	return d, map[string]*hcl.File{d.Subject.Filename: cut}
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
