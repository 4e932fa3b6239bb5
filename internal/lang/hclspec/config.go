// Package hclspec reads a simload configuration into a Config: its blocks with
// their source ranges, and the values of its variables and locals.
//
// It checks structure only. What a block's expressions mean is left to the
// caller. Every file comes through the FS that it is handed.
package hclspec

import (
	"maps"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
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
