package diagnostics

import (
	"fmt"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
)

// Collector collects diagnostics. A block is compiled once for each client that
// reaches it, so only the first of one summary at one place is kept.
type Collector struct {
	Diags hcl.Diagnostics
	seen  map[diagnosticKey]bool
	// ErrorCount counts repeats too, so that a caller can tell whether its own work failed.
	ErrorCount int
}

type diagnosticKey struct {
	at      hcl.Range
	summary string
}

func (p *Collector) Add(diags ...*hcl.Diagnostic) {
	if p.seen == nil {
		p.seen = map[diagnosticKey]bool{}
	}
	for _, d := range diags {
		if d.Severity == hcl.DiagError {
			p.ErrorCount++
		}
		key := diagnosticKey{Subject(d), d.Summary}
		if !p.seen[key] {
			p.seen[key] = true
			p.Diags = append(p.Diags, d)
		}
	}
}

func (p *Collector) Errorf(at hcl.Range, summary, format string, args ...any) {
	p.Add(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

func (p *Collector) Warnf(at hcl.Range, summary, format string, args ...any) {
	p.Add(&hcl.Diagnostic{Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at})
}

// LikelyMistakef reports what a command refuses in the folder's files, and an agent still runs from the store.
func (p *Collector) LikelyMistakef(at hcl.Range, summary, format string, args ...any) {
	p.Add(&hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at,
		Extra: hclspec.LikelyMistake{},
	})
}

func (p *Collector) Sorted() hcl.Diagnostics { return Sorted(p.Diags) }
