package hclspec

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// decodeText returns UTF-8 without a byte-order mark. It rejects zero bytes, to catch UTF-16 without a mark.
func decodeText(data []byte) (text []byte, ok bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}

// decodeSource is decodeText with LF line ends. Otherwise a heredoc's text would depend on the system, and in a file
// with CR line ends one comment would swallow the rest.
func decodeSource(data []byte) (text []byte, ok bool) {
	text, ok = decodeText(data)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), ok
}

func (c *Config) read(name string, maxBytes int) ([]byte, error) {
	data, err := c.fsys.ReadFile(name)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if err == nil && len(data) > maxBytes {
		return nil, limit.TooLarge(maxBytes)
	}
	return data, err
}

// parse reads and parses a file. It returns nil after an error, since a partly parsed file causes false errors.
func (l *loader) parse(name string) *hclsyntax.Body {
	src, err := l.read(name, limit.SourceBytes)
	if err != nil {
		l.errorf(nil, "Cannot read file", "%s cannot be read: %s.", name, err)
		return nil
	}
	file, diags := Parse(name, src)
	l.diags = append(l.diags, diags...)
	if file != nil {
		l.files[name] = file
	}
	if diags.HasErrors() {
		return nil
	}
	body, _ := file.Body.(*hclsyntax.Body)
	return body
}

// Parse checks the syntax of one file, within Load's limits. The file is nil if it was rejected before parsing.
func Parse(name string, src []byte) (*hcl.File, hcl.Diagnostics) {
	var l loader
	src, ok := decodeSource(src)
	if !ok {
		l.errorf(nil, "File is not UTF-8", "%s is in another encoding, such as Latin-1. Save it as UTF-8.", name)
		return nil, l.diags
	}
	if diag := limit.CheckSyntax(hclsyntax.LexConfig, src, name); diag != nil {
		return nil, hcl.Diagnostics{diag}
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	return file, firstOnEachLine(explainHeredoc(diags, src))
}

var paddedHeredoc = regexp.MustCompile(`^<<-?[\w-]+[ \t]+\n`)

// explainHeredoc explains the error caused by spaces after a heredoc's marker, and drops the errors after it.
func explainHeredoc(diags hcl.Diagnostics, src []byte) hcl.Diagnostics {
	for i, d := range diags {
		if d.Subject != nil && paddedHeredoc.Match(src[min(d.Subject.Start.Byte, len(src)):]) {
			d.Summary, d.Detail = "Invalid heredoc", "A heredoc's marker must end its line. Remove the spaces after it."
			return diags[:i+1]
		}
	}
	return diags
}

// firstOnEachLine keeps one error for each line. It stops at an unclosed quote, which breaks every later line.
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

// listConfiguration returns the files of the configuration's own folder.
func (l *loader) listConfiguration() []string {
	names := l.glob(sourcePattern)
	if len(names) == 0 && len(l.diags) == 0 {
		l.errorf(nil, "No configuration files",
			"This folder has no *.sim.hcl file. Write one with `simload init`, or name another folder with -chdir.")
	}
	return names
}

func (l *loader) glob(pattern string) []string {
	names, err := l.list(pattern)
	if err != nil {
		l.errorf(nil, "Cannot list files", "Looking for %s failed: %s.", pattern, err)
	}
	return names
}

// list returns the visible files that match a pattern such as "folder/*.sim.hcl". It reports files whose extension
// differs only in case, which would otherwise be silently ignored.
func (l *loader) list(pattern string) ([]string, error) {
	names, err := l.fsys.Glob(pattern)
	if err != nil {
		return nil, err
	}
	star := strings.LastIndex(pattern, "*")
	extension := pattern[star+1:]
	similar, err := l.fsys.Glob(pattern[:star+1] + anyCasePattern(extension))
	for _, name := range sortedVisible(similar) {
		if !slices.Contains(names, name) {
			l.mistakef("File not read", "%s is not read, since its extension must be written %s. Rename it.", name, extension)
		}
	}
	return sortedVisible(names), err
}

// anyCasePattern returns a pattern that matches a text in any case. The text has no wildcards.
func anyCasePattern(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		if r == '-' { // in brackets it would mean a range
			pattern.WriteRune(r)
			continue
		}
		fmt.Fprintf(&pattern, "[%s%s]", strings.ToLower(string(r)), strings.ToUpper(string(r)))
	}
	return pattern.String()
}

// sortedVisible sorts names, and drops the hidden files that editors and archivers create.
func sortedVisible(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return strings.HasPrefix(path.Base(name), ".")
	})
}

const sourcePattern = "*.sim.hcl"

// folderID identifies a folder by its files' names and contents. Paths will not do: "../*" or a symbolic link can lead
// back to the same folder, and an FS cannot resolve them.
func (l *loader) folderID(names []string) string {
	var id strings.Builder
	for _, name := range names {
		data, _ := l.read(name, limit.SourceBytes) // parse reports a failure
		fmt.Fprintf(&id, "%q %x\n", path.Base(name), sha256.Sum256(data))
	}
	return id.String()
}

// globEscaper keeps a folder's own name from being read as a pattern.
var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// matchFolders returns the configuration files, by folder, in the folders that match a pattern.
func (l *loader) matchFolders(pattern string, at hcl.Range) map[string][]string {
	names, err := l.list(path.Join(resolvePath(globEscaper.Replace(at.Filename), pattern), sourcePattern))
	folders := map[string][]string{}
	for _, name := range names {
		folders[path.Dir(name)] = append(folders[path.Dir(name)], name)
	}
	if err != nil {
		l.errorf(&at, "Cannot list files", "Looking for %q failed: %s.", pattern, err)
	} else if len(folders) == 0 {
		l.errorf(&at, "Nothing to include",
			"%q matches no folder that holds a %s file. It names folders, relative to this file.", pattern, sourcePattern)
	}
	return folders
}

// resolvePath returns the FS path of a name that is relative to a file.
func resolvePath(file, name string) string {
	if filepath.IsAbs(name) || path.IsAbs(name) {
		return filepath.ToSlash(name)
	}
	return path.Join(path.Dir(file), filepath.ToSlash(name))
}

// anchorFileNames makes the names passed to file functions relative to the file that holds the calls. It rewrites the
// syntax tree, because a function does not know where it is called from.
func anchorFileNames(root hclsyntax.Node, file string) {
	if path.Dir(file) == "." {
		return
	}
	syntax.Walk(root, func(n hclsyntax.Node) {
		e, ok := n.(*hclsyntax.FunctionCallExpr)
		if ok && len(e.Args) > 0 && slices.Contains(syntax.FileFunctions, e.Name) {
			e.Args[0] = anchoredName{&hclsyntax.ParenthesesExpr{Expression: e.Args[0], SrcRange: e.Args[0].Range()}, file}
		}
	})
}

// anchoredName is the expression for a data file's name, with the configuration file that the name is relative to.
type anchoredName struct {
	*hclsyntax.ParenthesesExpr
	file string
}

// Value returns the name as an FS path.
func (a anchoredName) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := a.Expression.Value(ctx)
	name, marks := v.Unmark()
	if !name.IsKnown() || name.IsNull() || name.Type() != cty.String {
		return v, diags
	}
	return cty.StringVal(resolvePath(a.file, name.AsString())).WithMarks(marks), diags
}
