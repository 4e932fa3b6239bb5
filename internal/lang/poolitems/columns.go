package poolitems

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/program"
)

// spellings holds the ways in which a configuration spells each column, by datafile.NormalizeName.
type spellings map[string][]string

func (s spellings) add(name string) {
	if normalized := datafile.NormalizeName(name); !slices.Contains(s[normalized], name) {
		s[normalized] = append(s[normalized], name)
	}
}

// preferred returns the configuration's spelling of a file's column if there is exactly one, and otherwise the file's.
func (s spellings) preferred(column string) string {
	if candidates := s[datafile.NormalizeName(column)]; len(candidates) == 1 {
		return candidates[0]
	}
	return column
}

// columnsRead collects each COLUMN in self.item.COLUMN, and in let.NAME.COLUMN where an action takes NAME from a pool.
// It skips test files: an apply does not read them, and a test must see the column names that the apply stored.
func (r *itemReader) columnsRead() spellings {
	found, taken := spellings{}, map[string]bool{}
	for _, action := range r.BlocksOfType("action") {
		for _, e := range bareEntries(action.Expr("take")) {
			taken[e.Name] = true
		}
	}
	collect := func(n hclsyntax.Node) {
		if e, ok := n.(*hclsyntax.ScopeTraversalExpr); ok {
			root := e.Traversal.RootName()
			item, _ := syntax.NameAt(e.Traversal, 1)
			isItem := root == "self" && item == "item" || root == "let" && taken[item]
			if column, ok := syntax.NameAt(e.Traversal, 2); ok && isItem {
				found.add(column)
			}
		}
	}
	for _, body := range r.Config.Bodies() {
		if strings.HasSuffix(body.SrcRange.Filename, ".sim.hcl") {
			syntax.Walk(body, collect)
		}
	}
	return found
}

// spelledLike returns the columns that are spellings of name.
func spelledLike(name string, columns []string) []string {
	normalized := datafile.NormalizeName(name)
	differs := func(column string) bool { return datafile.NormalizeName(column) != normalized }
	return slices.DeleteFunc(slices.Clone(columns), differs)
}

// ColumnFor returns the column that is a spelling of name if there is exactly one, and otherwise name.
func ColumnFor(name string, columns []string) string {
	if alike := spelledLike(name, columns); len(alike) == 1 {
		return alike[0]
	}
	return name
}

// collectSpellings decides which spellings the columns are renamed to. A spelling in an expression wins over one in
// listed, which has the names in the pool's key and sensitive arguments.
func (r *itemReader) collectSpellings(listed []decode.Entry) {
	r.spellings, r.newNames = r.columnsRead(), map[string]string{}
	for _, column := range listed {
		if r.spellings[datafile.NormalizeName(column.Name)] == nil {
			r.spellings.add(column.Name)
		}
	}
}

// renameColumns returns a row with its columns renamed, or unchanged if two would get the same name.
func (r *itemReader) renameColumns(row cty.Value) cty.Value {
	if r.spellings == nil {
		return row
	}
	cells, changed := row.AsValueMap(), false
	renamed := make(map[string]cty.Value, len(cells))
	for column, cell := range cells {
		name, seen := r.newNames[column]
		if !seen {
			name = r.spellings.preferred(column)
			r.newNames[column] = name
		}
		renamed[name] = cell
		changed = changed || name != column
	}
	if !changed || len(renamed) < len(cells) {
		return row
	}
	return cty.ObjectVal(renamed)
}

// markSensitive marks every spelling of a column as sensitive, and reports whether the column exists.
func (r *itemReader) markSensitive(name string, columns []string) bool {
	matches := spelledLike(name, columns)
	for _, column := range matches {
		r.isSensitive[column] = true
	}
	return len(matches) > 0
}

func (r *itemReader) reportUnknownColumn(name string, at hcl.Range) {
	where, hint := "No item has a column", suggest.Hint(name, decode.SortedKeys(r.isSensitive))
	if file := r.findFile(name); file != nil {
		where = fmt.Sprintf("%s line %d has no column", file.File, file.Header.Line)
		// If the file has no header, its "columns" are the first item's values, which may be secrets.
		suggestsOneColumn := strings.HasSuffix(hint, "?") // "Did you mean ...?", rather than a list of all columns
		if r.listsSensitive && !suggestsOneColumn {
			hint = " The first row of a file names its columns, unless csv() lists them all in columns."
		}
	}
	r.Errorf(at, "Unknown column", "%s named %q.%s", where, name, hint)
}

// findFile returns the CSV file that the items came from, so that an error can give line numbers, or nil. A file
// matches if it has one row for each item, and the column has the same values in both or is missing from both.
func (r *itemReader) findFile(column string) *datafile.Table {
	for _, call := range r.csvCalls() {
		if t := r.ReadCSVCall(call); t != nil && r.matchesFile(t, column) {
			return t
		}
	}
	return nil
}

func (r *itemReader) matchesFile(t *datafile.Table, column string) bool {
	at := slices.Index(t.Header.Cells, ColumnFor(column, t.Header.Cells))
	return slices.EqualFunc(r.rows, t.Rows, func(row string, source datafile.Row) bool {
		cell, has := value.Parse(row).Field(column)
		if !has || at < 0 {
			return !has && at < 0
		}
		return program.TextOf(cell) == cty.NormalizeString(source.Cells[at])
	})
}

// locate names the item at index i for a message. file may be nil.
func locate(file *datafile.Table, i int) string {
	if file != nil {
		return fmt.Sprintf("%s line %d", file.File, file.Rows[i].Line)
	}
	return fmt.Sprintf("items[%d]", i)
}

func (r *itemReader) csvCalls() (calls []*hclsyntax.FunctionCallExpr) {
	for _, e := range r.Config.WithDefinitions(r.items) {
		calls = append(calls, syntax.Calls(e, "csv")...)
	}
	return calls
}
