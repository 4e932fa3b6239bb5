package compile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// problems collects diagnostics. A block is compiled once for each client that
// reaches it, so only the first of one summary at one place is kept.
type problems struct {
	diags hcl.Diagnostics
	seen  map[problemKey]bool
	// errors counts repeats too, so that a caller can tell whether its own work failed.
	errors int
}

type problemKey struct {
	at      hcl.Range
	summary string
}

func (p *problems) add(diags ...*hcl.Diagnostic) {
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			p.errors++
		}
		if key := (problemKey{subject(d), d.Summary}); !p.seen[key] {
			p.seen[key] = true
			p.diags = append(p.diags, d)
		}
	}
}

func (p *problems) errorf(at hcl.Range, summary, format string, args ...any) {
	p.add(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

func (p *problems) warnf(at hcl.Range, summary, format string, args ...any) {
	p.add(&hcl.Diagnostic{Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

// guessf reports what a command refuses in the folder's files, and an agent still runs from the store.
func (p *problems) guessf(at hcl.Range, summary, format string, args ...any) {
	p.add(&hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at,
		Extra: hclspec.LikelyMistake{},
	})
}

func (p *problems) sorted() hcl.Diagnostics { return Tidy(p.diags) }

// Tidy returns diagnostics in the order of their files and lines, without
// repeats. Use it on all that Load, Compile and the checks gave: two clients'
// versions of one action can draw the same complaint from its provider.
func Tidy(diags hcl.Diagnostics) hcl.Diagnostics {
	compare := func(a, b *hcl.Diagnostic) int {
		x, y := subject(a), subject(b)
		return cmp.Or(compareRanges(x, y), cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.Detail, b.Detail))
	}
	return slices.CompactFunc(slices.SortedFunc(slices.Values(diags), compare), func(a, b *hcl.Diagnostic) bool {
		return compare(a, b) == 0
	})
}

func compareRanges(a, b hcl.Range) int {
	return cmp.Or(cmp.Compare(a.Filename, b.Filename), cmp.Compare(a.Start.Byte, b.Start.Byte))
}

func subject(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}
