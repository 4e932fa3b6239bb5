package compile

import (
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
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// itemList is a pool's items while they are read.
type itemList struct {
	*compiler
	e      hcl.Expression
	rows   []string
	buffer []byte
	// columns holds every column that some item has, and whether it is secret.
	columns map[string]bool
	// hasSecrets says that the pool lists sensitive columns.
	hasSecrets bool
	// file is where the items came from. It is looked for only after a fault.
	file *datafile.Table
	// written is nil unless the items come from a file. names caches what it says of each column.
	written spellings
	names   map[string]string
}

// poolItems leaves p with no columns if its items are at fault or not known.
func (c *compiler) poolItems(p *program.Pool, b *hclspec.Block) {
	l := &itemList{compiler: c, e: b.Expr("items"), columns: map[string]bool{}}
	key, keyKnown := c.ConstantArgument(b, "key", rule.String)
	listed := c.sensitiveColumns(b.Expr("sensitive"))
	l.hasSecrets = len(listed) > 0
	if l.e == nil {
		return
	}
	if len(c.csvCalls(l.e, map[string]bool{})) > 0 {
		l.respell(append([]entry{{name: program.TextOf(key)}}, listed...))
	}
	if !l.generate() && !l.read(c.bulk("items", l.e)) {
		return
	}
	p.Columns = keys(l.columns)
	for _, column := range listed {
		l.hide(column, p.Columns)
	}
	for column := range c.credentials().columns {
		for _, name := range spelledLike(column, p.Columns) {
			l.columns[name] = true
		}
	}
	p.Sensitive = slices.DeleteFunc(keys(l.columns), func(name string) bool { return !l.columns[name] })
	if name := columnFor(program.TextOf(key), p.Columns); keyKnown && l.hasColumn(name, b.Expr("key").Range()) {
		if p.Keys, p.KeyIsSensitive = l.keys(name), l.columns[name]; p.Keys != nil {
			p.Rows = l.rows
		}
	}
}

func (c *compiler) sensitiveColumns(e hcl.Expression) (columns []entry) {
	if e == nil || c.isNull(e) {
		return nil
	}
	elements, ok := c.splitList(e)
	if !ok {
		c.wrongShape("sensitive", e, c.scope("", 0), `a list of columns, such as ["password"]`)
	}
	for _, element := range elements {
		if v, known := c.constant("sensitive", element, rule.String); known {
			columns = append(columns, entry{name: program.TextOf(v), at: element.Range()})
		}
	}
	return columns
}

// readsOnlyConstants reports whether every value and function that e names is known before the run.
func (c *compiler) readsOnlyConstants(e hcl.Expression) bool {
	return len(c.constantsRead(e)) >= len(e.Variables()) && !syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		return ok && c.global.Functions[call.Name] == function.Function{}
	})
}

// bulk evaluates a constant that may be large, once unless it is at fault. It is
// unknown after an error.
func (c *compiler) bulk(name string, e hcl.Expression) cty.Value {
	if !c.readsOnlyConstants(e) && c.expression(name, e, c.scope("", 0), nil) == nil {
		return cty.DynamicVal
	}
	v, diags := limit.Evaluate(e, c.constants)
	if !diags.HasErrors() {
		return v
	}
	if c.expression(name, e, c.scope("", 0), nil) != nil {
		c.invalid(name, e.Range(), c.readsSecret(e), diags[0])
	}
	return cty.DynamicVal
}

// read reports whether v is a known list of objects.
func (l *itemList) read(v cty.Value) bool {
	v, marks := v.Unmark()
	switch t := v.Type(); {
	case !v.IsKnown():
		return false
	case v.IsNull(), !t.IsListType() && !t.IsTupleType() && !t.IsSetType():
		return l.refuse(`items takes a list of objects, such as csv("users.csv") or [{ id = "a" }].`)
	case v.LengthInt() == 0:
		return l.refuse("A pool needs at least one item, and this list is empty.")
	case v.LengthInt() > limit.Elements:
		return l.refuse("A pool may have at most %s items, and this one has %s.", termfmt.Count(limit.Elements), termfmt.Count(int64(v.LengthInt())))
	}
	l.rows = make([]string, 0, v.LengthInt())
	for _, row := range v.Elements() {
		if !l.add(row, len(marks) > 0) {
			return false
		}
	}
	return true
}

func (l *itemList) add(row cty.Value, secret bool) bool {
	row, marks := row.Unmark()
	if !row.IsKnown() {
		return false
	}
	if t := row.Type(); row.IsNull() || !t.IsObjectType() && !t.IsMapType() {
		return l.refuse(`items[%d] is not an object, such as { id = "a" }.`, len(l.rows))
	}
	l.buffer = append(l.buffer[:0], '{')
	for key, cell := range l.respelled(row).Elements() {
		v, err := expr.FromCty(cell)
		if err != nil {
			return cell.IsWhollyKnown() && l.refuse("items[%d] cannot be stored: %s.", len(l.rows), err)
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

func (l *itemList) refuse(format string, args ...any) bool {
	l.errorf(l.e.Range(), "Invalid items", format, args...)
	return false
}

func (l *itemList) hasColumn(name string, at hcl.Range) bool {
	if _, has := l.columns[name]; has {
		return true
	}
	where, hint := "No item has a column", suggest.Hint(name, keys(l.columns))
	if l.findFile(name); l.file != nil {
		where = fmt.Sprintf("%s line %d has no column", l.file.File, l.file.Header.Line)
		// In a file with no header, listing the columns would show an item's secrets.
		if l.hasSecrets && !strings.HasSuffix(hint, "?") {
			hint = " The first row of a file names its columns, unless csv() lists them all in columns."
		}
	}
	l.errorf(at, "Unknown column", "%s named %q.%s", where, name, hint)
	return false
}

// keys returns each item's key, or nil after an error.
func (l *itemList) keys(column string) []string {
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
			l.errorf(l.e.Range(), "Missing key", "%s has no column named %q, which is the pool's key.", l.place(i), column)
		case repeated && l.columns[column]:
			l.errorf(l.e.Range(), "Duplicate key", "%s has the same %q as %s. Each item needs a key of its own.", l.place(i), column, l.place(earlier))
		case repeated:
			l.errorf(l.e.Range(), "Duplicate key", "%s has the key %q, as %s does. Each item needs a key of its own.", l.place(i), key, l.place(earlier))
		case err == nil, cell.IsNull():
			l.errorf(l.e.Range(), "Empty key", "%s has nothing in %q, which is the pool's key.", l.place(i), column)
		default:
			l.errorf(l.e.Range(), "Invalid key", "%s has %s in %q, and a key is text or a number.", l.place(i), cell.Describe(), column)
		}
		return nil
	}
	return all
}

func (l *itemList) place(i int) string {
	if l.file != nil {
		return fmt.Sprintf("%s line %d", l.file.File, l.file.Rows[i].Line)
	}
	return indexed("items", i)
}
