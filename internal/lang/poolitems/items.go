// Package poolitems reads and checks the items of a pool block: their rows, keys, columns and sensitive columns.
//
// A file's header may spell a column differently from the configuration, such as "User ID" and user_id. Such a column
// is renamed to the configuration's spelling.
package poolitems

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// itemReader holds a pool's items while they are read.
type itemReader struct {
	*decode.Decoder
	// items is the pool's items argument, and rows holds each item as a JSON object.
	items  hcl.Expression
	rows   []string
	buffer []byte
	// isSensitive has an entry for every column that some item has.
	isSensitive map[string]bool
	// listsSensitive is set if the pool block lists sensitive columns.
	listsSensitive bool
	// spellings is nil unless the items come from a file. newNames caches the preferred spelling of each column.
	spellings spellings
	newNames  map[string]string
}

// Read sets the items, keys and columns of p from its block. credentialColumns names the columns that the
// configuration sends as credentials. p gets no columns if its items are invalid or unknown.
func Read(d *decode.Decoder, p *program.Pool, b *hclspec.Block, credentialColumns map[string]bool) {
	key, keyKnown := d.ConstantArgument(b, "key", rule.String)
	listed := d.SensitiveNames(b, rule.String, `a list of columns, such as ["password"]`)
	r := &itemReader{Decoder: d, items: b.Expr("items"), isSensitive: map[string]bool{}, listsSensitive: len(listed) > 0}
	if r.items == nil {
		return
	}
	if len(r.csvCalls()) > 0 {
		r.collectSpellings(append([]decode.Entry{{Name: program.TextOf(key)}}, listed...))
	}
	ok := r.generate()
	if !ok {
		ok = r.readRows(r.evaluate())
	}
	if !ok {
		return
	}
	p.Columns = decode.SortedKeys(r.isSensitive)
	for _, column := range listed {
		found := r.markSensitive(column.Name, p.Columns)
		if !found {
			r.reportUnknownColumn(column.Name, column.Range)
		}
	}
	for column := range credentialColumns {
		r.markSensitive(column, p.Columns)
	}
	isPublic := func(name string) bool { return !r.isSensitive[name] }
	p.Sensitive = slices.DeleteFunc(decode.SortedKeys(r.isSensitive), isPublic)
	switch name := ColumnFor(program.TextOf(key), p.Columns); {
	case !keyKnown:
	case !slices.Contains(p.Columns, name):
		r.reportUnknownColumn(name, b.Expr("key").Range())
	default:
		p.Keys, p.KeyIsSensitive = r.readKeys(name), r.isSensitive[name]
		if p.Keys != nil {
			p.Rows = r.rows
		}
	}
}

// evaluate returns the value of the items, which is unknown after an error. Compiling a large value would evaluate it a
// second time, so the items are compiled only when that may give a diagnostic.
func (r *itemReader) evaluate() cty.Value {
	compile := func() *expr.Expr { return r.CheckedExpr("items", r.items, r.ConstantScope(), nil) }
	if !r.readsOnlyConstants(r.items) {
		compiled := compile()
		if compiled == nil {
			return cty.DynamicVal
		}
	}
	v, diags := limit.Evaluate(r.items, r.Constants)
	if !diags.HasErrors() {
		return v
	}
	compiled := compile()
	if compiled != nil { // the compiler found no error to report
		r.ReportInvalid("items", r.items.Range(), r.ReadsSecret(r.items), diags[0])
	}
	return cty.DynamicVal
}

// readsOnlyConstants reports whether every value and function that e names is known before the run.
func (r *itemReader) readsOnlyConstants(e hcl.Expression) bool {
	needsRun := func(call *hclsyntax.FunctionCallExpr) bool {
		return r.Global.Functions[call.Name] == function.Function{}
	}
	return len(r.ConstantsRead(e)) >= len(e.Variables()) && !slices.ContainsFunc(syntax.Calls(e), needsRun)
}

// readRows adds the elements of v as rows, and reports whether v is a known list of objects.
func (r *itemReader) readRows(v cty.Value) bool {
	v, marks := v.Unmark()
	switch t := v.Type(); {
	case !v.IsKnown():
		return false
	case v.IsNull(), !t.IsListType() && !t.IsTupleType() && !t.IsSetType():
		return r.reportInvalid(`items takes a list of objects, such as csv("users.csv") or [{ id = "a" }].`)
	case v.LengthInt() == 0:
		return r.reportInvalid("A pool needs at least one item, and this list is empty.")
	case v.LengthInt() > limit.Elements:
		return r.reportInvalid("A pool may have at most %s items, and this one has %s.", termfmt.Count(limit.Elements),
			termfmt.Count(int64(v.LengthInt())))
	}
	r.rows = make([]string, 0, v.LengthInt())
	for _, row := range v.Elements() {
		ok := r.addRow(row, len(marks) > 0)
		if !ok {
			return false
		}
	}
	return true
}

func (r *itemReader) addRow(row cty.Value, secret bool) bool {
	row, marks := row.Unmark()
	if !row.IsKnown() {
		return false
	}
	if t := row.Type(); row.IsNull() || !t.IsObjectType() && !t.IsMapType() {
		return r.reportInvalid(`items[%d] is not an object, such as { id = "a" }.`, len(r.rows))
	}
	r.buffer = append(r.buffer[:0], '{')
	for key, cell := range r.renameColumns(row).Elements() {
		v, err := expr.FromCty(cell)
		if err != nil {
			return cell.IsWhollyKnown() && r.reportInvalid("items[%d] cannot be stored: %s.", len(r.rows), err)
		}
		name := key.AsString()
		marked := cell.IsMarked() || !cell.Type().IsPrimitiveType() && cell.ContainsMarked()
		r.isSensitive[name] = r.isSensitive[name] || secret || len(marks) > 0 || marked
		r.buffer = v.AppendJSON(append(value.AppendString(argjson.AppendComma(r.buffer), name), ':'))
	}
	r.buffer = append(r.buffer, '}')
	r.rows = append(r.rows, string(r.buffer))
	return true
}

