package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/hclspec"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/syntax"
	"github.com/simload/simload/internal/table"
)

// reportDoubt takes the place that names the file, or nil.
func (c *compiler) reportDoubt(at *hcl.Range, file string, doubt table.Doubt) {
	// add would keep only one of those that have no place.
	c.diags = append(c.diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: "Ambiguous data file", Subject: at, Extra: hclspec.Guess{},
		Detail: fmt.Sprintf("%s line %d: %s.", file, doubt.Line, doubt.Reason),
	})
}

// reportFileDoubts comes after all expressions have been compiled, and with them every call of csv().
func (c *compiler) reportFileDoubts() {
	for _, doubt := range c.cfg.FileDoubts() {
		name := doubt.File
		if slices.ContainsFunc(c.markedTexts(), func(secret string) bool { return strings.Contains(doubt.File, secret) }) {
			name = model.Masked
		}
		c.reportDoubt(c.onlyCallOfCSV(doubt.File), name, doubt.Doubt)
	}
}

// onlyCallOfCSV returns the place of the call that names a file, or nil unless there is just one.
func (c *compiler) onlyCallOfCSV(file string) *hcl.Range {
	var places []hcl.Range
	note := func(n hclsyntax.Node) {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		if !ok || call.Name != "csv" || len(call.Args) == 0 {
			return
		}
		name, known := c.fold(call.Args[0])
		if known && name.RawEquals(cty.StringVal(file)) {
			places = append(places, call.Range())
		}
	}
	for _, source := range c.sources {
		if body, ok := source.Body.(*hclsyntax.Body); ok {
			syntax.Walk(body, note)
		}
	}
	if len(places) != 1 {
		return nil
	}
	return &places[0]
}
