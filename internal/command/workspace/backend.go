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
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// BackendOverride holds the backend settings from a command's flags and environment.
type BackendOverride struct {
	// Backend has zero values for the settings that were not given.
	state.Backend
	// Embedded selects the store in the data folder.
	Embedded bool
}

// apply returns b with the override's settings. If those name other servers, it drops b's credentials to protect them.
func (o BackendOverride) apply(b state.Backend) (state.Backend, error) {
	switch {
	case o.Embedded:
		return state.Backend{}, nil
	case !o.Shared() && !b.Shared() && o.Workspace != "":
		return b, fmt.Errorf("workspace %s was given without a backend; name the NATS servers with -backend URL", o.Workspace)
	case !o.Shared() && !b.Shared():
		return b, nil
	case !o.Shared():
		o.URLs = b.URLs
	case !o.SharesServer(b):
		b = state.Backend{Workspace: b.Workspace, HeartbeatTimeout: b.HeartbeatTimeout}
	}
	return state.Backend{
		URLs: o.URLs, Workspace: cmp.Or(o.Workspace, b.Workspace, state.DefaultWorkspace),
		CredentialsFile: cmp.Or(o.CredentialsFile, b.CredentialsFile), CAFile: cmp.Or(o.CAFile, b.CAFile),
		CertFile: cmp.Or(o.CertFile, b.CertFile), KeyFile: cmp.Or(o.KeyFile, b.KeyFile),
		ServerName: cmp.Or(o.ServerName, b.ServerName), HeartbeatTimeout: b.HeartbeatTimeout,
	}, nil
}

// UseBackend selects the backend of a configuration or a saved plan, with the override applied.
func (w *Workspace) UseBackend(b state.Backend) (err error) {
	w.Backend, err = w.Override.apply(b)
	w.resolved = err == nil
	return err
}

// ResolveBackend selects the backend of the last apply, or else that of the files, with the override applied.
func (w *Workspace) ResolveBackend() error {
	if w.resolved {
		return nil
	}
	last, applied, err := w.readLastApply()
	if err == nil && !applied {
		last.Backend, err = w.declaredBackend()
	}
	overridden := w.Override.Embedded || w.Override.Shared() && w.Override.Workspace != ""
	if err != nil && !overridden {
		return err
	}
	return w.UseBackend(last.Backend)
}

// ResolveBackendForHalt is a more tolerant ResolveBackend. It accepts a lastApply file in a newer format, since the
// backend field never changes. If that file is unreadable, it uses the configuration or the running embedded agent.
func (w *Workspace) ResolveBackendForHalt() error {
	last, _, err := w.readLastApply()
	if errors.Is(err, state.ErrNewerFormat) && last.Backend.Shared() {
		return w.UseBackend(last.Backend)
	}
	if err != nil && !w.resolved {
		declared, _ := w.declaredBackend() // ResolveBackend reports the error
		if declared.Shared() {
			return w.UseBackend(declared)
		}
		if store.AgentPID(w.Folder) != 0 {
			return w.UseBackend(state.Backend{})
		}
	}
	return w.ResolveBackend()
}

// declaredBackend returns the backend that the files declare. Errors elsewhere in them are ignored.
func (w *Workspace) declaredBackend() (state.Backend, error) {
	_, cfg, _ := config.Read(w.Override.Workspace, w.Inputs, true /* allowUnset */)
	b, known := cfg.Backend()
	if !known {
		return state.Backend{}, errors.New("the files have a backend block, but it has an error or needs a variable; " +
			"name the store with -backend URL -workspace NAME")
	}
	return state.Backend(b), nil
}

// BackendFlags returns the command-line flags that select a backend, without any password.
func BackendFlags(b state.Backend) string {
	if !b.Shared() {
		return "-backend embedded"
	}
	return "-backend " + b.Addresses()[0] + " -workspace " + b.Workspace
}

