package config

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/builtin"
	"github.com/simload/simload/internal/plugin/host"
	"github.com/simload/simload/internal/plugin/install"
)

// LockedBinaries finds the binaries that the lock file names for the required providers.
func (ld Loader) LockedBinaries(required []hclspec.RequiredProvider) (map[string]host.Binary, hcl.Diagnostics, error) {
	if len(required) == 0 {
		return nil, nil, nil
	}
	lock, err := install.ReadLock()
	if err != nil {
		return nil, nil, err
	}
	binaries, problems := findBinaries(required, func(r hclspec.RequiredProvider) (host.Binary, error) {
		return ld.Cache.Find(r, lock)
	})
	return binaries, problems, nil
}

// PlannedBinaries finds the binaries with the checksums that stored sources name.
func (ld Loader) PlannedBinaries(cfg *hclspec.Config,
	checksums map[string]string) (map[string]host.Binary, hcl.Diagnostics) {
	return findBinaries(cfg.RequiredProviders(), func(r hclspec.RequiredProvider) (host.Binary, error) {
		return ld.Cache.FindByChecksum(r, checksums[r.Name])
	})
}

func findBinaries(required []hclspec.RequiredProvider,
	find func(hclspec.RequiredProvider) (host.Binary, error)) (binaries map[string]host.Binary, problems hcl.Diagnostics) {
	binaries = map[string]host.Binary{}
	for _, r := range required {
		if b, err := find(r); err != nil {
			problems = problems.Append(ProviderDiagnostic(r, err))
		} else {
			binaries[r.Name] = b
		}
	}
	return binaries, problems
}

// ProviderDiagnostic reports an error at the line that requires a provider.
func ProviderDiagnostic(r hclspec.RequiredProvider, err error) *hcl.Diagnostic {
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = termfmt.Safe(strings.ReplaceAll(line, "\t", "  "))
	}
	return &hcl.Diagnostic{
		Severity: hcl.DiagError, Subject: &r.Range,
		Summary: fmt.Sprintf("Provider %q cannot be used", r.Name), Detail: strings.Join(lines, "\n  "),
	}
}

// Schemas starts the named providers just long enough to read their schemas.
// The diagnostics are for outside providers that failed to start.
func (ld Loader) Schemas(ctx context.Context, cfg *hclspec.Config, names []string,
	binaries map[string]host.Binary) (map[string]*schema.Provider, hcl.Diagnostics, error) {
	providers, failures, err := ld.startProviders(ctx, cfg, names, binaries)
	defer providers.close()
	return providers.schemas(), failures, err
}

// processes are running providers, by name.
type processes map[string]*host.Process

// startProviders starts the named providers that are built in or have a binary.
// The caller must close the processes, even after an error.
func (ld Loader) startProviders(ctx context.Context, cfg *hclspec.Config, names []string,
	binaries map[string]host.Binary) (processes, hcl.Diagnostics, error) {
	started, required := processes{}, cfg.RequiredProviders()
	var failures hcl.Diagnostics
	for _, name := range names {
		b, outside := binaries[name]
		if !outside && !slices.Contains(builtin.Names(), name) {
			continue
		}
		p, err := host.Start(ctx, host.Options{Name: name, Binary: b, Log: ld.Log})
		switch {
		case err == nil:
			started[name] = p
		case outside:
			i := slices.IndexFunc(required, func(r hclspec.RequiredProvider) bool { return r.Name == name })
			failures = failures.Append(ProviderDiagnostic(required[i], err))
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
		schemas[name].ErrorKinds = builtin.Providers[name].ErrorKinds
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
