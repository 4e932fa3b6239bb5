// Package hclspec reads a simload configuration into a Config: its blocks with their source ranges, and the values of
// its variables and locals. It also defines the language's pure functions and those that read files.
//
// It checks structure only, and leaves the meaning of a block's expressions to the caller. All files come from an FS.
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
	"github.com/simload/simload/internal/state"
)

// FS provides files by slash path: relative to the configuration's folder (".." is allowed), or absolute.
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
	// FromEnv marks a value from the environment, which is ignored if there is no such variable.
	FromEnv bool
}

// Options adjust how a configuration is loaded.
type Options struct {
	// Workspace is the value of simload.workspace, and names the file workspaces/NAME.simvars. "" means the default.
	Workspace string
	// Inputs are in rising order of precedence. *.auto.simvars files, and then the workspace's file, rank above the
	// environment and below the rest.
	Inputs []Input
	// AllowUnset makes a variable with no value unknown, rather than an error.
	AllowUnset bool
	// EnvNames lists all environment variables, to detect misspelt SIMLOAD_VAR_ names.
	EnvNames []string
	// BuiltInProviders are names that required_providers may not use.
	BuiltInProviders []string
}

// Config is a loaded configuration. A part that had an error is left out, or has an unknown value.
type Config struct {
	// Blocks are the top-level blocks in file order, except for variable, locals and simload blocks.
	Blocks []*Block
	// Incomplete is set if a file or a block was left out after an error. A name that seems unknown may be in that part.
	Incomplete bool

	fsys      FS
	workspace string
	files     map[string]*hcl.File
	variables map[string]cty.Value
	locals    map[string]cty.Value
	required  map[string]RequiredProvider
	// localSources holds the definition of each local.
	localSources map[string]*hcl.Attribute
	// sourceFolders lists the folders whose files were read, in that order.
	sourceFolders []string
	setsSensitive bool
	// ambiguities is a set of FileAmbiguity.
	ambiguities sync.Map

	backend        Backend
	backendUnknown bool
	prometheus     string
	otlp           []*Block
}

// Block is one block, with its expressions unevaluated.
type Block struct {
	Type   string
	Labels []string
	// Alias distinguishes provider blocks of the same type. It is not among the Arguments.
	Alias string
	// Uses is the `uses` argument of a pool's check block: a check that a provider implements, such as "bank_has_credit".
	Uses string
	// Range covers the type and the labels, and LabelRanges each label.
	Range       hcl.Range
	LabelRanges []hcl.Range
	Arguments   map[string]*hcl.Attribute
	// Blocks are the nested blocks, in the order written.
	Blocks []*Block
	// Incomplete is set if an argument or a nested block is missing, or was left out after an error.
	Incomplete bool
}

// Name returns the block's last label, or "" if it has none. An aliased provider's name is like "http.other".
func (b *Block) Name() string {
	if b.Alias != "" {
		return b.Labels[0] + "." + b.Alias
	}
	if len(b.Labels) == 0 {
		return ""
	}
	return b.Labels[len(b.Labels)-1]
}

// Files returns the parsed files by name, for printing diagnostics with their source.
func (c *Config) Files() map[string]*hcl.File { return maps.Clone(c.files) }

// EvalContext returns a new context that holds var, local, simload, Functions, and the functions that read a file.
func (c *Config) EvalContext() *hcl.EvalContext {
	functions := Functions()
	maps.Copy(functions, c.fileFunctions())
	return &hcl.EvalContext{
		Variables: map[string]cty.Value{
			"var": cty.ObjectVal(c.variables), "local": cty.ObjectVal(c.locals), "simload": cty.ObjectVal(c.simloadValues()),
		},
		Functions: functions,
	}
}

// ReadFile reads a data file, relative to the configuration file that mentions it. The limit is 256 MiB.
func (c *Config) ReadFile(name, mentionedIn string) ([]byte, error) {
	return c.read(resolvePath(mentionedIn, name), limit.DataBytes)
}