// reportInvalid adds an error about the items, and returns false.
func (r *itemReader) reportInvalid(format string, args ...any) bool {
	r.Errorf(r.items.Range(), "Invalid items", format, args...)
	return false
}

// readKeys returns each item's key, or nil after an error.
func (r *itemReader) readKeys(column string) []string {
	keys, first := make([]string, len(r.rows)), make(map[string]int, len(r.rows))
	for i, row := range r.rows {
		cell, has := value.Parse(row).Field(column)
		key, err := cell.AsString()
		earlier, repeated := first[key]
		if err == nil && key != "" && !repeated {
			keys[i], first[key] = key, i
			continue
		}
		file, at := r.findFile(column), r.items.Range()
		item := locate(file, i)
		switch {
		case !has:
			r.Errorf(at, "Missing key", "%s has no column named %q, which is the pool's key.", item, column)
		case repeated && r.isSensitive[column]:
			r.Errorf(at, "Duplicate key", "%s has the same %q as %s. Each item needs a key of its own.", item, column,
				locate(file, earlier))
		case repeated:
			r.Errorf(at, "Duplicate key", "%s has the key %q, as %s does. Each item needs a key of its own.", item, key,
				locate(file, earlier))
		case err == nil, cell.IsNull():
			r.Errorf(at, "Empty key", "%s has nothing in %q, which is the pool's key.", item, column)
		default:
			r.Errorf(at, "Invalid key", "%s has %s in %q, and a key is text or a number.", item, cell.Describe(), column)
		}
		return nil
	}
	return keys
}

// generate is the fast path for items written as [for n in range(...) : { ... }]: package expr is several times faster
// than HCL's evaluator. For any other form, and on any error, it returns false without a diagnostic.
func (r *itemReader) generate() bool {
	loop, ok := syntax.Unwrap(r.items).(*hclsyntax.ForExpr)
	if !ok || loop.KeyExpr != nil || !r.readsOnlyConstants(loop) {
		return false
	}
	columns := bareEntries(loop.ValExpr)
	call, ok := loop.CollExpr.(*hclsyntax.FunctionCallExpr)
	if !ok || call.Name != "range" || len(columns) == 0 {
		return false
	}
	numbers, diags := limit.Evaluate(call, r.Constants)
	if diags.HasErrors() || numbers.IsMarked() {
		return false
	}
	input, err := expr.FromCty(numbers)
	if err != nil {
		return false
	}
	cells, sensitive := make([][]value.Value, len(columns)), map[string]bool{}
	for i, column := range columns {
		cells[i], sensitive[column.Name] = r.generateColumn(*loop, column.Value, input)
		if len(cells[i]) == 0 {
			return false
		}
	}
	r.rows, r.isSensitive = joinColumns(columns, cells), sensitive
	return true
}

// generateColumn runs the loop for one column, so that a secret does not make the other columns sensitive, and reports
// whether this one is. The numbers are passed through `let`, since expr would leave a constant loop to HCL.
func (r *itemReader) generateColumn(loop hclsyntax.ForExpr, cell hcl.Expression,
	input value.Value) ([]value.Value, bool) {
	scope := r.Scope("", expr.Let)
	scope.Let = []string{"numbers"}
	loop.ValExpr, _ = cell.(hclsyntax.Expression)
	numbers := hcl.Traversal{hcl.TraverseRoot{Name: "let"}, hcl.TraverseAttr{Name: scope.Let[0]}}
	loop.CollExpr = &hclsyntax.ScopeTraversalExpr{Traversal: numbers}
	x, _ := expr.Compile(&loop, &scope) // after an error, Eval fails too
	list, err := x.Eval(&expr.Env{Let: []value.Value{input}})
	if err != nil {
		return nil, false
	}
	cells := make([]value.Value, 0, list.Len())
	for _, v := range list.Elements() {
		cells = append(cells, v)
	}
	return cells, x.Sensitive()
}

func joinColumns(columns []decode.Entry, cells [][]value.Value) []string {
	rows := make([]string, len(cells[0]))
	var text []byte
	for row := range rows {
		text = append(text[:0], '{')
		for i, column := range columns {
			text = cells[i][row].AppendJSON(append(value.AppendString(argjson.AppendComma(text), column.Name), ':'))
		}
		rows[row] = string(append(text, '}'))
	}
	return rows
}

// bareEntries returns the entries of an object literal, sorted by name, or nil unless its keys are distinct bare names.
func bareEntries(e hcl.Expression) (columns []decode.Entry) {
	object, ok := e.(*hclsyntax.ObjectConsExpr)
	if !ok {
		return nil
	}
	for _, item := range object.Items {
		name := hcl.ExprAsKeyword(item.KeyExpr)
		if name == "" || slices.ContainsFunc(columns, func(c decode.Entry) bool { return c.Name == name }) {
			return nil
		}
		columns = append(columns, decode.Entry{Name: name, Value: item.ValueExpr})
	}
	slices.SortFunc(columns, func(x, y decode.Entry) int { return cmp.Compare(x.Name, y.Name) })
	return columns
}