// OtherBackends returns the BackendFlags of every other store that this folder refers to.
func (w *Workspace) OtherBackends() (flags []string) {
	last, _, _ := w.readLastApply() // an unreadable record names no store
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

// checkCredentialsNotRead fails if the sources, which get stored, include a backend's credentials or key file.
func checkCredentialsNotRead(sources *store.Sources, backends ...state.Backend) error {
	for _, b := range backends {
		for name := range sources.Files {
			if fileio.SameFile(b.CredentialsFile, name) || fileio.SameFile(b.KeyFile, name) {
				return fmt.Errorf("the configuration reads %s, which holds the backend's credentials and would be stored "+
					"with it; give the backend the file's name only, and the load credentials of its own", name)
			}
		}
	}
	return nil
}

// StoredBackend is a backend as it is written to a lastApply file or a saved plan.
type StoredBackend struct {
	// Backend has no password or token in its URLs, unless simload's first release wrote it.
	Backend state.Backend `json:"backend,omitzero"`
	// SealedURLs has the URLs with their credentials, one per line, encrypted with age.
	SealedURLs []byte `json:"sealed_urls,omitempty"`
}

func hasCredentials(b state.Backend) bool { return !slices.Equal(b.URLs, b.Addresses()) }

// SealBackend moves the credentials in b's URLs into SealedURLs. If that fails, the environment must supply them.
func (w *Workspace) SealBackend(b state.Backend) (stored StoredBackend) {
	stored.Backend = b
	if !hasCredentials(b) {
		return stored
	}
	stored.Backend.URLs = b.Addresses()
	if keys, err := w.EnsureKey(); err == nil {
		stored.SealedURLs, _ = keys.Seal([]byte(strings.Join(b.URLs, "\n"))) // it is nil after a failure
	}
	return stored
}

// UnsealBackend returns a backend with its credentials. Without the key, it tries those in the configuration.
func (w *Workspace) UnsealBackend(stored StoredBackend) state.Backend {
	b := stored.Backend
	if len(stored.SealedURLs) == 0 {
		return b
	}
	urls, err := w.Keys.Open(stored.SealedURLs)
	if err == nil {
		b.URLs = strings.Split(string(urls), "\n")
		return b
	}
	if declared, _ := w.declaredBackend(); declared.SameAs(b) && hasCredentials(declared) {
		b.URLs = declared.URLs
	}
	w.unsealErr = err
	return b
}

// explainConnect extends a connection error if the stored password could not be unsealed.
func (w *Workspace) explainConnect(err error) error {
	if err == nil || w.unsealErr == nil || hasCredentials(w.Backend) {
		return err
	}
	return fmt.Errorf("%w\nGive the store's address with its password in SIMLOAD_BACKEND. "+
		"The one that was stored is sealed, and %w", err, w.unsealErr)
}

const lastApplyFormat = 1

// lastApply records, in the data folder, which shared store the latest apply went to. It includes
// any password, sealed, so that a halt works with nothing but the data folder.
type lastApply struct {
	FormatVersion int `json:"format_version"`
	StoredBackend
	// Lineage is the workspace record's random ID, which identifies the store even under another address.
	Lineage string `json:"lineage,omitempty"`
	// Serial is the workspace record's count of changes at that apply. A store with a lower count was rolled back.
	Serial int64 `json:"serial,omitempty"`
}

func (w *Workspace) lastApplyFile() string { return filepath.Join(string(w.Folder), "backend.json") }

// readLastApply returns the lastApply file, if any, and whether anything was ever applied from this folder.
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

// SealLastApply rewrites a lastApply file in which simload's first release left a password in plain text.
func (w *Workspace) SealLastApply() error {
	last, _, err := w.readLastApply()
	if err != nil || len(last.SealedURLs) > 0 || !hasCredentials(last.Backend) {
		return nil //nolint:nilerr // a record that cannot be read is reported where it is needed
	}
	previous := &Workspace{Folder: w.Folder, Log: w.Log, Backend: last.Backend, Keys: w.Keys}
	return previous.SaveLastApply(last.Lineage, last.Serial)
}

// CheckBackendChange rejects a change of store while the old one has load, which halt and destroy would then miss.
func (w *Workspace) CheckBackendChange(ctx context.Context, lineage string) error {
	last, applied, err := w.readLastApply()
	if err != nil || !applied || last.Backend.SameAs(w.Backend) || lineage != "" && lineage == last.Lineage {
		return err
	}
	previous := &Workspace{Folder: w.Folder, Backend: last.Backend, resolved: true, Keys: w.Keys}
	stored, err := previous.Records(ctx)
	storeChange := fmt.Sprintf("this plan is for %s, but the last apply here was for %s", w.Backend, last.Backend)
	switch {
	case err == nil && !stored.Idle():
		return fmt.Errorf("%s, which still has runs, schedules, pools or dependencies; end them with `simload destroy %s`, "+
			"or keep both by giving this one its own SIMLOAD_DATA_DIR", storeChange, BackendFlags(last.Backend))
	case err == nil || errors.Is(err, ErrNoStore):
		return nil
	case last.Backend.Shared():
		return fmt.Errorf("%s, which cannot be asked whether it still has load (%w); if it has none, delete %s",
			storeChange, err, w.lastApplyFile())
	}
	return fmt.Errorf("%s, which cannot be asked whether it still has load: %w", storeChange, err)
}

// CheckLedgersIntact rejects pools with reuse = false if the shared store has been wiped or rolled back since the last
// apply from this folder. Their spent items would be leased again.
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
