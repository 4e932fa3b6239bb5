package compile

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
)

// generate reads items written as [for n in range(...) : { ... }] with the closures
// that a run uses, which are several times faster than HCL's evaluator. For any
// other form, and for any fault, it reports nothing and returns false.
func (l *itemList) generate() bool {
	loop, ok := syntax.Unwrap(l.e).(*hclsyntax.ForExpr)
	if !ok || loop.KeyExpr != nil || !l.readsOnlyConstants(loop) {
		return false
	}
	columns := writtenColumns(loop.ValExpr)
	call, ok := loop.CollExpr.(*hclsyntax.FunctionCallExpr)
	if !ok || call.Name != "range" || len(columns) == 0 {
		return false
	}
	numbers, diags := limit.Evaluate(call, l.constants)
	if diags.HasErrors() || numbers.IsMarked() {
		return false
	}
	over, err := expr.FromCty(numbers)
	if err != nil {
		return false
	}
	cells, secret := make([][]value.Value, len(columns)), map[string]bool{}
	for i, column := range columns {
		if cells[i], secret[column.name] = l.column(*loop, column.value, over); len(cells[i]) == 0 {
			return false
		}
	}
	l.rows, l.columns = joinColumns(columns, cells), secret
	return true
}

// writtenColumns returns, by name, the entries of an object whose keys are distinct bare names.
func writtenColumns(e hcl.Expression) (columns []entry) {
	object, ok := e.(*hclsyntax.ObjectConsExpr)
	if !ok {
		return nil
	}
	for _, item := range object.Items {
		name := hcl.ExprAsKeyword(item.KeyExpr)
		if name == "" || slices.ContainsFunc(columns, func(c entry) bool { return c.name == name }) {
			return nil
		}
		columns = append(columns, entry{name: name, value: item.ValueExpr})
	}
	slices.SortFunc(columns, func(x, y entry) int { return cmp.Compare(x.name, y.name) })
	return columns
}

// column runs the loop for one column, so that one secret does not mark the others.
// The numbers come in through let, as a constant loop would go back to HCL.
func (l *itemList) column(loop hclsyntax.ForExpr, cell hcl.Expression, over value.Value) (cells []value.Value, secret bool) {
	scope := l.scope("", expr.Let)
	scope.Let = []string{"numbers"}
	loop.ValExpr, _ = cell.(hclsyntax.Expression)
	loop.CollExpr = &hclsyntax.ScopeTraversalExpr{Traversal: hcl.Traversal{hcl.TraverseRoot{Name: "let"}, hcl.TraverseAttr{Name: scope.Let[0]}}}
	x, _ := expr.Compile(&loop, &scope) // after an error, evaluating it fails
	all, err := x.Eval(&expr.Env{Let: []value.Value{over}})
	if err != nil {
		return nil, false
	}
	cells = make([]value.Value, 0, all.Len())
	for _, v := range all.Elements() {
		cells = append(cells, v)
	}
	return cells, x.Sensitive()
}

func joinColumns(columns []entry, cells [][]value.Value) []string {
	rows := make([]string, len(cells[0]))
	var text []byte
	for row := range rows {
		text = append(text[:0], '{')
		for i, column := range columns {
			text = cells[i][row].AppendJSON(append(value.AppendString(argjson.AppendComma(text), column.name), ':'))
		}
		rows[row] = string(append(text, '}'))
	}
	return rows
}
