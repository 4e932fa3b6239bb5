package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// VariablePrefix begins the name of an environment variable that sets a configuration's variable.
const VariablePrefix = "SIMLOAD_VAR_"

// Read parses the working folder's files without compiling them. With allowUnset, a variable may lack a value.
// If workspace is "", they are read for the workspace that their backend block names, or else for the default.
func Read(workspace string, flagInputs []hclspec.Input,
	allowUnset bool) (*store.Sources, *hclspec.Config, hcl.Diagnostics) {
	fsys, options := newRecorder(), readOptions(workspace, flagInputs, allowUnset)
	options.Checkout = fsys.lockedCheckout
	for _, in := range options.Inputs {
		fsys.sources.Inputs = append(fsys.sources.Inputs, store.NewInput(in))
	}
	cfg, diags := loadForWorkspace(fsys, options)
	return fsys.sources, cfg, diags
}

func readOptions(workspace string, flagInputs []hclspec.Input, allowUnset bool) hclspec.Options {
	return hclspec.Options{
		Workspace: workspace, Inputs: append(environmentInputs(), flagInputs...), AllowUnset: allowUnset,
		EnvNames: environmentNames(), BuiltInProviders: builtin.Names(),
	}
}

// Exists reports whether the working folder has a configuration file.
func Exists() bool {
	names, _ := filepath.Glob("*.sim.hcl") // the pattern is valid
	return len(names) > 0
}

func environmentNames() (names []string) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	return names
}

func environmentInputs() (inputs []hclspec.Input) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		if rest, ok := strings.CutPrefix(entry, VariablePrefix); ok {
			name, text, _ := strings.Cut(rest, "=")
			inputs = append(inputs, hclspec.Input{Name: name, Text: text, FromEnv: true})
		}
	}
	return inputs
}

// clearUndeclaredInputs drops the values of the SIMLOAD_VAR_ variables that are meant for other configurations.
func clearUndeclaredInputs(sources *store.Sources, cfg *hclspec.Config) {
	for i, in := range sources.Inputs {
		if in.FromEnv && !cfg.Declares(in.Name) {
			sources.Inputs[i] = store.Input{Name: in.Name, FromEnv: true, Undeclared: true}
		}
	}
}

// recorder is an hclspec.FS over the real file system. It keeps a copy of everything that is read.
type recorder struct {
	sources *store.Sources
	// contents holds every file that was read, also those that sources no longer has. A pipe can be read only once.
	contents map[string][]byte
	// regularOnly rejects pipes, which can be read only once, for a read that comes before the real load.
	regularOnly bool
}

func newRecorder() recorder {
	sources := &store.Sources{Files: map[string][]byte{}, Globs: map[string][]string{}, Checkouts: map[string]string{}}
	return recorder{sources: sources, contents: map[string][]byte{}}
}

func (r recorder) ReadFile(name string) ([]byte, error) {
	if r.regularOnly && !fileio.IsRegular(name) {
		return nil, errors.New("it is not a regular file")
	}
	if data, ok := r.contents[name]; ok {
		r.sources.Files[name] = data
		return data, nil
	}
	data, err := fileio.ReadFile(filepath.FromSlash(name))
	if err == nil {
		r.sources.Files[name], r.contents[name] = data, data
	}
	return data, err
}

func (r recorder) Glob(pattern string) ([]string, error) {
	matches, err := filepath.Glob(filepath.FromSlash(pattern))
	for i := range matches {
		matches[i] = filepath.ToSlash(matches[i])
	}
	r.sources.Globs[pattern] = matches
	return matches, err
}

// MatchesFolder reports whether the working folder's files and the SIMLOAD_VAR_ variables equal stored sources.
func MatchesFolder(stored *store.Sources) bool {
	for _, in := range environmentInputs() {
		undeclared := store.Input{Name: in.Name, FromEnv: true, Undeclared: true}
		if !slices.Contains(stored.Inputs, store.NewInput(in)) && !slices.Contains(stored.Inputs, undeclared) {
			return false
		}
	}
	fsys := newRecorder()
	fsys.regularOnly = true
	for pattern, matches := range stored.Globs {
		if now, err := fsys.Glob(pattern); err != nil || !slices.Equal(now, matches) {
			return false
		}
	}
	for name, data := range stored.Files {
		if now, err := fsys.ReadFile(name); err != nil || !bytes.Equal(now, data) {
			return false
		}
	}
	return true
}

// HoldsSecrets reports whether sources must be sealed wherever they are stored.
func HoldsSecrets(sources *store.Sources, prog *program.Program) bool {
	if prog.HoldsSecrets {
		return true
	}
	for name, content := range sources.Files {
		if redact.HoldsSecret(content) || fileio.IsSource(name) && hasBackendCredentials(content) {
			return true
		}
	}
	return slices.ContainsFunc(sources.Inputs, func(in store.Input) bool {
		return redact.HoldsSecret([]byte(in.Text)) || hasBackendCredentials([]byte(in.Text))
	})
}

