package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// ReadNamedFile reads the data file that an argument names. The returned name is masked if it is sensitive.
func (d *Decoder) ReadNamedFile(argumentName string, e hcl.Expression) (name string, content []byte, ok bool) {
	v, ok := d.Constant(argumentName, e, rule.String)
	if !ok {
		return "", nil, false
	}
	name, _ = v.AsString()
	content, err := d.Config.ReadFile(name, e.Range().Filename)
	if d.ReadsSecret(e) {
		name = redact.Masked
	}
	if err != nil {
		d.Errorf(e.Range(), "Unreadable file", "%q cannot be read: %s.", name, err)
	}
	return name, content, err == nil
}

// ReadCSVCall reads the file of a call of csv() again, to get its line numbers. It returns nil if an argument is
// sensitive or unknown, or the file cannot be read.
func (d *Decoder) ReadCSVCall(call *hclsyntax.FunctionCallExpr) *datafile.Table {
	var args [2]value.Value
	for i, arg := range call.Args[:min(len(call.Args), len(args))] {
		v, ok := d.Fold(arg)
		if !ok || v.ContainsMarked() {
			return nil
		}
		args[i], _ = expr.FromCty(v) // a failure leaves null, which names no file
	}
	var format datafile.Format
	for _, setting := range datafile.Settings() {
		v, has := args[1].Field(setting)
		if !has || v.IsNull() {
			continue
		}
		if err := format.Set(setting, program.TextOf(v)); err != nil {
			return nil
		}
	}
	columns, _ := args[1].Field("columns")
	format.SetColumns(Strings(columns))
	content, err := d.Config.ReadFile(program.TextOf(args[0]), ".")
	if err != nil {
		return nil
	}
	t, err := datafile.Read(program.TextOf(args[0]), content, format)
	if err != nil {
		return nil
	}
	return t
}

// Strings returns the elements of a list that convert to strings.
func Strings(list value.Value) (names []string) {
	for _, element := range list.Elements() {
		if name, err := element.AsString(); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// ReportAmbiguity reports a data file that could be read in several ways. at is where the file is named, or nil.
func (d *Decoder) ReportAmbiguity(at *hcl.Range, file string, ambiguity datafile.Ambiguity) {
	// This bypasses d.Add, which would drop all but the first diagnostic without a range.
	d.Diags = append(d.Diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: "Ambiguous data file", Subject: at, Extra: hclspec.LikelyMistake{},
		Detail: fmt.Sprintf("%s line %d: %s.", file, ambiguity.Line, ambiguity.Reason),
	})
}

// ReportAmbiguousFiles reports the ambiguous files that csv() and csvdecode() read, and masks a file's name if it
// contains one of secrets. Call it after all expressions are compiled, when every call of csv() has run.
func (d *Decoder) ReportAmbiguousFiles(secrets []string) {
	for _, ambiguity := range d.Config.FileAmbiguities() {
		name := ambiguity.File
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(ambiguity.File, secret) }) {
			name = redact.Masked
		}
		d.ReportAmbiguity(d.onlyCallOfCSV(ambiguity.File), name, ambiguity.Ambiguity)
	}
	for _, call := range d.callsOf("csvdecode") {
		d.checkDecodedFile(call)
	}
}

// callsOf returns the calls of a function that have at least one argument, in all files.
func (d *Decoder) callsOf(function string) (calls []*hclsyntax.FunctionCallExpr) {
	collect := func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == function && len(call.Args) > 0 {
			calls = append(calls, call)
		}
	}
	for _, body := range d.Config.Bodies() {
		syntax.Walk(body, collect)
	}
	return calls
}

// onlyCallOfCSV returns the range of the call of csv() that names a file, or nil unless there is exactly one.
func (d *Decoder) onlyCallOfCSV(file string) *hcl.Range {
	var ranges []hcl.Range
	for _, call := range d.callsOf("csv") {
		name, known := d.Fold(call.Args[0])
		if known && name.RawEquals(cty.StringVal(file)) {
			ranges = append(ranges, call.Range())
		}
	}
	if len(ranges) != 1 {
		return nil
	}
	return &ranges[0]
}

// checkDecodedFile reports csvdecode(file(...)) if csv() would find other columns or rows in the file, or an ambiguity.
// csvdecode is Terraform's function, which takes every line literally.
func (d *Decoder) checkDecodedFile(call *hclsyntax.FunctionCallExpr) {
	inner, ok := call.Args[0].(*hclsyntax.FunctionCallExpr)
	if !ok || inner.Name != "file" {
		return
	}
	t := d.ReadCSVCall(inner)
	rows, known := d.Fold(call)
	if t == nil || !known || rows.IsMarked() {
		return
	}
	columns := rows.Type().ElementType()
	isMissing := func(name string) bool { return !columns.HasAttribute(name) }
	switch {
	case t.Ambiguity != nil:
		d.LikelyMistakef(call.Range(), "Ambiguous data file", "%s line %d: %s. "+
			"Those are settings of csv(), so read the file with that.", t.File, t.Ambiguity.Line, t.Ambiguity.Reason)
	case rows.LengthInt() != len(t.Rows), slices.ContainsFunc(t.Header.Cells, isMissing):
		d.LikelyMistakef(call.Range(), "Ambiguous data file",
			"%s has another separator or other line ends than csvdecode takes, or a title, "+
				"empty rows or spaces around its names. Read it with csv(%[1]q).", t.File)
	}
}
