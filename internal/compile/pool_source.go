package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/table"
	"github.com/simload/simload/internal/value"
)

// findFile looks for a file that the items read with csv(), and that agrees with
// them row for row on a column, or on lacking it.
func (l *itemList) findFile(column string) {
	l.file = nil
	for _, name := range l.csvNames(l.e, map[string]bool{}) {
		content, err := l.cfg.ReadFile(name, ".")
		if err != nil {
			continue
		}
		if t, err := table.Read(name, content); err == nil && l.agrees(t, column) {
			l.file = t
			return
		}
	}
}

func (l *itemList) agrees(t *table.Table, column string) bool {
	at := slices.Index(t.Header.Cells, column)
	return slices.EqualFunc(l.rows, t.Rows, func(row string, source table.Row) bool {
		cell, has := value.Parse(row).Field(column)
		if !has || at < 0 {
			return !has && at < 0
		}
		return textOf(cell) == cty.NormalizeString(source.Cells[at])
	})
}

// csvNames lists the files that e gives to csv(), itself or through locals.
func (c *compiler) csvNames(e hcl.Expression, seen map[string]bool) (names []string) {
	visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == "csv" && len(call.Args) == 1 {
			if v, ok := c.fold(call.Args[0]); ok && !v.IsMarked() && !v.IsNull() && v.Type() == cty.String {
				names = append(names, v.AsString())
			}
		}
	})
	for _, t := range e.Variables() {
		if name, _ := nameAt(t, 1); t.RootName() == "local" && !seen[name] {
			seen[name] = true
			if source := c.localSource(name); source != nil {
				names = append(names, c.csvNames(source, seen)...)
			}
		}
	}
	return names
}

func (c *compiler) localSource(name string) hcl.Expression {
	for _, file := range c.sources {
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
