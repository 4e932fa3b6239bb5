package hclspec

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

const sourcePattern = "*.sim.hcl"

// parseFolder parses the files of one folder, and then those that they include.
func (l *loader) parseFolder(names []string) []*hclsyntax.Body {
	id := l.identify(names)
	if l.folders[id] {
		return nil
	}
	l.folders[id] = true
	if len(names) > 0 {
		l.sourceFolders = append(l.sourceFolders, path.Dir(names[0]))
	}
	var bodies, included []*hclsyntax.Body
	for _, name := range names {
		if body := l.parse(name); body != nil {
			anchorFiles(body, name)
			bodies = append(bodies, body)
		} else {
			l.Incomplete = true
		}
	}
	for _, body := range bodies {
		for _, b := range body.Blocks {
			if attr := b.Body.Attributes["include"]; b.Type == "simload" && attr != nil {
				included = append(included, l.include(attr.Expr)...)
			}
		}
	}
	return append(bodies, included...)
}

// identify tells folders apart by their files, since one folder has many names:
// "../*" and a link both lead back to it, and an FS cannot say so.
func (l *loader) identify(names []string) string {
	var id strings.Builder
	for _, name := range names {
		data, _ := l.read(name, limit.SourceBytes) // parse reports a failure
		fmt.Fprintf(&id, "%q %x\n", path.Base(name), sha256.Sum256(data))
	}
	return id.String()
}

func (l *loader) include(e hcl.Expression) (bodies []*hclsyntax.Body) {
	at := e.Range()
	v, diags := limit.Evaluate(e, nil)
	patterns, err := convert.Convert(v, cty.List(cty.String))
	if diags.HasErrors() || err != nil || patterns.IsNull() || slices.ContainsFunc(patterns.AsValueSlice(), cty.Value.IsNull) {
		l.errorf(&at, "Invalid value", `include is a list of folders, written out, such as ["../teams/*"]. It is read before variables and locals, so it cannot use them.`)
		l.Incomplete = true
		return nil
	}
	for _, pattern := range patterns.AsValueSlice() {
		folders := l.matchFolders(pattern.AsString(), at)
		for _, folder := range slices.Sorted(maps.Keys(folders)) {
			bodies = append(bodies, l.parseFolder(folders[folder])...)
		}
	}
	return bodies
}

// literally keeps a folder's own name from being read as a pattern.
var literally = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// matchFolders returns the configuration files, by folder, that a pattern leads to.
func (l *loader) matchFolders(pattern string, at hcl.Range) map[string][]string {
	names, err := l.list(path.Join(beside(literally.Replace(at.Filename), pattern), sourcePattern))
	folders := map[string][]string{}
	for _, name := range names {
		folders[path.Dir(name)] = append(folders[path.Dir(name)], name)
	}
	if err != nil {
		l.errorf(&at, "Cannot list files", "Looking for %q failed: %s.", pattern, err)
	} else if len(folders) == 0 {
		l.errorf(&at, "Nothing to include", "%q matches no folder that holds a %s file. It names folders, relative to this file.", pattern, sourcePattern)
	}
	l.Incomplete = l.Incomplete || len(folders) == 0
	return folders
}

// beside returns the name, for an FS, of what a file mentions.
func beside(file, name string) string {
	if filepath.IsAbs(name) || path.IsAbs(name) {
		return filepath.ToSlash(name)
	}
	return path.Join(path.Dir(file), filepath.ToSlash(name))
}

// anchorFiles makes the names given to csv, file and their kin relative to the file that
// holds the calls. It is done in the syntax, because a function is not told where
// it is called from.
func anchorFiles(root hclsyntax.Node, file string) {
	if path.Dir(file) == "." {
		return
	}
	syntax.Walk(root, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && len(call.Args) > 0 && slices.Contains(syntax.FileFunctions, call.Name) {
			call.Args[0] = anchored{&hclsyntax.ParenthesesExpr{Expression: call.Args[0], SrcRange: call.Args[0].Range()}, file}
		}
	})
}

// anchored is a file's name, with the file that mentions it.
type anchored struct {
	*hclsyntax.ParenthesesExpr
	file string
}

// Value returns the name as the FS knows it.
func (a anchored) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := a.Expression.Value(ctx)
	name, marks := v.Unmark()
	if !name.IsKnown() || name.IsNull() || name.Type() != cty.String {
		return v, diags
	}
	return cty.StringVal(beside(a.file, name.AsString())).WithMarks(marks), diags
}
