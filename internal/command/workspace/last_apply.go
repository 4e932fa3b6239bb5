package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

const (
	lastApplyName   = "backend.json"
	lastApplyFormat = 1
)

// lastApply records, in the data folder, which shared store an apply went to. It includes any password, sealed, so that
// a halt works with nothing but the data folder. backend.json has the workspace for commands that name
// none, and each other workspace has a file in datadir.BackendsDir.
type lastApply struct {
	FormatVersion int `json:"format_version"`
	StoredBackend
	// Lineage is the workspace record's random ID, which identifies the store even under another address.
	Lineage string `json:"lineage,omitempty"`
	// Serial is the workspace record's count of changes at that apply. A store with a lower count was rolled back.
	Serial int64 `json:"serial,omitempty"`
	// Named is set if the user named the workspace, and did not leave that to the files.
	Named bool `json:"named,omitempty"`

	// file is where it was read from.
	file string
}

func (w *Workspace) lastApplyFile() string { return w.Root.Path(lastApplyName) }

// lastApplyFileOf returns the file of one workspace. Its name has the workspace's in hexadecimal, since two names on a
// shared store may differ only in case.
func (w *Workspace) lastApplyFileOf(name string) string {
	return filepath.Join(w.Root.Path(datadir.BackendsDir), fmt.Sprintf("%x.json", name))
}

// readLastApply returns the last apply to the workspace that the user named, or else the one in backend.json, if any.
// It also reports whether anything was ever applied from this folder.
func (w *Workspace) readLastApply() (last lastApply, applied bool, err error) {
	last, applied, err = w.readLastApplyFile(w.lastApplyFile())
	if name := w.Override.Workspace; name != "" && name != last.Backend.Workspace {
		if own, found, err := w.readLastApplyFile(w.lastApplyFileOf(name)); found || err != nil {
			return own, found, err
		}
	}
	if !applied && err == nil {
		applied = slices.ContainsFunc(w.embeddedFolders(), datadir.Folder.Exists)
	}
	return last, applied, err
}

func (w *Workspace) readLastApplyFile(name string) (last lastApply, found bool, err error) {
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return last, false, nil
	} else if err == nil {
		err = json.Unmarshal(data, &last)
	}
	last.Backend, last.file = w.UnsealBackend(last.StoredBackend), name
	if errors.Is(err, fs.ErrPermission) {
		return lastApply{}, false, w.Root.ExplainAccess(err)
	}
	if err := state.CheckFormat(name, last.FormatVersion, lastApplyFormat); err != nil {
		return last, false, err
	}
	if err != nil {
		return lastApply{}, false, fmt.Errorf("%s, which names the store last applied to, cannot be read (%w); delete it, "+
			"or give -backend and -workspace", name, err)
	}
	return last, true, nil
}

// readSharedApplies returns the last apply to each shared workspace, that of backend.json first. It skips the files
// that cannot be read.
func (w *Workspace) readSharedApplies() (applies []lastApply) {
	names, dir := []string{w.lastApplyFile()}, w.Root.Path(datadir.BackendsDir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			names = append(names, filepath.Join(dir, entry.Name()))
		}
	}
	for _, name := range names {
		last, _, _ := w.readLastApplyFile(name)
		isKnown := func(known lastApply) bool { return known.Backend.Workspace == last.Backend.Workspace }
		if last.Backend.Shared() && !slices.ContainsFunc(applies, isKnown) {
			applies = append(applies, last)
		}
	}
	return applies
}

