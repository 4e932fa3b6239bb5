package compile

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/diagnostics"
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
		if key := (problemKey{diagnostics.Subject(d), d.Summary}); !p.seen[key] {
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

func (p *problems) sorted() hcl.Diagnostics { return diagnostics.Sorted(p.diags) }