func hasBackendCredentials(text []byte) bool {
	return bytes.Contains(text, []byte("@")) && !bytes.Equal(redact.MaskCredentials(text), text)
}

// FilesRead lists the files that the configuration and its tests read, and returns the declared backend.
// It finds as many as it can despite broken files and unset variables, and does not use the store.
func (ld Loader) FilesRead(ctx context.Context, inputs []hclspec.Input) ([]string, state.Backend) {
	fsys := newRecorder()
	fsys.regularOnly = true
	options := hclspec.Options{Workspace: ld.Workspace, Inputs: append(environmentInputs(), inputs...), AllowUnset: true}
	options.Checkout = fsys.lockedCheckout
	cfg, diags := loadForWorkspace(fsys, options)
	diags = diags.Extend(ld.readDataFiles(ctx, cfg))

	names := slices.Collect(maps.Keys(fsys.sources.Files))
	variablesKnown := cfg.EvalContext().Variables["var"].IsWhollyKnown()
	if diags.HasErrors() || !variablesKnown {
		names = append(names, quotedNames(cfg.Files())...)
	}
	for _, r := range cfg.RequiredProviders() {
		names = append(names, r.Path)
	}
	declared, _ := cfg.Backend() // a backend block with an error may still name its files
	return append(names, install.LockFile), state.Backend(declared)
}

// readDataFiles compiles a configuration and its tests for the side effect of reading their data files.
// It starts the providers, since only their schemas say which arguments are files.
func (ld Loader) readDataFiles(ctx context.Context, cfg *hclspec.Config) hcl.Diagnostics {
	// A provider that cannot be found or started has no schema, which compiling reports.
	binaries, _, _ := ld.LockedBinaries(cfg.RequiredProviders())
	schemas, _, _ := ld.Schemas(ctx, cfg, cfg.ProviderTypes(), binaries)
	prog, diags := compile.Compile(cfg, schemas)
	tests, more := cfg.LoadTests()
	diags = diags.Extend(more)
	if diags.HasErrors() || cfg.Incomplete {
		return diags
	}
	_, diags = compile.Tests(cfg, schemas, prog, tests)
	return diags
}

// quotedNames treats every string literal as a file name, since an error or an unset variable can hide a read.
func quotedNames(files map[string]*hcl.File) (names []string) {
	for source, file := range files {
		tokens, _ := hclsyntax.LexConfig(file.Bytes, source, hcl.InitialPos) // the lexer continues after an error
		for _, token := range tokens {
			if token.Type != hclsyntax.TokenQuotedLit {
				continue
			}
			name := string(token.Bytes)
			if !filepath.IsAbs(name) {
				name = filepath.Join(filepath.Dir(source), name)
			}
			names = append(names, name)
		}
	}
	return names
}

// These match messages of the HCL library, which cannot know that a value came from a data file.
var (
	missingAttribute = regexp.MustCompile(`does not have an attribute named "([^"]+)"\.$`)
	groupedNumber    = regexp.MustCompile(`cannot convert "[-+]?\d[\d., ']*" to number`)
)

// addDataFileHints suggests a setting of csv() in the errors that a file's column names or number format may cause.
func addDataFileHints(diags hcl.Diagnostics, files map[string][]byte) {
	tables := sync.OnceValue(func() []*datafile.Table { return parseTables(files) })
	for _, d := range diags {
		if m := missingAttribute.FindStringSubmatch(d.Detail); m != nil {
			d.Detail += spellingHint(m[1], tables())
		} else if groupedNumber.MatchString(d.Detail) && len(tables()) > 0 {
			d.Detail += ` To read decimal commas and thousands marks, list the column, as in csv(file, { numbers = ["price"] }).`
		}
	}
}

func parseTables(files map[string][]byte) (tables []*datafile.Table) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !slices.Contains([]string{".csv", ".tsv", ".txt"}, strings.ToLower(path.Ext(name))) {
			continue
		}
		if t, err := datafile.Read(name, files[name], datafile.Format{}); err == nil {
			t.Rows = nil // only the names are needed
			tables = append(tables, t)
		}
	}
	return tables
}

func spellingHint(name string, tables []*datafile.Table) string {
	for _, t := range tables {
		if i, err := t.Column(name); err == nil && t.Header.Cells[i] != name {
			return fmt.Sprintf(" %s spells that column %q; to use your spelling, give csv() the setting { columns = [%q] }.",
				t.File, t.Header.Cells[i], name)
		}
	}
	return ""
}
