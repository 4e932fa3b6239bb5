package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// BackendOverride is what a command's flags and environment say of the store.
type BackendOverride struct {
	// Backend is empty where they say nothing.
	state.Backend
	// Embedded names the store in the data folder.
	Embedded bool
}

// apply returns a backend with the choice in place of its settings. Its
// credentials are not offered to servers that it does not name.
func (c BackendOverride) apply(b state.Backend) (state.Backend, error) {
	switch {
	case c.Embedded:
		return state.Backend{}, nil
	case !c.Shared() && !b.Shared() && c.Workspace != "":
		return b, fmt.Errorf("workspace %s was asked for, but no backend that holds it; name the NATS servers with -backend URL", c.Workspace)
	case !c.Shared() && !b.Shared():
		return b, nil
	case !c.Shared():
		c.URLs = b.URLs
	case !c.SharesServer(b):
		b = state.Backend{Workspace: b.Workspace, HeartbeatTimeout: b.HeartbeatTimeout}
	}
	return state.Backend{
		URLs: c.URLs, Workspace: cmp.Or(c.Workspace, b.Workspace, state.DefaultWorkspace),
		CredentialsFile: cmp.Or(c.CredentialsFile, b.CredentialsFile), CAFile: cmp.Or(c.CAFile, b.CAFile),
		CertFile: cmp.Or(c.CertFile, b.CertFile), KeyFile: cmp.Or(c.KeyFile, b.KeyFile),
		ServerName: cmp.Or(c.ServerName, b.ServerName), HeartbeatTimeout: b.HeartbeatTimeout,
	}, nil
}

// use settles which store the command is for, from a configuration's or a saved plan's backend.
func (w *Workspace) UseBackend(b state.Backend) (err error) {
	w.Backend, err = w.Override.apply(b)
	w.resolved = err == nil
	return err
}

// find settles the store for a command that works from what was applied: the
// one chosen, else the one last applied to, else that of the files.
func (w *Workspace) ResolveBackend() error {
	if w.resolved {
		return nil
	}
	last, applied, err := w.readLastApply()
	if err == nil && !applied {
		last.Backend, err = w.declaredBackend()
	}
	if named := w.Override.Embedded || w.Override.Shared() && w.Override.Workspace != ""; err != nil && !named {
		return err
	}
	return w.UseBackend(last.Backend)
}

// findToHalt also goes by a record of a later format, whose backend never changes its shape.
// With a record that cannot be read, it goes by the files.
func (w *Workspace) ResolveBackendForHalt() error {
	last, _, err := w.readLastApply()
	if errors.Is(err, state.ErrNewerFormat) && last.Backend.Shared() {
		return w.UseBackend(last.Backend)
	}
	if err != nil && !w.resolved {
		declared, _ := w.declaredBackend() // find gives the cause
		if declared.Shared() {
			return w.UseBackend(declared)
		}
		if store.AgentPID(w.Folder) != 0 {
			return w.UseBackend(state.Backend{})
		}
	}
	return w.ResolveBackend()
}

// declaredBackend returns the backend of the files, which may be broken elsewhere.
func (w *Workspace) declaredBackend() (state.Backend, error) {
	_, cfg, _ := config.Read(w.Inputs, true)
	b, known := cfg.Backend()
	if !known {
		return state.Backend{}, errors.New("the files have a backend block, but it has an error or needs a variable; name the store with -backend URL -workspace NAME")
	}
	return state.Backend(b), nil
}

const lastApplyFormat = 1

// lastApply is the shared store that a data folder's latest apply was for. It keeps
// any password, sealed, since a halt should work with nothing but this folder.
type lastApply struct {
	FormatVersion int `json:"format_version"`
	StoredBackend
	// Lineage recognises the store under another address.
	Lineage string `json:"lineage,omitempty"`
	// Serial is the workspace's. A store with a lower one has gone back to an earlier copy.
	Serial int64 `json:"serial,omitempty"`
}

func (w *Workspace) lastApplyFile() string { return filepath.Join(string(w.Folder), "backend.json") }

// readLastApply returns an empty backend for the embedded store, which needs no record.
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
		return lastApply{}, false, fmt.Errorf("%s, which names the store last applied to, cannot be read (%w); delete it, or give -backend and -workspace", w.lastApplyFile(), err)
	}
	return last, true, nil
}

