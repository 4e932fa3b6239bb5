package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// findFile looks for a file that the items read with csv(), and that agrees with
// them row for row on a column, or on lacking it.
func (l *itemList) findFile(column string) {
	l.file = nil
	for _, call := range l.csvCalls(l.e, map[string]bool{}) {
		if t := l.reread(call); t != nil && l.agrees(t, column) {
			l.file = t
			return
		}
	}
}

// reread returns the table behind a call of csv(), or nil if that is secret or unknown.
func (c *compiler) reread(call *hclsyntax.FunctionCallExpr) *datafile.Table {
	var args [2]value.Value
	for i, arg := range call.Args[:min(len(call.Args), len(args))] {
		v, ok := c.fold(arg)
		if !ok || v.ContainsMarked() {
			return nil
		}
		args[i], _ = expr.FromCty(v) // null then names no file
	}
	var format datafile.Format
	for _, setting := range datafile.Settings() {
		if v, has := args[1].Field(setting); has && !v.IsNull() && format.Set(setting, program.TextOf(v)) != nil {
			return nil
		}
	}
	columns, _ := args[1].Field("columns")
	format.SetColumns(textsIn(columns))
	content, err := c.cfg.ReadFile(program.TextOf(args[0]), ".")
	if err != nil {
		return nil
	}
	t, err := datafile.Read(program.TextOf(args[0]), content, format)
	if err != nil {
		return nil
	}
	return t
}

func (l *itemList) agrees(t *datafile.Table, column string) bool {
	at := slices.Index(t.Header.Cells, columnFor(column, t.Header.Cells))
	return slices.EqualFunc(l.rows, t.Rows, func(row string, source datafile.Row) bool {
		cell, has := value.Parse(row).Field(column)
		if !has || at < 0 {
			return !has && at < 0
		}
		return program.TextOf(cell) == cty.NormalizeString(source.Cells[at])
	})
}

// csvCalls lists the calls of csv() that e makes, itself or through locals.
func (c *compiler) csvCalls(e hcl.Expression, seen map[string]bool) (calls []*hclsyntax.FunctionCallExpr) {
	syntax.Visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == "csv" {
			calls = append(calls, call)
		}
	})
	for _, t := range e.Variables() {
		if name, _ := syntax.NameAt(t, 1); t.RootName() == "local" && !seen[name] {
			seen[name] = true
			if source := c.localSource(name); source != nil {
				calls = append(calls, c.csvCalls(source, seen)...)
			}
		}
	}
	return calls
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
