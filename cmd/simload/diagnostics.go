package main

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/ops"
)

const (
	maxDiagnostics = 100
	// maxSnippetBytes keeps a generated file's one long line from filling the terminal.
	maxSnippetBytes = 4096
)

func (c *console) printDiagnostics(d ops.Diagnostics) {
	shown := d.Diagnostics
	if len(shown) > maxDiagnostics { // errors first, so that warnings cannot hide them
		shown = slices.SortedStableFunc(slices.Values(shown), func(a, b *hcl.Diagnostic) int { return cmp.Compare(a.Severity, b.Severity) })[:maxDiagnostics]
	}
	for _, diag := range shown {
		plain, files := excerpt(*diag, d.Files)
		writer := hcl.NewDiagnosticTextWriter(os.Stderr, files, uint(width(os.Stderr)), c.color(os.Stderr))
		_ = writer.WriteDiagnostic(&plain) // there is nowhere else to say it
	}
	if rest := len(d.Diagnostics) - len(shown); rest > 0 {
		fmt.Fprintf(os.Stderr, "Problems not shown: %s. Fix those above, or list all with `simload validate -json`.\n", ink.Count(int64(rest)))
	}
}

// excerpt returns a diagnostic and its file as they are to be printed. HCL's writer would
// otherwise read the file to its end each time, and print the values of variables, secret or not.
func excerpt(d hcl.Diagnostic, files map[string]*hcl.File) (hcl.Diagnostic, map[string]*hcl.File) {
	d.Expression, d.EvalContext = nil, nil
	if d.Subject == nil || files[d.Subject.Filename] == nil {
		return d, nil
	}
	file, lines := *files[d.Subject.Filename], hcl.RangeOver(*d.Subject, *cmp.Or(d.Context, d.Subject))
	end := min(lines.End.Byte, len(file.Bytes))
	start := bytes.LastIndexByte(file.Bytes[:min(lines.Start.Byte, end)], '\n') + 1
	if rest := bytes.IndexByte(file.Bytes[end:], '\n'); rest >= 0 {
		file.Bytes = file.Bytes[:end+rest+1]
	}
	file.Bytes = file.Bytes[:min(len(file.Bytes), start+maxSnippetBytes)]
	if d.Subject.Start.Byte > len(file.Bytes) {
		return d, nil
	}
	file.Bytes = model.MaskCredentials(file.Bytes)
	return d, map[string]*hcl.File{d.Subject.Filename: &file}
}
