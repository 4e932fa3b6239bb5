package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hcled"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/config"
)

const (
	maxDiagnostics = 100
	// maxSnippetBytes keeps a generated file's one long line from filling the terminal.
	maxSnippetBytes = 4096
)

func (c *console) printDiagnostics(d config.Diagnostics) {
	shown := d.Diagnostics
	if len(shown) > maxDiagnostics { // errors first, so that warnings cannot hide them
		shown = slices.SortedStableFunc(slices.Values(shown), func(a, b *hcl.Diagnostic) int { return cmp.Compare(a.Severity, b.Severity) })[:maxDiagnostics]
	}
	masked := maskedFiles(shown, d.Files)
	for _, diag := range shown {
		plain, files := excerpt(*diag, masked)
		writer := hcl.NewDiagnosticTextWriter(os.Stderr, files, uint(width(os.Stderr)), c.color(os.Stderr))
		_ = writer.WriteDiagnostic(&plain) // there is nowhere else to say it
	}
	if rest := len(d.Diagnostics) - len(shown); rest > 0 {
		fmt.Fprintf(os.Stderr, "Problems not shown: %s. Fix those above, or list all with `simload validate -json`.\n", termfmt.Count(int64(rest)))
	}
}

// maskedFiles returns those that the diagnostics point into, without the secrets that are written in them.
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

// excerpt returns a diagnostic and its file as they are to be printed: the lines that it is about, after
// an empty one for each line before them. HCL's writer would otherwise read the whole file each time,
// and print the values of variables, secret or not.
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
		Nav:   enclosing(hcled.ContextString(file, d.Subject.Start.Byte)),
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

// enclosing names the block that an excerpt is in, to HCL's writer.
type enclosing string

func (e enclosing) ContextString(int) string { return string(e) }
