// Package hclspec reads a simload configuration into a Config: its blocks with
// their source ranges, and the values of its variables and locals.
//
// It checks structure only. What a block's expressions mean is left to the
// caller. Every file comes through the FS that it is handed.
package hclspec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// FS is where files come from. Names are slash paths, relative to the
// configuration's folder; they may also be absolute or start with "..".
type FS interface {
	ReadFile(name string) ([]byte, error)
	Glob(pattern string) ([]string, error)
}

// SetAction is the type of the action that needs no provider, as it only writes state.
const SetAction = "simload_set"

// Input gives a value to one variable, or names a file of such values.
type Input struct {
	// Name and Text are a variable and its value as typed in a shell.
	Name, Text string
	// File, when set, is a variables file to read instead.
	File string
	// FromEnv marks a value from the environment, which is ignored if the
	// configuration has no such variable.
	FromEnv bool
}

// Options adjust how a configuration is loaded.
type Options struct {
	// Inputs are listed weakest first. Files named *.auto.simvars rank above
	// those from the environment and below the rest.
	Inputs []Input
	// AllowUnset makes a variable with no value unknown, rather than an error.
	AllowUnset bool
	// EnvNames are those of all environment variables, among which a misspelt SIMLOAD_VAR_ name is looked for.
	EnvNames []string
}

// Config is a loaded configuration. What had an error is left out, or unknown.
type Config struct {
	// Blocks are the top-level blocks in file order, less variables, locals and simload.
	Blocks []*Block
	// Incomplete says that a file or a whole block was reported and left out, so
	// a name that Blocks lacks may yet be declared.
	Incomplete bool

	fsys      FS
	files     map[string]*hcl.File
	variables map[string]cty.Value
	locals    map[string]cty.Value
	required  map[string]RequiredProvider
	// sourceFolders are those whose files were read, in that order.
	sourceFolders []string
	setsSensitive bool
	// doubts is a set of FileAmbiguity.
	doubts sync.Map

	backend        Backend
	backendUnknown bool
	prometheus     string
}

// Block is one block, with its expressions unevaluated.
type Block struct {
	Type   string
	Labels []string
	// Alias tells apart the provider blocks of one type. It is not among the Arguments.
	Alias string
	// Uses is the provider's check that a check block names, such as "bank_has_credit".
	Uses string
	// Range covers the type and the labels, and LabelRanges each label.
	Range       hcl.Range
	LabelRanges []hcl.Range
	Arguments   map[string]*hcl.Attribute
	// Blocks are the nested blocks, in the order written.
	Blocks []*Block
	// Incomplete says that an argument or a nested block was reported and left
	// out, or reported as missing.
	Incomplete bool
}

// Name returns the block's last label, or "" if it has none. With an alias, it is such as "http.other".
func (b *Block) Name() string {
	if b.Alias != "" {
		return b.Labels[0] + "." + b.Alias
	}
	if len(b.Labels) == 0 {
		return ""
	}
	return b.Labels[len(b.Labels)-1]
}

// Files returns the files that were parsed, by name, for printing diagnostics
// with their source.
func (c *Config) Files() map[string]*hcl.File { return maps.Clone(c.files) }

// EvalContext returns a new context that holds var, local, Functions, and the functions that read a file.
func (c *Config) EvalContext() *hcl.EvalContext {
	functions := Functions()
	maps.Copy(functions, c.fileFunctions())
	return &hcl.EvalContext{
		Variables: map[string]cty.Value{"var": cty.ObjectVal(c.variables), "local": cty.ObjectVal(c.locals)},
		Functions: functions,
	}
}

// ReadFile reads a data file whose name is relative to the configuration file
// that mentions it. A file over 256 MiB is an error.
func (c *Config) ReadFile(name, mentionedIn string) ([]byte, error) {
	return c.read(beside(mentionedIn, name), limit.DataBytes)
}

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

// LoadTests reads the test blocks of the *.simtest.hcl files beside the configuration
// and in the folders that it includes, in file order, and adds those files to Files.
// Load leaves them alone, so that a broken test never stands in the way of a plan.
func (c *Config) LoadTests() ([]*Block, hcl.Diagnostics) {
	l, root := &loader{Config: c, declared: map[declaration]*Block{}}, &Block{}
	for _, folder := range c.sourceFolders {
		for _, name := range l.glob(path.Join(literally.Replace(folder), testPattern)) {
			if body := l.parse(name); body != nil {
				anchorFiles(body, name)
				l.decodeBody(root, body, testFile)
			}
		}
	}
	return root.Blocks, l.diags
}

// LikelyMistake is the Extra of a warning that the configuration may send other load than its author meant.
// A command refuses files that have one. What was applied or saved as a plan loads in spite of it.
type LikelyMistake struct{}

// RejectLikelyMistakes turns each warning that is a Guess into an error.
func RejectLikelyMistakes(diags hcl.Diagnostics) {
	for _, d := range diags {
		if _, isGuess := d.Extra.(LikelyMistake); isGuess {
			d.Severity = hcl.DiagError
		}
	}
}

// guessf points at no line, since a variable's value may be a secret.
func (l *loader) guessf(summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Extra: LikelyMistake{},
	})
}
