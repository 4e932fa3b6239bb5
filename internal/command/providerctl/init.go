package providerctl

import (
	"bytes"
	"context"
	"errors"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/plugin/install"
)

// Init installs the required providers and locks them, all or none. It returns
// the lock, and whether its file had to be written.
func Init(ctx context.Context, w *workspace.Workspace, upgrade bool, notice func(string)) (lock install.Lock, written bool, err error) {
	_, cfg, diags := config.Read(nil, true)
	if diags.HasErrors() { // a requirement may have been left out, and its entry would be lost
		return lock, false, &config.Diagnostics{Diagnostics: diags, Files: cfg.Files()}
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
		if lock.Entries = append(lock.Entries, entry); err != nil {
			problems = problems.Append(config.ProviderDiagnostic(r, err))
		}
	}
	if problems.HasErrors() {
		return install.Lock{}, false, &config.Diagnostics{Diagnostics: problems, Files: cfg.Files()}
	}
	if bytes.Equal(old.Bytes(), lock.Bytes()) {
		return lock, false, nil
	}
	return lock, true, fileio.Replace(install.LockFile, lock.Bytes(), 0o644)
}
