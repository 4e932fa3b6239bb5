package poolitems

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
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

// itemReader is a pool's items while they are read.
type itemReader struct {
	*decode.Decoder
	e      hcl.Expression
	rows   []string
	buffer []byte
	// columns holds every column that some item has, and whether it is secret.
	columns map[string]bool
	// hasSecrets says that the pool lists sensitive columns.
	hasSecrets bool
	// file is where the items came from. It is looked for only after a fault.
	file *datafile.Table
	// spellings is nil unless the items come from a file. names caches what it says of each column.
	spellings spellings
	names     map[string]string
}

func (l *itemReader) sensitiveColumns(e hcl.Expression) (columns []decode.Entry) {
	if e == nil || l.IsNull(e) {
		return nil
	}
	elements, ok := l.SplitList(e)
	if !ok {
		l.ReportWrongShape("sensitive", e, l.Scope("", 0), `a list of columns, such as ["password"]`)
	}
	for _, element := range elements {
		if v, known := l.Constant("sensitive", element, rule.String); known {
			columns = append(columns, decode.Entry{Name: program.TextOf(v), Range: element.Range()})
		}
	}
	return columns
}

// readsOnlyConstants reports whether every value and function that e names is known before the run.
func (l *itemReader) readsOnlyConstants(e hcl.Expression) bool {
	return len(l.ConstantsRead(e)) >= len(e.Variables()) && !syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		return ok && l.Global.Functions[call.Name] == function.Function{}
	})
}

// evaluateOnce evaluates a constant that may be large, once unless it is at fault. It is
// unknown after an error.
func (l *itemReader) evaluateOnce(name string, e hcl.Expression) cty.Value {
	if !l.readsOnlyConstants(e) && l.CheckedExpr(name, e, l.Scope("", 0), nil) == nil {
		return cty.DynamicVal
	}
	v, diags := limit.Evaluate(e, l.Constants)
	if !diags.HasErrors() {
		return v
	}
	if l.CheckedExpr(name, e, l.Scope("", 0), nil) != nil {
		l.ReportInvalid(name, e.Range(), l.ReadsSecret(e), diags[0])
	}
	return cty.DynamicVal
}

// readRows reports whether v is a known list of objects.
func (l *itemReader) readRows(v cty.Value) bool {
	v, marks := v.Unmark()
	switch t := v.Type(); {
	case !v.IsKnown():
		return false
	case v.IsNull(), !t.IsListType() && !t.IsTupleType() && !t.IsSetType():
		return l.reportInvalid(`items takes a list of objects, such as csv("users.csv") or [{ id = "a" }].`)
	case v.LengthInt() == 0:
		return l.reportInvalid("A pool needs at least one item, and this list is empty.")
	case v.LengthInt() > limit.Elements:
		return l.reportInvalid("A pool may have at most %s items, and this one has %s.", termfmt.Count(limit.Elements), termfmt.Count(int64(v.LengthInt())))
	}
	l.rows = make([]string, 0, v.LengthInt())
	for _, row := range v.Elements() {
		if !l.addRow(row, len(marks) > 0) {
			return false
		}
	}
	return true
}

func (l *itemReader) addRow(row cty.Value, secret bool) bool {
	row, marks := row.Unmark()
	if !row.IsKnown() {
		return false
	}
	if t := row.Type(); row.IsNull() || !t.IsObjectType() && !t.IsMapType() {
		return l.reportInvalid(`items[%d] is not an object, such as { id = "a" }.`, len(l.rows))
	}
	l.buffer = append(l.buffer[:0], '{')
	for key, cell := range l.renameColumns(row).Elements() {
		v, err := expr.FromCty(cell)
		if err != nil {
			return cell.IsWhollyKnown() && l.reportInvalid("items[%d] cannot be stored: %s.", len(l.rows), err)
		}
		name := key.AsString()
		marked := cell.IsMarked() || !cell.Type().IsPrimitiveType() && cell.ContainsMarked()
		l.columns[name] = l.columns[name] || secret || len(marks) > 0 || marked
		l.buffer = v.AppendJSON(append(value.AppendString(argjson.AppendComma(l.buffer), name), ':'))
	}
	l.buffer = append(l.buffer, '}')
	l.rows = append(l.rows, string(l.buffer))
	return true
}

func (l *itemReader) reportInvalid(format string, args ...any) bool {
	l.Errorf(l.e.Range(), "Invalid items", format, args...)
	return false
}

func (l *itemReader) hasColumn(name string, at hcl.Range) bool {
	if _, has := l.columns[name]; has {
		return true
	}
	where, hint := "No item has a column", suggest.Hint(name, decode.SortedKeys(l.columns))
	if l.findFile(name); l.file != nil {
		where = fmt.Sprintf("%s line %d has no column", l.file.File, l.file.Header.Line)
		// In a file with no header, listing the columns would show an item's secrets.
		if l.hasSecrets && !strings.HasSuffix(hint, "?") {
			hint = " The first row of a file names its columns, unless csv() lists them all in columns."
		}
	}
	l.Errorf(at, "Unknown column", "%s named %q.%s", where, name, hint)
	return false
}

