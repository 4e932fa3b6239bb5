package config

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// filesRead names the files that the folder's configuration, its tests and its backend
// read. It goes as far as it can with broken files and unset variables, and does not use the store.
func (w Loader) FilesRead(ctx context.Context, inputs []hclspec.Input) ([]string, state.Backend) {
	sources := &store.Sources{Files: map[string][]byte{}, Globs: map[string][]string{}}
	options := hclspec.Options{Inputs: append(EnvironmentInputs(), inputs...), AllowUnset: true}
	cfg, diags := hclspec.Load(regularRecorder{Recorder{sources}}, options)
	diags = diags.Extend(w.compileToRead(ctx, cfg))

	names := slices.Collect(maps.Keys(sources.Files))
	variablesKnown := cfg.EvalContext().Variables["var"].IsWhollyKnown()
	if diags.HasErrors() || !variablesKnown {
		names = append(names, quotedNames(cfg.Files())...)
	}
	for _, r := range cfg.RequiredProviders() {
		names = append(names, r.Path)
	}
	declared, _ := cfg.Backend() // one with an error may still name its files
	return append(names, install.LockFile), state.Backend(declared)
}

// compileToRead compiles a configuration and its tests, which reads their data files.
// It starts the providers, since only their schemas say which arguments are files.
func (w Loader) compileToRead(ctx context.Context, cfg *hclspec.Config) hcl.Diagnostics {
	// A provider that cannot be found or started has no schema, which compiling reports.
	quiet := w
	binaries, _, _ := quiet.LockedBinaries(cfg.RequiredProviders())
	providers, _, _ := quiet.StartProviders(ctx, cfg, cfg.ProviderTypes(), binaries)
	defer providers.Close()

	schemas := providers.Schemas()
	prog, diags := compile.Compile(cfg, schemas)
	tests, more := cfg.LoadTests()
	diags = diags.Extend(more)
	if diags.HasErrors() || cfg.Incomplete {
		return diags
	}
	_, diags = compile.Tests(cfg, schemas, prog, tests)
	return diags
}

// quotedNames takes each quoted text for a file's name, since an error or an unset variable can hide what is read.
func quotedNames(files map[string]*hcl.File) (names []string) {
	for source, file := range files {
		tokens, _ := hclsyntax.LexConfig(file.Bytes, source, hcl.InitialPos) // it goes on after an error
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

// regularRecorder leaves pipes alone: they can be read only once, and the command has yet to load its files.
type regularRecorder struct{ Recorder }

func (r regularRecorder) ReadFile(name string) ([]byte, error) {
	if !fileio.IsRegular(name) {
		return nil, errors.New("it is not a regular file")
	}
	return r.Recorder.ReadFile(name)
}
