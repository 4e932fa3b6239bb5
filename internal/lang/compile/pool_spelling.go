package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/syntax"
)

// spellings holds, by table.Fold, the ways in which a configuration writes the names of columns.
type spellings map[string][]string

func (s spellings) add(name string) {
	if folded := datafile.NormalizeName(name); !slices.Contains(s[folded], name) {
		s[folded] = append(s[folded], name)
	}
}

// of returns the configuration's name for a file's column: the file's own, unless there is just one other.
func (s spellings) of(column string) string {
	if written := s[datafile.NormalizeName(column)]; len(written) == 1 {
		return written[0]
	}
	return column
}

// columnsRead collects each self.item.X, and each let.NAME.X of what an action takes.
// Tests do not count, since they borrow items that were named without them.
func (c *compiler) columnsRead() spellings {
	found, taken := spellings{}, map[string]bool{}
	for _, action := range c.all("action") {
		if take := action.Expr("take"); take != nil {
			for _, e := range writtenColumns(take) {
				taken[e.name] = true
			}
		}
	}
	note := func(n hclsyntax.Node) {
		if e, ok := n.(*hclsyntax.ScopeTraversalExpr); ok {
			root := e.Traversal.RootName()
			item, _ := syntax.NameAt(e.Traversal, 1)
			if column, ok := syntax.NameAt(e.Traversal, 2); ok && (root == "self" && item == "item" || root == "let" && taken[item]) {
				found.add(column)
			}
		}
	}
	for name, file := range c.sources {
		if body, ok := file.Body.(*hclsyntax.Body); ok && strings.HasSuffix(name, ".sim.hcl") {
			syntax.Walk(body, note)
		}
	}
	return found
}

// spelledLike returns the columns that have a name, in any spelling.
func spelledLike(name string, columns []string) []string {
	folded := datafile.NormalizeName(name)
	return slices.DeleteFunc(slices.Clone(columns), func(column string) bool { return datafile.NormalizeName(column) != folded })
}

// columnFor returns the only column that is a spelling of name, and otherwise name.
func columnFor(name string, columns []string) string {
	if alike := spelledLike(name, columns); len(alike) == 1 {
		return alike[0]
	}
	return name
}

// respell makes the items' columns take the names that the configuration reads
// them by, or else those that the pool's own arguments give.
func (l *itemList) respell(own []entry) {
	l.written, l.names = l.columnsRead(), map[string]string{}
	for _, column := range own {
		if l.written[datafile.NormalizeName(column.name)] == nil {
			l.written.add(column.name)
		}
	}
}

// respelled returns a row with its columns renamed. If two would get one name, it is left as it is.
func (l *itemList) respelled(row cty.Value) cty.Value {
	if l.written == nil {
		return row
	}
	cells, changed := row.AsValueMap(), false
	renamed := make(map[string]cty.Value, len(cells))
	for column, cell := range cells {
		name, seen := l.names[column]
		if !seen {
			name = l.written.of(column)
			l.names[column] = name
		}
		renamed[name], changed = cell, changed || name != column
	}
	if !changed || len(renamed) < len(cells) {
		return row
	}
	return cty.ObjectVal(renamed)
}

// hide marks every spelling of a sensitive column.
func (l *itemList) hide(column entry, all []string) {
	alike := spelledLike(column.name, all)
	for _, name := range alike {
		l.columns[name] = true
	}
	if len(alike) == 0 {
		l.hasColumn(column.name, column.at)
	}
}
