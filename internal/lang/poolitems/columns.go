package poolitems

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/program"
)

// spellings holds, by table.Fold, the ways in which a configuration writes the names of columns.
type spellings map[string][]string

func (s spellings) add(name string) {
	if folded := datafile.NormalizeName(name); !slices.Contains(s[folded], name) {
		s[folded] = append(s[folded], name)
	}
}

// preferred returns the configuration's name for a file's column: the file's own, unless there is just one other.
func (s spellings) preferred(column string) string {
	if written := s[datafile.NormalizeName(column)]; len(written) == 1 {
		return written[0]
	}
	return column
}

// columnsRead collects each self.item.X, and each let.NAME.X of what an action takes.
// Tests do not count, since they borrow items that were named without them.
func (l *itemReader) columnsRead() spellings {
	found, taken := spellings{}, map[string]bool{}
	for _, action := range l.BlocksOfType("action") {
		if take := action.Expr("take"); take != nil {
			for _, e := range BareEntries(take) {
				taken[e.Name] = true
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
	for name, file := range l.Files {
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
func ColumnFor(name string, columns []string) string {
	if alike := spelledLike(name, columns); len(alike) == 1 {
		return alike[0]
	}
	return name
}

// collectSpellings makes the items' columns take the names that the configuration reads
// them by, or else those that the pool's own arguments give.
func (l *itemReader) collectSpellings(own []decode.Entry) {
	l.spellings, l.names = l.columnsRead(), map[string]string{}
	for _, column := range own {
		if l.spellings[datafile.NormalizeName(column.Name)] == nil {
			l.spellings.add(column.Name)
		}
	}
}

// renameColumns returns a row with its columns renamed. If two would get one name, it is left as it is.
func (l *itemReader) renameColumns(row cty.Value) cty.Value {
	if l.spellings == nil {
		return row
	}
	cells, changed := row.AsValueMap(), false
	renamed := make(map[string]cty.Value, len(cells))
	for column, cell := range cells {
		name, seen := l.names[column]
		if !seen {
			name = l.spellings.preferred(column)
			l.names[column] = name
		}
		renamed[name], changed = cell, changed || name != column
	}
	if !changed || len(renamed) < len(cells) {
		return row
	}
	return cty.ObjectVal(renamed)
}

// markSensitive marks every spelling of a sensitive column.
func (l *itemReader) markSensitive(column decode.Entry, all []string) {
	alike := spelledLike(column.Name, all)
	for _, name := range alike {
		l.columns[name] = true
	}
	if len(alike) == 0 {
		l.hasColumn(column.Name, column.Range)
	}
}

// findFile looks for a file that the items read with csv(), and that agrees with
// them row for row on a column, or on lacking it.
func (l *itemReader) findFile(column string) {
	l.file = nil
	for _, call := range l.csvCalls(l.e, map[string]bool{}) {
		if t := l.ReadCSVCall(call); t != nil && l.matchesFile(t, column) {
			l.file = t
			return
		}
	}
}

func (l *itemReader) matchesFile(t *datafile.Table, column string) bool {
	at := slices.Index(t.Header.Cells, ColumnFor(column, t.Header.Cells))
	return slices.EqualFunc(l.rows, t.Rows, func(row string, source datafile.Row) bool {
		cell, has := value.Parse(row).Field(column)
		if !has || at < 0 {
			return !has && at < 0
		}
		return program.TextOf(cell) == cty.NormalizeString(source.Cells[at])
	})
}

// csvCalls lists the calls of csv() that e makes, itself or through locals.
func (l *itemReader) csvCalls(e hcl.Expression, seen map[string]bool) (calls []*hclsyntax.FunctionCallExpr) {
	syntax.Visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == "csv" {
			calls = append(calls, call)
		}
	})
	for _, t := range e.Variables() {
		if name, _ := syntax.NameAt(t, 1); t.RootName() == "local" && !seen[name] {
			seen[name] = true
			if source := l.localSource(name); source != nil {
				calls = append(calls, l.csvCalls(source, seen)...)
			}
		}
	}
	return calls
}

func (l *itemReader) localSource(name string) hcl.Expression {
	for _, file := range l.Files {
		body, ok := file.Body.(*hclsyntax.Body)
		if !ok {
			continue
		}
		for _, b := range body.Blocks {
			if attr := b.Body.Attributes[name]; b.Type == "locals" && attr != nil {
				return attr.Expr
			}
		}
	}
	return nil
}
