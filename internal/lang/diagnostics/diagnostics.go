// Package diagnostics collects the errors and warnings about a configuration, and sorts them without repeats.
package diagnostics

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// Collector collects diagnostics. A block is compiled once for each client that uses it, so only the first diagnostic
// with a given summary and range is kept. The zero value is ready to use.
type Collector struct {
	Diags hcl.Diagnostics
	seen  map[diagnosticKey]bool
	// ErrorCount counts repeats too, so that a caller can tell whether its own work added an error.
	ErrorCount int
}

type diagnosticKey struct {
	at      hcl.Range
	summary string
}

// Add adds the diagnostics that are not repeats.
func (c *Collector) Add(diags ...*hcl.Diagnostic) {
	if c.seen == nil {
		c.seen = map[diagnosticKey]bool{}
	}
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			c.ErrorCount++
		}
		key := diagnosticKey{subject(d), d.Summary}
		if !c.seen[key] {
			c.seen[key] = true
			c.Diags = append(c.Diags, d)
		}
	}
}

// Errorf adds an error.
func (c *Collector) Errorf(at hcl.Range, summary, format string, args ...any) {
	c.Add(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

// Warnf adds a warning.
func (c *Collector) Warnf(at hcl.Range, summary, format string, args ...any) {
	c.Add(&hcl.Diagnostic{Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

// LikelyMistakef adds a warning that commands treat as an error in the user's files, but agents accept in stored ones.
func (c *Collector) LikelyMistakef(at hcl.Range, summary, format string, args ...any) {
	c.Add(&hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at,
		Extra: hclspec.LikelyMistake{},
	})
}

// Sorted returns the collected diagnostics in source order.
func (c *Collector) Sorted() hcl.Diagnostics { return Sorted(c.Diags) }

// Sorted returns diagnostics in the order of their files and lines, without repeats. Use it on the combined results of
// loading, compiling and validating: a provider may complain about the same action once for each client.
func Sorted(diags hcl.Diagnostics) hcl.Diagnostics {
	compare := func(a, b *hcl.Diagnostic) int {
		x, y := subject(a), subject(b)
		return cmp.Or(CompareRanges(x, y), cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.Detail, b.Detail))
	}
	return slices.CompactFunc(slices.SortedFunc(slices.Values(diags), compare), func(a, b *hcl.Diagnostic) bool {
		return compare(a, b) == 0
	})
}

// CompareRanges orders ranges by file and position.
func CompareRanges(a, b hcl.Range) int {
	return cmp.Or(cmp.Compare(a.Filename, b.Filename), cmp.Compare(a.Start.Byte, b.Start.Byte))
}

func subject(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}
