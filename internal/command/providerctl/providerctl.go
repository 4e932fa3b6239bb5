// Package providerctl implements `simload init` and `simload providers`, which install, list and describe providers.
package providerctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/reference"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/install"
)

// Init installs the required providers and writes the lock file, unless any of them fails.
// It returns the lock, and whether the file changed.
func Init(ctx context.Context, w *workspace.Workspace, upgrade bool,
	notice func(string)) (lock install.Lock, written bool, err error) {
	_, cfg, diags := config.Read(nil, true)
	if diags.HasErrors() { // a requirement may have been left out, and its entry would be lost
		return lock, false, config.NewDiagnostics(cfg, diags...)
	}
	if len(cfg.RequiredProviders()) == 0 {
		return lock, false, nil
	}
	old, err := install.ReadLock()
	if err := errors.Join(err, w.Folder.Create()); err != nil {
		return lock, false, err
	}
	var problems hcl.Diagnostics
	for _, r := range cfg.RequiredProviders() {
		notice("Installing " + r.Name + "...")
		entry, err := w.Loader().Cache.Install(ctx, r, old, install.Options{Upgrade: upgrade, Log: w.Log})
		lock.Entries = append(lock.Entries, entry)
		if err != nil {
			problems = problems.Append(config.ProviderDiagnostic(r, err))
		}
	}
	if problems.HasErrors() {
		return install.Lock{}, false, config.NewDiagnostics(cfg, problems...)
	}
	if bytes.Equal(old.Bytes(), lock.Bytes()) {
		return lock, false, nil
	}
	return lock, true, fileio.Replace(install.LockFile, lock.Bytes(), 0o644)
}

// Provider is a provider that the configuration can use.
type Provider struct {
	Name    string `json:"name"`
	BuiltIn bool   `json:"built_in"`
	Path    string `json:"path,omitempty"`
	Source  string `json:"source,omitempty"`
	// Version comes from the lock file. A built-in provider has simload's version.
	Version string `json:"version,omitempty"`
	// Problem says why it cannot be used yet.
	Problem string `json:"problem,omitempty"`
}

// List returns the built-in providers, then the required ones, without starting any.
// Errors in the files are returned as warnings, since they may hide a required provider.
func List(w *workspace.Workspace, version string) ([]Provider, config.Diagnostics) {
	var list []Provider
	for _, name := range builtin.Names() {
		list = append(list, Provider{Name: name, BuiltIn: true, Version: version})
	}
	cfg, warnings := readLeniently()
	lock, lockErr := install.ReadLock()
	for _, r := range cfg.RequiredProviders() {
		entry, _ := lock.Entry(r)
		p := Provider{Name: r.Name, Path: r.Path, Source: r.Source, Version: entry.Version}
		err := lockErr
		if err == nil {
			_, err = w.Loader().Cache.Find(r, lock)
		}
		if err != nil {
			p.Problem = err.Error()
		}
		list = append(list, p)
	}
	return list, warnings
}

// readLeniently reads as much of the configuration as it can, if there is one.
func readLeniently() (*hclspec.Config, config.Diagnostics) {
	_, cfg, diags := config.Read(nil, true)
	warnings := config.Diagnostics{Files: cfg.Files()}
	for _, d := range diags {
		if d.Subject != nil {
			d.Severity = hcl.DiagWarning
			warnings.Diagnostics = warnings.Append(d)
		}
	}
	return cfg, warnings
}

// Schemas describes the named providers, or all of them. Errors elsewhere in the configuration are only warnings.
func Schemas(ctx context.Context, w *workspace.Workspace,
	names []string) (map[string]reference.Provider, config.Diagnostics, error) {
	cfg, warnings := readLeniently()
	known := builtin.Names()
	for _, r := range cfg.RequiredProviders() {
		known = append(known, r.Name)
	}
	if len(names) == 0 {
		names = known
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, warnings, fmt.Errorf("no provider named %q is built in or in required_providers.%s",
				name, suggest.Hint(name, known))
		}
	}
	described, err := describe(ctx, w.Loader(), cfg, names)
	return described, warnings, err
}

func describe(ctx context.Context, loader config.Loader, cfg *hclspec.Config,
	names []string) (map[string]reference.Provider, error) {
	unwanted := func(r hclspec.RequiredProvider) bool { return !slices.Contains(names, r.Name) }
	binaries, problems, err := loader.LockedBinaries(slices.DeleteFunc(cfg.RequiredProviders(), unwanted))
	if err != nil {
		return nil, err
	}
	schemas, failures, err := loader.Schemas(ctx, cfg, names, binaries)
	problems = problems.Extend(failures)
	if problems.HasErrors() {
		return nil, config.NewDiagnostics(cfg, problems...)
	}
	described := map[string]reference.Provider{}
	for name, s := range schemas {
		described[name] = reference.Describe(s)
	}
	return described, err
}
