package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

const lastApplyFormat = 1

// lastApply records, in the data folder, which shared store the latest apply went to. It includes
// any password, sealed, so that a halt works with nothing but the data folder.
type lastApply struct {
	FormatVersion int `json:"format_version"`
	StoredBackend
	// Lineage identifies the store, even under another address.
	Lineage string `json:"lineage,omitempty"`
	// Serial is the workspace's serial at that apply. A store with a lower one has been rolled back.
	Serial int64 `json:"serial,omitempty"`
}

func (w *Workspace) lastApplyFile() string { return filepath.Join(string(w.Folder), "backend.json") }

// readLastApply returns the record, and whether anything was ever applied from this folder.
// The embedded store has no record, so for it the backend is empty.
func (w *Workspace) readLastApply() (last lastApply, applied bool, err error) {
	data, err := os.ReadFile(w.lastApplyFile())
	if errors.Is(err, fs.ErrNotExist) {
		return last, w.Folder.Exists(), nil
	} else if err == nil {
		err = json.Unmarshal(data, &last)
	}
	last.Backend = w.UnsealBackend(last.StoredBackend)
	if errors.Is(err, fs.ErrPermission) {
		return lastApply{}, false, w.Folder.ExplainAccess(err)
	}
	if err := state.CheckFormat(w.lastApplyFile(), last.FormatVersion, lastApplyFormat); err != nil {
		return last, false, err
	}
	if err != nil {
		return lastApply{}, false, fmt.Errorf("%s, which names the store last applied to, cannot be read (%w); delete it, "+
			"or give -backend and -workspace", w.lastApplyFile(), err)
	}
	return last, true, nil
}

// SaveLastApply records the backend of an apply, so that halt finds it even if the files change or break.
func (w *Workspace) SaveLastApply(lineage string, serial int64) (err error) {
	if !w.Backend.Shared() {
		if err := os.Remove(w.lastApplyFile()); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	b := w.Backend
	for _, name := range []*string{&b.CredentialsFile, &b.CAFile, &b.CertFile, &b.KeyFile} {
		if *name == "" {
			continue
		}
		if *name, err = filepath.Abs(*name); err != nil {
			return err
		}
	}
	data, err := json.Marshal(lastApply{lastApplyFormat, w.SealBackend(b), lineage, serial})
	if err := errors.Join(err, w.Folder.Create()); err != nil {
		return err
	}
	return fileio.Replace(w.lastApplyFile(), data, 0o600)
}

// SealLastApply rewrites a record in which the first release left a password in plain text.
func (w *Workspace) SealLastApply() error {
	last, _, err := w.readLastApply()
	if err != nil || len(last.SealedURLs) > 0 || !hasCredentials(last.Backend) {
		return nil //nolint:nilerr // a record that cannot be read is reported where it is needed
	}
	previous := &Workspace{Folder: w.Folder, Log: w.Log, Backend: last.Backend, Keys: w.Keys}
	return previous.SaveLastApply(last.Lineage, last.Serial)
}

// CheckBackendChange rejects a plan for another store while the last applied store still has load,
// since halt and destroy in this folder would no longer reach that load.
func (w *Workspace) CheckBackendChange(ctx context.Context, lineage string) error {
	last, applied, err := w.readLastApply()
	if err != nil || !applied || last.Backend.SameAs(w.Backend) || lineage != "" && lineage == last.Lineage {
		return err
	}
	previous := &Workspace{Folder: w.Folder, Backend: last.Backend, resolved: true, Keys: w.Keys}
	stored, err := previous.Records(ctx)
	moved := fmt.Sprintf("this plan is for %s, but the last apply here was for %s", w.Backend, last.Backend)
	switch {
	case err == nil && !stored.Idle():
		return fmt.Errorf("%s, which still has runs, schedules, pools or dependencies; end them with `simload destroy %s`, "+
			"or keep both by giving this one its own SIMLOAD_DATA_DIR", moved, BackendFlags(last.Backend))
	case err == nil || errors.Is(err, ErrNoStore):
		return nil
	case last.Backend.Shared():
		return fmt.Errorf("%s, which cannot be asked whether it still has load (%w); if it has none, delete %s", moved, err,
			w.lastApplyFile())
	}
	return fmt.Errorf("%s, which cannot be asked whether it still has load: %w", moved, err)
}

// CheckLedgersIntact rejects single-use pools if the shared store has been wiped or rolled back since the
// last apply from this folder. Their spent items would be leased again.
func (w *Workspace) CheckLedgersIntact(pools []*program.Pool, lineage string, serial int64) error {
	last, _, err := w.readLastApply()
	intact := last.Lineage == "" || last.Lineage == lineage && last.Serial <= serial
	if err != nil || intact || !last.Backend.SameAs(w.Backend) {
		return err
	}
	for _, p := range pools {
		if !p.Reuse {
			return fmt.Errorf("%s has lost data since the last apply here, and with it which items of pool.%s "+
				"are spent; take those out of the pool, then delete %s", w.Backend, p.Name, w.lastApplyFile())
		}
	}
	return nil
}
