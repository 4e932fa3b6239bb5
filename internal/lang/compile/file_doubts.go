package compile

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
	"github.com/simload/simload/internal/lang/hclspec"
)

// reportDoubt takes the place that names the file, or nil.
func (c *compiler) reportDoubt(at *hcl.Range, file string, doubt datafile.Ambiguity) {
	// add would keep only one of those that have no place.
	c.diags = append(c.diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: "Ambiguous data file", Subject: at, Extra: hclspec.LikelyMistake{},
		Detail: fmt.Sprintf("%s line %d: %s.", file, doubt.Line, doubt.Reason),
	})
}

// reportFileDoubts comes after all expressions have been compiled, and with them every call of csv().
func (c *compiler) reportFileDoubts() {
	for _, doubt := range c.cfg.FileAmbiguities() {
		name := doubt.File
		if slices.ContainsFunc(c.markedTexts(), func(secret string) bool { return strings.Contains(doubt.File, secret) }) {
			name = redact.Masked
		}
		c.reportDoubt(c.onlyCallOfCSV(doubt.File), name, doubt.Ambiguity)
	}
	for _, call := range c.callsOf("csvdecode") {
		c.checkDecodedFile(call)
	}
}

// callsOf returns those with an argument, in all files.
func (c *compiler) callsOf(function string) (calls []*hclsyntax.FunctionCallExpr) {
	note := func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && call.Name == function && len(call.Args) > 0 {
			calls = append(calls, call)
		}
	}
	for _, source := range c.sources {
		if body, ok := source.Body.(*hclsyntax.Body); ok {
			syntax.Walk(body, note)
		}
	}
	return calls
}

// onlyCallOfCSV returns the place of the call that names a file, or nil unless there is just one.
func (c *compiler) onlyCallOfCSV(file string) *hcl.Range {
	var places []hcl.Range
	for _, call := range c.callsOf("csv") {
		name, known := c.fold(call.Args[0])
		if known && name.RawEquals(cty.StringVal(file)) {
			places = append(places, call.Range())
		}
	}
	if len(places) != 1 {
		return nil
	}
	return &places[0]
}

// checkDecodedFile reports csvdecode(file(...)) of a file in which csv() finds other columns or rows, or has a doubt.
// csvdecode is Terraform's, and takes every line as it stands.
func (c *compiler) checkDecodedFile(call *hclsyntax.FunctionCallExpr) {
	inner, ok := call.Args[0].(*hclsyntax.FunctionCallExpr)
	if !ok || inner.Name != "file" {
		return
	}
	t := c.reread(inner)
	rows, known := c.fold(call)
	if t == nil || !known || rows.IsMarked() {
		return
	}
	columns := rows.Type().ElementType()
	isMissing := func(name string) bool { return !columns.HasAttribute(name) }
	switch {
	case t.Ambiguity != nil:
		c.guessf(call.Range(), "Ambiguous data file", "%s line %d: %s. Those are settings of csv(), so read the file with that.", t.File, t.Ambiguity.Line, t.Ambiguity.Reason)
	case rows.LengthInt() != len(t.Rows), slices.ContainsFunc(t.Header.Cells, isMissing):
		c.guessf(call.Range(), "Ambiguous data file", "%s has another separator or other line ends than csvdecode takes, or a title, "+
			"empty rows or spaces around its names. Read it with csv(%[1]q).", t.File)
	}
}