// Load reads every *.sim.hcl file at the top of fsys and in the folders that they include, and evaluates the variables
// and locals. It reports every problem that it finds. The Config is never nil.
func Load(fsys FS, opts Options) (*Config, hcl.Diagnostics) {
	l := &loader{parsedFolders: map[string]bool{}, declared: map[declaration]*Block{}, Config: &Config{
		fsys:      fsys,
		workspace: cmp.Or(opts.Workspace, state.DefaultWorkspace),
		files:     map[string]*hcl.File{},
		variables: map[string]cty.Value{},
		locals:    map[string]cty.Value{},
		required:  map[string]RequiredProvider{},
	}}
	l.builtInProviders = opts.BuiltInProviders
	root := &Block{}
	bodies := l.parseConfiguration()
	for _, body := range bodies {
		l.decodeBody(root, body, topLevel)
	}
	l.Incomplete = l.Incomplete || root.Incomplete
	settings := map[string][]*Block{} // the blocks inside all simload blocks, by type
	settingsIncomplete := false
	for _, b := range root.Blocks {
		switch b.Type {
		case "variable", "locals": // evaluated below
		case "simload": // its include argument has been handled while parsing
			for _, nested := range b.Blocks {
				settings[nested.Type] = append(settings[nested.Type], nested)
			}
			settingsIncomplete = settingsIncomplete || b.Incomplete
		default:
			l.Blocks = append(l.Blocks, b)
		}
	}
	l.requireProviders(settings["required_providers"])
	if l.Incomplete {
		l.assumeDeclared(bodies)
	}
	l.evaluate(root.Nested("variable"), root.Nested("locals"), opts)
	l.readBackends(settings["backend"], l.Incomplete || settingsIncomplete)
	l.readExports(settings["export"])
	return l.Config, l.diags
}

// loader fills in a Config, and collects the diagnostics.
type loader struct {
	*Config
	diags hcl.Diagnostics
	// declared holds the first block of each name, in any file, to detect duplicates.
	declared map[declaration]*Block
	// parsedFolders holds the folderID of each folder that has been parsed.
	parsedFolders    map[string]bool
	builtInProviders []string
}

func (l *loader) errorf(at *hcl.Range, summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: at,
	})
}

// assumeDeclared gives every mentioned variable and local an unknown value, as an unreadable file may declare it.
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

// namespace returns the values under a root name, or nil unless that is var or local.
func (l *loader) namespace(root string) map[string]cty.Value {
	return map[string]map[string]cty.Value{"var": l.variables, "local": l.locals}[root]
}

func inSourceOrder(attrs map[string]*hcl.Attribute) []*hcl.Attribute {
	return slices.SortedFunc(maps.Values(attrs), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	})
}

// LoadTests reads the test blocks of the *.simtest.hcl files in the configuration's folders, in file order, and adds
// those files to Files. Load ignores them, so that a broken test never blocks a plan.
func (c *Config) LoadTests() ([]*Block, hcl.Diagnostics) {
	l, root := &loader{Config: c, declared: map[declaration]*Block{}}, &Block{}
	for _, folder := range c.sourceFolders {
		for _, name := range l.glob(path.Join(globEscaper.Replace(folder), testPattern)) {
			if body := l.parse(name); body != nil {
				anchorFileNames(body, name)
				l.decodeBody(root, body, testFile)
			}
		}
	}
	return root.Blocks, l.diags
}

// LikelyMistake is the Extra of a warning that the configuration may send different load than its author meant.
// Commands reject such a configuration, but one that is already applied or saved as a plan still loads.
type LikelyMistake struct{}

// RejectLikelyMistakes turns each warning that is a LikelyMistake into an error.
func RejectLikelyMistakes(diags hcl.Diagnostics) {
	for _, d := range diags {
		if _, isMistake := d.Extra.(LikelyMistake); isMistake {
			d.Severity = hcl.DiagError
		}
	}
}

// mistakef reports a LikelyMistake. It has no source range, since the quoted line could show a secret.
func (l *loader) mistakef(summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Extra: LikelyMistake{},
	})
}

// Address returns the block's type and name, such as "action.login".
func (b *Block) Address() string { return b.Type + "." + b.Name() }

// Expr returns the expression of an argument, or nil if the block does not have the argument.
func (b *Block) Expr(name string) hcl.Expression {
	if attr := b.Arguments[name]; attr != nil {
		return attr.Expr
	}
	return nil
}

// Nested returns the nested blocks of one type, in the order written.
func (b *Block) Nested(blockType string) []*Block {
	return slices.DeleteFunc(slices.Clone(b.Blocks), func(nested *Block) bool { return nested.Type != blockType })
}
