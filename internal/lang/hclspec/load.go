package hclspec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

// Load reads every *.sim.hcl file at the top of fsys and in the folders that they
// include, and works out the variables and locals. It reports every problem that it finds, and the Config
// is never nil.
func Load(fsys FS, opts Options) (*Config, hcl.Diagnostics) {
	l := &loader{folders: map[string]bool{}, declared: map[declaration]*Block{}, Config: &Config{
		fsys:      fsys,
		files:     map[string]*hcl.File{},
		variables: map[string]cty.Value{},
		locals:    map[string]cty.Value{},
		required:  map[string]RequiredProvider{},
	}}
	root := &Block{}
	bodies := l.parseConfiguration()
	for _, body := range bodies {
		l.decodeBody(root, body, topLevel)
	}
	l.Incomplete = l.Incomplete || root.Incomplete
	var variables, locals, settings []*Block
	for _, b := range root.Blocks {
		switch b.Type {
		case "variable":
			variables = append(variables, b)
		case "locals":
			locals = append(locals, b)
		case "simload": // its include has been followed
			l.requireProviders(b)
			settings = append(settings, b)
		default:
			l.Blocks = append(l.Blocks, b)
		}
	}
	if l.Incomplete {
		l.assumeDeclared(bodies)
	}
	l.evaluate(variables, locals, opts)
	l.readBackends(settings)
	l.readExports(settings)
	return l.Config, l.diags
}

type loader struct {
	*Config
	diags hcl.Diagnostics
	// declared finds the earlier block of the same name, in any file.
	declared map[declaration]*Block
	// folders marks those that have been parsed, by identify.
	folders map[string]bool
}

func (l *loader) errorf(at *hcl.Range, summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: at,
	})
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
		fmt.Fprintf(&pattern, "[%c%c]", r, unicode.ToUpper(r))
	}
	return pattern.String()
}

// visible sorts names, less the hidden files that editors and archivers put beside real ones.
func visible(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return strings.HasPrefix(path.Base(name), ".")
	})
}

// assumeDeclared gives an unknown value to every variable and local that is
// mentioned, since the part that could not be read may declare it.
func (l *loader) assumeDeclared(bodies []*hclsyntax.Body) {
	for _, body := range bodies {
		syntax.Walk(body, func(n hclsyntax.Node) {
			if e, ok := n.(*hclsyntax.ScopeTraversalExpr); ok {
				name, _ := syntax.NameAt(e.Traversal, 1)
				if values := l.namespace(e.Traversal.RootName()); name != "" && values != nil {
					values[name] = cty.DynamicVal
				}
			}
		})
	}
}

func (l *loader) namespace(root string) map[string]cty.Value {
	switch root {
	case "var":
		return l.variables
	case "local":
		return l.locals
	}
	return nil
}

func inOrder(attrs map[string]*hcl.Attribute) []*hcl.Attribute {
	return slices.SortedFunc(maps.Values(attrs), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	})
}