// SaveLastApply records the backend of an apply, so that halt finds it even if the files change or break.
func (w *Workspace) SaveLastApply(lineage string, serial int64) error {
	if !w.Backend.Shared() {
		return errors.Join(os.RemoveAll(w.lastApplyFile()), os.RemoveAll(w.Root.Path(datadir.BackendsDir)))
	}
	last := lastApply{Lineage: lineage, Serial: serial, Named: w.Override.Workspace != ""}
	last.Backend = w.Backend
	unlock, err := w.lockLastApplies()
	if err != nil {
		return err
	}
	defer unlock()
	own := w.lastApplyFileOf(w.Backend.Workspace)
	previous, found, _ := w.readLastApplyFile(w.lastApplyFile()) // one that cannot be read is replaced
	if found && previous.Backend.Workspace != w.Backend.Workspace {
		if w.keepsLastApply {
			return w.writeLastApply(own, last)
		}
		data, err := os.ReadFile(previous.file) // it is copied, since a halt must find backend.json at every moment
		if err == nil {
			err = fileio.Replace(w.lastApplyFileOf(previous.Backend.Workspace), data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	if err := w.writeLastApply(w.lastApplyFile(), last); err != nil {
		return err
	}
	return os.RemoveAll(own)
}

// lockLastApplies keeps two applies to different workspaces from replacing each other's record.
func (w *Workspace) lockLastApplies() (unlock func(), err error) {
	if err := errors.Join(w.Root.Create(), os.MkdirAll(w.Root.Path(datadir.BackendsDir), 0o700)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), StoreTimeout)
	defer cancel()
	lock := w.Root.NewLock(filepath.Join(datadir.BackendsDir, datadir.LockFile))
	if _, err := lock.TryLockContext(ctx, datadir.LockRetryInterval); err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

func (w *Workspace) writeLastApply(file string, last lastApply) (err error) {
	b := last.Backend
	for _, name := range []*string{&b.CredentialsFile, &b.CAFile, &b.CertFile, &b.KeyFile} {
		if *name == "" {
			continue
		}
		if *name, err = filepath.Abs(*name); err != nil {
			return err
		}
	}
	last.FormatVersion, last.StoredBackend = lastApplyFormat, w.SealBackend(b)
	data, err := json.Marshal(last)
	if err != nil {
		return err
	}
	return fileio.Replace(file, data, 0o600)
}

// ForgetApplies removes the record of applies to a shared workspace that has been deleted.
func (w *Workspace) ForgetApplies() error {
	applies := w.readSharedApplies()
	i := slices.IndexFunc(applies, func(last lastApply) bool { return last.Backend.SameAs(w.Backend) })
	switch {
	case i < 0:
		return nil
	case applies[i].file == w.lastApplyFile() && len(applies) > 1:
		// Without backend.json, commands would look for the embedded store, and miss the other workspaces' load.
		return os.Rename(applies[1].file, w.lastApplyFile())
	}
	return os.Remove(applies[i].file)
}

// SealLastApply rewrites a lastApply file in which simload's first release left a password in plain text.
func (w *Workspace) SealLastApply() error {
	last, _, err := w.readLastApplyFile(w.lastApplyFile())
	if err != nil || len(last.SealedURLs) > 0 || !hasCredentials(last.Backend) {
		return nil //nolint:nilerr // a record that cannot be read is reported where it is needed
	}
	return w.writeLastApply(last.file, last)
}

// CheckBackendChange rejects a change of store while the old one has load, which halt and destroy would then miss.
// Workspaces of one kind of store may run side by side, if the user tells them apart by name.
func (w *Workspace) CheckBackendChange(ctx context.Context, lineage string) error {
	if _, _, err := w.readLastApply(); err != nil {
		return err
	}
	applies := w.readSharedApplies()
	if !w.Root.Has(lastApplyName) && w.Backend.Shared() {
		for _, folder := range w.embeddedFolders() {
			if err := w.checkIdle(ctx, embeddedBackend(folder.Workspace()), ""); err != nil {
				return err
			}
		}
	}
	for _, last := range applies {
		isOther := w.Backend.Shared() && last.Backend.Workspace != w.Backend.Workspace
		isLatest := last.file == w.lastApplyFile()
		switch {
		case last.Backend.SameAs(w.Backend), lineage != "" && lineage == last.Lineage:
		case isOther && isLatest && w.Override.Workspace != "":
			w.keepsLastApply = w.checkIdle(ctx, last.Backend, last.file) != nil
		case isOther && (last.Named || !isLatest):
		default:
			if err := w.checkIdle(ctx, last.Backend, last.file); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkIdle fails unless a store that was applied to earlier is known to have no load. file has the record of that.
func (w *Workspace) checkIdle(ctx context.Context, previous state.Backend, file string) error {
	stored, err := w.withBackend(previous).Records(ctx)
	storeChange := fmt.Sprintf("this plan is for %s, but the last apply here was for %s",
		w.Backend, previous)
	keepBoth := "giving this one its own SIMLOAD_DATA_DIR"
	if previous.Shared() && w.Backend.Shared() && previous.Workspace != w.Backend.Workspace {
		keepBoth = "naming this one with -workspace " + w.Backend.Workspace
	}
	switch {
	case err == nil && !stored.Idle():
		return fmt.Errorf("%s, which still has runs, schedules, pools or dependencies; end them with `simload destroy %s`, "+
			"or keep both by %s", storeChange, BackendFlags(previous), keepBoth)
	case err == nil || errors.Is(err, ErrNoStore):
		return nil
	case previous.Shared():
		return fmt.Errorf("%s, which cannot be asked whether it still has load (%w); if it has none, delete %s",
			storeChange, err, file)
	}
	return fmt.Errorf("%s, which cannot be asked whether it still has load: %w", storeChange, err)
}

// CheckLedgersIntact rejects pools with reuse = false if the shared store has been wiped or rolled back since the last
// apply from this folder. Their spent items would be leased again.
func (w *Workspace) CheckLedgersIntact(pools []*program.Pool, lineage string, serial int64) error {
	for _, last := range w.readSharedApplies() {
		intact := last.Lineage == "" || last.Lineage == lineage && last.Serial <= serial
		if intact || !last.Backend.SameAs(w.Backend) {
			continue
		}
		for _, p := range pools {
			if !p.Reuse {
				return fmt.Errorf("%s has lost data since the last apply here, and with it which items of pool.%s "+
					"are spent; take those out of the pool, then delete %s", w.Backend, p.Name, last.file)
			}
		}
	}
	return nil
}
