package diagnostics

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"
)

// Sorted returns diagnostics in the order of their files and lines, without
// repeats. Use it on all that Load, Compile and the checks gave: two clients'
// versions of one action can draw the same complaint from its provider.
func Sorted(diags hcl.Diagnostics) hcl.Diagnostics {
	compare := func(a, b *hcl.Diagnostic) int {
		x, y := Subject(a), Subject(b)
		return cmp.Or(CompareRanges(x, y), cmp.Compare(a.Summary, b.Summary), cmp.Compare(a.Detail, b.Detail))
	}
	return slices.CompactFunc(slices.SortedFunc(slices.Values(diags), compare), func(a, b *hcl.Diagnostic) bool {
		return compare(a, b) == 0
	})
}

func CompareRanges(a, b hcl.Range) int {
	return cmp.Or(cmp.Compare(a.Filename, b.Filename), cmp.Compare(a.Start.Byte, b.Start.Byte))
}

func Subject(d *hcl.Diagnostic) hcl.Range {
	if d.Subject == nil {
		return hcl.Range{}
	}
	return *d.Subject
}
