// Package providerctl implements `simload init` and `simload providers`. They fetch modules, install, list and
// describe providers, and write what a user starts from: a first configuration, or a new provider's Go module.
package providerctl

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/modulecache"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/output/reference"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/install"
)

// Init fetches the modules and installs the required providers. If all succeed, it writes the lock file. written says
// that the file changed.
func Init(ctx context.Context, w *workspace.Workspace, upgrade bool,
	notice func(string)) (lock install.Lock, written bool, err error) {
	old, lockErr := install.ReadLock()
	fetcher := &modulecache.Fetcher{Locked: old, Upgrade: upgrade, Notice: notice}
	cfg, diags := config.ReadAndFetch(func(r hclspec.Repository) (string, error) {
		if lockErr != nil {
			return "", lockErr
		}
		return fetcher.Checkout(ctx, r)
	})
	if diags.HasErrors() { // an error may hide a module or a required provider, whose lock entry would be lost
		return lock, false, config.NewDiagnostics(cfg, diagnostics.Sorted(diags)...)
	}
	lock.Modules = fetcher.Entries
	if len(cfg.RequiredProviders())+len(lock.Modules)+len(old.Modules) == 0 {
		return lock, false, nil
	}
	if err := errors.Join(lockErr, w.Root.Create()); err != nil {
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
	written = !bytes.Equal(old.Bytes(), lock.Bytes())
	if written {
		err = fileio.Replace(install.LockFile, lock.Bytes(), 0o644)
	}
	if err == nil {
		err = modulecache.Prune(lock)
	}
	return lock, written, err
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
	_, cfg, diags := config.Read("", nil, true /* allowUnset */)
	warnings := config.Diagnostics{Files: cfg.Files()}
	for _, d := range cfg.Locate(diags) {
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
	unwanted := func(r hclspec.RequiredProvider) bool { return !slices.Contains(names, r.Name) }
	binaries, problems, err := w.Loader().LockedBinaries(slices.DeleteFunc(cfg.RequiredProviders(), unwanted))
	if err != nil {
		return nil, warnings, err
	}
	schemas, failures, err := w.Loader().Schemas(ctx, cfg, names, binaries)
	problems = problems.Extend(failures)
	if problems.HasErrors() {
		return nil, warnings, config.NewDiagnostics(cfg, problems...)
	}
	described := map[string]reference.Provider{}
	for name, s := range schemas {
		described[name] = reference.Describe(s)
	}
	return described, warnings, err
}

// ModulePath is simload's own module path.
const ModulePath = "github.com/simload/simload"

// templates holds a new provider's files, each with ".txt" added. "NAME" in the text becomes the provider's name.
//
//go:embed template
var templates embed.FS

// WriteProvider writes a new provider's Go module into a subfolder of the working folder, and returns that subfolder.
// checkout is the path of simload's source, or "" if the user will add the replace directive.
func WriteProvider(name, checkout string) (dir string, err error) {
	if slices.Contains(builtin.Names(), name) || name == "simload" {
		return "", fmt.Errorf("%q is built into simload; choose another name", name)
	}
	if err := schema.CheckProviderName(name); err != nil {
		return "", err
	}
	files, err := renderTemplates(name)
	if err == nil && checkout != "" {
		err = useCheckout(checkout, files)
	}
	if err != nil {
		return "", err
	}
	dir = "simload-provider-" + name
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%s exists already; move it, or choose another name", dir)
	} else if err != nil {
		return "", err
	}
	for file, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), content, 0o644))
	}
	return dir, err
}

func renderTemplates(name string) (map[string][]byte, error) {
	entries, err := templates.ReadDir("template")
	files := map[string][]byte{}
	for _, entry := range entries {
		content, readErr := templates.ReadFile("template/" + entry.Name())
		files[strings.TrimSuffix(entry.Name(), ".txt")] = bytes.ReplaceAll(content, []byte("NAME"), []byte(name))
		err = errors.Join(err, readErr)
	}
	return files, err
}

// useCheckout builds the module against a checkout of simload, whose requirements it copies to avoid any download.
func useCheckout(checkout string, files map[string][]byte) error {
	checkout, err := filepath.Abs(checkout)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(checkout, "go.mod"))
	if err != nil || modfile.ModulePath(data) != ModulePath {
		return errors.Join(
			fmt.Errorf("%s is not a checkout of simload: it needs the go.mod of %s", checkout, ModulePath), err)
	}
	simloadMod, err := modfile.Parse("go.mod", data, nil)
	if err != nil {
		return err
	}
	providerMod, err := modfile.Parse("go.mod", files["go.mod"], nil)
	if err != nil {
		return err
	}
	required := []*modfile.Require{{Mod: module.Version{Path: ModulePath, Version: "v0.0.0"}}}
	for _, r := range simloadMod.Require {
		required = append(required, &modfile.Require{Mod: r.Mod, Indirect: true})
	}
	providerMod.SetRequireSeparateIndirect(required)
	err = errors.Join(providerMod.AddReplace(ModulePath, "", checkout, ""), providerMod.AddGoStmt(simloadMod.Go.Version))
	if err != nil {
		return err
	}
	providerMod.Cleanup()
	files["go.mod"] = modfile.Format(providerMod.Syntax)
	files["go.sum"], err = os.ReadFile(filepath.Join(checkout, "go.sum"))
	return err
}

// StarterFile is the name of the first configuration.
const StarterFile = "main.sim.hcl"

//go:embed starter.sim.hcl.txt
var starter []byte

// WriteStarter writes a first configuration into the working folder, unless the folder has a *.sim.hcl file.
func WriteStarter() (written bool, err error) {
	if config.Exists() {
		return false, nil
	}
	err = fileio.WriteNew(StarterFile, starter, 0o666)
	return err == nil, err
}