// remember records the store of an apply, so that halt finds it whatever becomes of the files.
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
	if err = errors.Join(err, w.Folder.Create()); err != nil {
		return err
	}
	return fileio.Replace(w.lastApplyFile(), data, 0o600)
}

// sealLastApply rewrites a record in which the first release left a password in clear.
func (w *Workspace) SealLastApply() error {
	last, _, err := w.readLastApply()
	if err != nil || len(last.SealedURLs) > 0 || !hasCredentials(last.Backend) {
		return nil //nolint:nilerr // a record that cannot be read is reported where it is needed
	}
	return (&Workspace{Folder: w.Folder, Log: w.Log, Backend: last.Backend, Keys: w.Keys}).SaveLastApply(last.Lineage, last.Serial)
}

// checkMove refuses a plan for another store while the last one still has load,
// which halt and destroy in this folder would no longer reach.
func (w *Workspace) CheckBackendChange(ctx context.Context, lineage string) error {
	last, applied, err := w.readLastApply()
	if err != nil || !applied || last.Backend.SameAs(w.Backend) || lineage != "" && lineage == last.Lineage {
		return err
	}
	former, idle := &Workspace{Folder: w.Folder, Backend: last.Backend, resolved: true, Keys: w.Keys}, true
	err = former.View(ctx, func(_ *store.Store, stored *state.Records) error {
		idle = stored.Idle()
		return nil
	})
	moved := fmt.Sprintf("this plan is for %s, but the last apply here was for %s", w.Backend, last.Backend)
	switch {
	case !idle:
		return fmt.Errorf("%s, which still has runs, schedules, pools or dependencies; end them with `simload destroy %s`, or keep both by giving this one its own SIMLOAD_DATA_DIR", moved, BackendFlags(last.Backend))
	case err == nil || errors.Is(err, ErrNoStore):
		return nil
	case last.Backend.Shared():
		return fmt.Errorf("%s, which cannot be asked whether it still has load (%w); if it has none, delete %s", moved, err, w.lastApplyFile())
	}
	return fmt.Errorf("%s, which cannot be asked whether it still has load: %w", moved, err)
}

// checkLedgersKept refuses to hand out single-use items afresh from a shared store
// that has been emptied or rolled back since the last apply from this folder.
func (w *Workspace) CheckLedgersIntact(pools []*program.Pool, lineage string, serial int64) error {
	last, _, err := w.readLastApply()
	intact := last.Lineage == "" || last.Lineage == lineage && last.Serial <= serial
	if err != nil || intact || !last.Backend.SameAs(w.Backend) {
		return err
	}
	for _, pool := range pools {
		if !pool.Reuse {
			return fmt.Errorf("%s has lost data since the last apply here, and with it which items of pool.%s "+
				"are spent; take those out of the pool, then delete %s", w.Backend, pool.Name, w.lastApplyFile())
		}
	}
	return nil
}

// flagsFor returns the flags that name a store, less any password.
func BackendFlags(b state.Backend) string {
	if !b.Shared() {
		return "-backend embedded"
	}
	return "-backend " + b.Addresses()[0] + " -workspace " + b.Workspace
}

// OtherBackends lists the flags for the other stores that this folder has to do with.
func (w *Workspace) OtherBackends() (flags []string) {
	last, _, _ := w.readLastApply() // what cannot be read names no store
	declared, _ := w.declaredBackend()
	for _, b := range []state.Backend{last.Backend, declared} {
		if b.Shared() && !b.SameAs(w.Backend) {
			flags = append(flags, BackendFlags(b))
		}
	}
	if w.Backend.Shared() && store.AgentPID(w.Folder) != 0 {
		flags = append(flags, BackendFlags(state.Backend{}))
	}
	return slices.Compact(flags)
}

// checkCredentialsNotRead refuses sources that hold the backend's own secrets,
// since sources go into the store and into saved plans.
func checkCredentialsNotRead(sources *store.Sources, b state.Backend) error {
	for _, name := range []string{b.CredentialsFile, b.KeyFile} {
		secret, err := os.Stat(name)
		if err != nil {
			continue // connecting names a file that is missing
		}
		for read := range sources.Files {
			if info, err := os.Stat(read); err == nil && os.SameFile(secret, info) {
				return fmt.Errorf("the configuration reads %s, which holds the backend's credentials and would be stored with it; give the backend the file's name only, and the load credentials of its own", read)
			}
		}
	}
	return nil
}
