package providerctl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/reference"
	"github.com/simload/simload/internal/plugin/install"
)

// Provider is one that a configuration here can use.
type Provider struct {
	Name    string `json:"name"`
	BuiltIn bool   `json:"built_in"`
	Path    string `json:"path,omitempty"`
	Source  string `json:"source,omitempty"`
	// Version is the locked one, or for a built-in provider simload's own.
	Version string `json:"version,omitempty"`
	// Problem says why it cannot be used yet.
	Problem string `json:"problem,omitempty"`
}

// List lists the built-in providers, then the required ones. It starts none.
// Faults in the files come back as warnings, since they may hide a requirement.
func List(w *workspace.Workspace, version string) ([]Provider, config.Diagnostics) {
	var list []Provider
	for _, name := range slices.Sorted(maps.Keys(config.BuiltIn)) {
		list = append(list, Provider{Name: name, BuiltIn: true, Version: version})
	}
	cfg, warnings := readLeniently()
	lock, damage := install.ReadLock()
	for _, r := range cfg.RequiredProviders() {
		entry, _ := lock.Entry(r)
		p, err := Provider{Name: r.Name, Path: r.Path, Source: r.Source, Version: entry.Version}, damage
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
			d.Severity, warnings.Diagnostics = hcl.DiagWarning, warnings.Append(d)
		}
	}
	return cfg, warnings
}

// Schemas describes the named providers, or all, whatever else is wrong with the configuration.
func Schemas(ctx context.Context, w *workspace.Workspace, names []string) (map[string]reference.Provider, config.Diagnostics, error) {
	cfg, warnings := readLeniently()
	required, known := cfg.RequiredProviders(), slices.Sorted(maps.Keys(config.BuiltIn))
	for _, r := range required {
		known = append(known, r.Name)
	}
	if len(names) == 0 {
		names = known
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, warnings, fmt.Errorf("no provider named %q is built in or in required_providers.%s", name, suggest.Hint(name, known))
		}
	}
	required = slices.DeleteFunc(required, func(r hclspec.RequiredProvider) bool { return !slices.Contains(names, r.Name) })
	described, err := describeProviders(ctx, w, cfg, names, required)
	return described, warnings, err
}

func describeProviders(ctx context.Context, w *workspace.Workspace, cfg *hclspec.Config, names []string, required []hclspec.RequiredProvider) (map[string]reference.Provider, error) {
	binaries, problems, err := w.Loader().LockedBinaries(required)
	if err != nil {
		return nil, err
	}
	started, failures, err := w.Loader().StartProviders(ctx, cfg, names, binaries)
	defer started.Close()
	if problems = problems.Extend(failures); problems.HasErrors() {
		return nil, &config.Diagnostics{Diagnostics: problems, Files: cfg.Files()}
	}
	described := map[string]reference.Provider{}
	for name, s := range started.Schemas() {
		described[name] = reference.Describe(s)
	}
	return described, err
}
