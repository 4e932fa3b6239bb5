package ops

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/plugin/install"
)

func (w *Workspace) shelf() install.Cache { return install.Cache(w.folder.ProvidersDir()) }

// locked finds the binaries that the lock file has for some providers.
func (w *Workspace) locked(required []hclspec.RequiredProvider) (map[string]host.Binary, hcl.Diagnostics, error) {
	if len(required) == 0 {
		return nil, nil, nil
	}
	lock, err := install.ReadLock()
	if err != nil {
		return nil, nil, err
	}
	binaries, problems := findEach(required, func(r hclspec.RequiredProvider) (host.Binary, error) { return w.shelf().Find(r, lock) })
	return binaries, problems, nil
}

// planned finds the binaries that a saved plan was made with.
func (w *Workspace) planned(cfg *hclspec.Config, checksums map[string]string) (map[string]host.Binary, hcl.Diagnostics) {
	return findEach(cfg.RequiredProviders(), func(r hclspec.RequiredProvider) (host.Binary, error) {
		return w.shelf().FindByChecksum(r, checksums[r.Name])
	})
}

func findEach(required []hclspec.RequiredProvider, find func(hclspec.RequiredProvider) (host.Binary, error)) (binaries map[string]host.Binary, problems hcl.Diagnostics) {
	binaries = map[string]host.Binary{}
	for _, r := range required {
		if b, err := find(r); err != nil {
			problems = problems.Append(unusable(r, err))
		} else {
			binaries[r.Name] = b
		}
	}
	return binaries, problems
}

// unusable puts an error at the line that requires a provider.
func unusable(r hclspec.RequiredProvider, err error) *hcl.Diagnostic {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = termfmt.Safe(strings.ReplaceAll(line, "\t", "  "))
	}
	return &hcl.Diagnostic{
		Severity: hcl.DiagError, Subject: &r.Range,
		Summary: fmt.Sprintf("Provider %q cannot be used", r.Name), Detail: strings.Join(lines, "\n  "),
	}
}

func checksums(binaries map[string]host.Binary) map[string]string {
	sums := map[string]string{}
	for name, b := range binaries {
		sums[name] = b.Checksum
	}
	return sums
}

// keep copies a configuration's binaries to where its agent runs them from.
func (w *Workspace) keep(l *loaded) error {
	for _, r := range l.config.RequiredProviders() {
		if _, err := w.shelf().Add(r, l.binaries[r.Name]); err != nil {
			return &Diagnostics{hcl.Diagnostics{unusable(r, err)}, l.config.Files()}
		}
	}
	return nil
}

// prune removes the binaries that an apply has left without a use. The apply has made every
// saved plan stale, and what it replaced may still be running. A shared store cannot speak
// for the embedded one, whose agent runs from the same folder.
func (w *Workspace) prune(ctx context.Context, c *commit) {
	lock, err := install.ReadLock()
	if err != nil || c.store.Shared() {
		return
	}
	_ = w.shelf().Prune(lock, func() ([]string, error) { // at worst they take up room until the next apply
		used, err := c.store.BinariesFor(ctx, c.replaced)
		return slices.AppendSeq(used, maps.Values(c.plan.loaded.sources.Providers)), err
	})
}

// processes are running providers, by name.
type processes map[string]*host.Process

// startProviders starts those of the names that are built in or have a binary.
// The caller must close the processes, even after an error.
func (w *Workspace) startProviders(ctx context.Context, cfg *hclspec.Config, names []string, binaries map[string]host.Binary) (processes, hcl.Diagnostics, error) {
	started, required := processes{}, cfg.RequiredProviders()
	var failures hcl.Diagnostics
	for _, name := range names {
		b, outside := binaries[name]
		if !outside && BuiltIn[name] == nil {
			continue
		}
		switch p, err := host.Start(ctx, host.Options{Name: name, Binary: b, Log: w.log}); {
		case err == nil:
			started[name] = p
		case outside:
			i := slices.IndexFunc(required, func(r hclspec.RequiredProvider) bool { return r.Name == name })
			failures = failures.Append(unusable(required[i], err))
		default:
			return started, nil, err
		}
	}
	return started, failures, nil
}

func (ps processes) schemas() map[string]*schema.Provider {
	schemas := map[string]*schema.Provider{}
	for name, p := range ps {
		schemas[name] = p.Schema()
	}
	return schemas
}

func (ps processes) close() {
	var closing sync.WaitGroup
	for _, p := range ps {
		closing.Go(p.Close)
	}
	closing.Wait()
}
