// Package hclspec reads a simload configuration into a Config: its blocks with their source ranges, and the values of
// its variables and locals. It also defines the language's pure functions and those that read files.
//
// The blocks of modules join the others under their full names, such as "shop.login", and dynamic blocks are replaced
// by those that they generate. So the packages that compile a Config need to know little of either.
//
// It checks structure only, and leaves the meaning of a block's expressions to the caller. All files come from an FS.
package hclspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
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
	// Checkout returns the FS path of the folder that holds the files of a module's repository.
	Checkout func(Repository) (string, error)
}

// Config is a loaded configuration. A part that had an error is left out, or has an unknown value.
type Config struct {
	// Blocks are the top-level blocks in file order, followed by those of modules. The blocks that only give values or
	// settings are left out: variable, locals, module, output and simload.
	Blocks []*Block
	// SwitchedOff holds the blocks that are left out because a for_each is empty: those of a module, and the content of a
	// dynamic block. Their names are not resolved. They are stored with the others, so they may hold secrets.
	SwitchedOff []*Block
	// Incomplete is set if a file or a block was left out after an error. A name that seems unknown may be in that part.
	Incomplete bool

	fsys      FS
	workspace string
	files     map[string]*hcl.File
	required  map[string]RequiredProvider
	// variables holds the values of the variables of the configuration's own folder.
	variables map[string]cty.Value
	// namespaces holds the constants by root name, and values the same as objects, once they are computed.
	namespaces map[string]*namespace
	values     map[string]cty.Value
	// moduleFiles is keyed by the Filename of the ranges in a file.
	moduleFiles map[string]moduleFile
	bodies      []*hclsyntax.Body
	// sensitiveArguments are the expressions that module blocks give to sensitive variables.
	sensitiveArguments []hcl.Expression
	// loader goes on to load the tests.
	loader        *loader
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
	// Module starts the name of a top-level block in a module, such as "shop.". It is "" for any other block.
	Module string

	// seedOmits is the start of the name that SeedName leaves out.
	seedOmits string
	// template is set in a dynamic block, which no loaded Config has.
	template *template
	// instances holds the instances of a block with for_each by key, if it had dynamic blocks in it.
	instances map[string]*Block
}

// LocalName returns the block's name without that of its module.
func (b *Block) LocalName() string { return strings.TrimPrefix(b.Name(), b.Module) }

// SeedName returns the name that the block's random values depend on. It is LocalName, so that moving a block into a
// module changes none of them, unless another block of its type has that name too.
func (b *Block) SeedName() string { return strings.TrimPrefix(b.Name(), b.seedOmits) }

// SeedAddress is Address with SeedName.
func (b *Block) SeedAddress() string { return b.Type + "." + b.SeedName() }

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

// EvalContext returns a new context that holds the constants, Functions, and the functions that read a file.
func (c *Config) EvalContext() *hcl.EvalContext {
	functions := Functions()
	maps.Copy(functions, c.fileFunctions())
	return &hcl.EvalContext{Variables: maps.Clone(c.values), Functions: functions}
}

// ReadFile reads a data file, relative to the configuration file that mentions it. The limit is 256 MiB.
func (c *Config) ReadFile(name, mentionedIn string) ([]byte, error) {
	return c.read(resolvePath(c.RealRange(hcl.Range{Filename: mentionedIn}).Filename, name), limit.DataBytes)
}

func inSourceOrder(attrs map[string]*hcl.Attribute) []*hcl.Attribute {
	return slices.SortedFunc(maps.Values(attrs), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	})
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
