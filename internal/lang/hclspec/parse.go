package hclspec

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// decodeText returns UTF-8 without a byte-order mark. It also refuses zeros: but for
// them, UTF-16 without a mark would pass.
func decodeText(data []byte) (text []byte, ok bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// sourceText is decodeText with LF line ends. Otherwise a heredoc would hold other text on
// another system; and HCL does not end a line at a lone CR, so one comment would swallow the file.
func sourceText(data []byte) (text []byte, ok bool) {
	text, ok = decodeText(data)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), ok
}

func (c *Config) read(name string, most int) ([]byte, error) {
	data, err := c.fsys.ReadFile(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err == nil && len(data) > most {
		return nil, limit.TooLarge(most)
	}
	return data, err
}

// parse returns nil for a file with an error: what the parser recovers from a
// broken file would only lead to false reports.
func (l *loader) parse(name string) *hclsyntax.Body {
	src, err := l.read(name, limit.SourceBytes)
	if err != nil {
		l.errorf(nil, "Cannot read file", "%s cannot be read: %s.", name, err)
		return nil
	}
	file, diags := Parse(name, src)
	if l.diags = append(l.diags, diags...); file != nil {
		l.files[name] = file
	}
	if diags.HasErrors() {
		return nil
	}
	body, _ := file.Body.(*hclsyntax.Body)
	return body
}

// Parse checks the syntax of one file, within the limits that Load applies. The
// file is nil if the text was refused before parsing.
func Parse(name string, src []byte) (*hcl.File, hcl.Diagnostics) {
	var l loader
	src, ok := sourceText(src)
	if !ok {
		l.errorf(nil, "File is not UTF-8", "%s is in another encoding, such as Latin-1. Save it as UTF-8.", name)
		return nil, l.diags
	}
	if refusal := limit.CheckSyntax(hclsyntax.LexConfig, src, name); refusal != nil {
		return nil, hcl.Diagnostics{refusal}
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file, firstOnEachLine(explainHeredoc(diags, src))
}

var paddedHeredoc = regexp.MustCompile(`^<<-?[\w-]+[ \t]+\n`)

// explainHeredoc names a cause that cannot be seen, and drops the complaints about the heredoc's text.
func explainHeredoc(diags hcl.Diagnostics, src []byte) hcl.Diagnostics {
	for i, d := range diags {
		if d.Subject != nil && paddedHeredoc.Match(src[min(d.Subject.Start.Byte, len(src)):]) {
			d.Summary, d.Detail = "Invalid heredoc", "A heredoc's marker must end its line. Remove the spaces after it."
			return diags[:i+1]
		}
	}
	return diags
}

// firstOnEachLine drops the parser's further complaints about one slip. An
// unclosed quote makes it complain of every later line, so the first ends the list.
func firstOnEachLine(diags hcl.Diagnostics) hcl.Diagnostics {
	var kept hcl.Diagnostics
	seen := map[int]bool{}
	for _, d := range diags {
		if d.Subject != nil {
			if seen[d.Subject.Start.Line] {
				continue
			}
			seen[d.Subject.Start.Line] = true
		}
		kept = append(kept, d)
		if d.Summary == "Invalid multi-line string" {
			break
		}
	}
	return kept
}

func (l *loader) parseConfiguration() []*hclsyntax.Body {
	names := l.glob(sourcePattern)
	if len(names) == 0 && len(l.diags) == 0 {
		l.errorf(nil, "No configuration files",
			"This folder has no *.sim.hcl file. Write one with `simload init`, or name another folder with -chdir.")
	}
	l.Incomplete = len(names) == 0
	return l.parseFolder(names)
}

func (l *loader) glob(pattern string) []string {
	names, err := l.list(pattern)
	if err != nil {
		l.errorf(nil, "Cannot list files", "Looking for %s failed: %s.", pattern, err)
	}
	return names
}

// list returns the visible files that match a pattern such as "folder/*.sim.hcl". It reports those
// whose extension differs only in case, which would otherwise be left out without a word.
func (l *loader) list(pattern string) ([]string, error) {
	names, err := l.fsys.Glob(pattern)
	if err != nil {
		return nil, err
	}
	star := strings.LastIndex(pattern, "*")
	extension := pattern[star+1:]
	similar, err := l.fsys.Glob(pattern[:star+1] + inAnyCase(extension))
	for _, name := range visible(similar) {
		if !slices.Contains(names, name) {
			l.guessf("File not read", "%s is not read, since its extension must be written %s. Rename it.", name, extension)
		}
	}
	return visible(names), err
}

// inAnyCase returns a pattern that matches a lower-case text in any case.
func inAnyCase(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		fmt.Fprintf(&pattern, "[%c%s]", r, strings.ToUpper(string(r)))
	}
	return pattern.String()
}

// visible sorts names, less the hidden files that editors and archivers put beside real ones.
func visible(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return strings.HasPrefix(path.Base(name), ".")
	})
}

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