// readKeys returns each item's key, or nil after an error.
func (l *itemReader) readKeys(column string) []string {
	all, first := make([]string, len(l.rows)), make(map[string]int, len(l.rows))
	for i, row := range l.rows {
		cell, has := value.Parse(row).Field(column)
		key, err := cell.AsString()
		earlier, repeated := first[key]
		if err == nil && key != "" && !repeated {
			all[i], first[key] = key, i
			continue
		}
		switch l.findFile(column); {
		case !has:
			l.Errorf(l.e.Range(), "Missing key", "%s has no column named %q, which is the pool's key.", l.locate(i), column)
		case repeated && l.columns[column]:
			l.Errorf(l.e.Range(), "Duplicate key", "%s has the same %q as %s. Each item needs a key of its own.", l.locate(i), column, l.locate(earlier))
		case repeated:
			l.Errorf(l.e.Range(), "Duplicate key", "%s has the key %q, as %s does. Each item needs a key of its own.", l.locate(i), key, l.locate(earlier))
		case err == nil, cell.IsNull():
			l.Errorf(l.e.Range(), "Empty key", "%s has nothing in %q, which is the pool's key.", l.locate(i), column)
		default:
			l.Errorf(l.e.Range(), "Invalid key", "%s has %s in %q, and a key is text or a number.", l.locate(i), cell.Describe(), column)
		}
		return nil
	}
	return all
}

func (l *itemReader) locate(i int) string {
	if l.file != nil {
		return fmt.Sprintf("%s line %d", l.file.File, l.file.Rows[i].Line)
	}
	return decode.Indexed("items", i)
}

// poolItems leaves p with no columns if its items are at fault or not known.
func Read(d *decode.Decoder, p *program.Pool, b *hclspec.Block, credentialColumns map[string]bool) {
	l := &itemReader{Decoder: d, e: b.Expr("items"), columns: map[string]bool{}}
	key, keyKnown := l.ConstantArgument(b, "key", rule.String)
	listed := l.sensitiveColumns(b.Expr("sensitive"))
	l.hasSecrets = len(listed) > 0
	if l.e == nil {
		return
	}
	if len(l.csvCalls(l.e, map[string]bool{})) > 0 {
		l.collectSpellings(append([]decode.Entry{{Name: program.TextOf(key)}}, listed...))
	}
	if !l.generate() && !l.readRows(l.evaluateOnce("items", l.e)) {
		return
	}
	p.Columns = decode.SortedKeys(l.columns)
	for _, column := range listed {
		l.markSensitive(column, p.Columns)
	}
	for column := range credentialColumns {
		for _, name := range spelledLike(column, p.Columns) {
			l.columns[name] = true
		}
	}
	p.Sensitive = slices.DeleteFunc(decode.SortedKeys(l.columns), func(name string) bool { return !l.columns[name] })
	if name := ColumnFor(program.TextOf(key), p.Columns); keyKnown && l.hasColumn(name, b.Expr("key").Range()) {
		if p.Keys, p.KeyIsSensitive = l.readKeys(name), l.columns[name]; p.Keys != nil {
			p.Rows = l.rows
		}
	}
}

// generate reads items written as [for n in range(...) : { ... }] with the closures
// that a run uses, which are several times faster than HCL's evaluator. For any
// other form, and for any fault, it reports nothing and returns false.
func (l *itemReader) generate() bool {
	loop, ok := syntax.Unwrap(l.e).(*hclsyntax.ForExpr)
	if !ok || loop.KeyExpr != nil || !l.readsOnlyConstants(loop) {
		return false
	}
	columns := BareEntries(loop.ValExpr)
	call, ok := loop.CollExpr.(*hclsyntax.FunctionCallExpr)
	if !ok || call.Name != "range" || len(columns) == 0 {
		return false
	}
	numbers, diags := limit.Evaluate(call, l.Constants)
	if diags.HasErrors() || numbers.IsMarked() {
		return false
	}
	over, err := expr.FromCty(numbers)
	if err != nil {
		return false
	}
	cells, secret := make([][]value.Value, len(columns)), map[string]bool{}
	for i, column := range columns {
		if cells[i], secret[column.Name] = l.generateColumn(*loop, column.Value, over); len(cells[i]) == 0 {
			return false
		}
	}
	l.rows, l.columns = joinColumns(columns, cells), secret
	return true
}

// generateColumn runs the loop for one column, so that one secret does not mark the others.
// The numbers come in through let, as a constant loop would go back to HCL.
func (l *itemReader) generateColumn(loop hclsyntax.ForExpr, cell hcl.Expression, over value.Value) (cells []value.Value, secret bool) {
	scope := l.Scope("", expr.Let)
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

// BareEntries returns, by name, the entries of an object whose keys are distinct bare names.
func BareEntries(e hcl.Expression) (columns []decode.Entry) {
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
