package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/state"
)

// BackendOverride holds the backend settings from a command's flags and environment.
type BackendOverride struct {
	// Backend has zero values for the settings that were not given.
	state.Backend
	// NamedBy says where Backend.Workspace comes from.
	NamedBy NameSource
	// ServersByFlag is set if Backend.URLs come from -backend, and not from the environment.
	ServersByFlag bool
	// Embedded selects the store in the data folder.
	Embedded bool
}

// apply returns b with the override's settings. If those name other servers, it drops b's credentials to protect them.
func (o BackendOverride) apply(b state.Backend) state.Backend {
	switch {
	case o.Embedded && b.Shared():
		return embeddedBackend(o.Workspace)
	case !o.Shared() && !b.Shared():
		return embeddedBackend(cmp.Or(o.Workspace, b.Workspace))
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
	}
}

// embeddedBackend returns the backend of an embedded workspace. The default has no name, as in the first release.
func embeddedBackend(name string) state.Backend {
	if name == state.DefaultWorkspace {
		name = ""
	}
	return state.Backend{Workspace: name}
}

// UseBackend selects the backend of a configuration or a saved plan, with the override applied. It fails for an
// embedded workspace that does not exist.
func (w *Workspace) UseBackend(b state.Backend) error {
	b, folder := w.Override.apply(b), w.Root
	if !b.Shared() {
		if err := w.checkEmbeddedExists(NameOf(b)); err != nil {
			return err
		}
		folder = w.Root.OfWorkspace(NameOf(b))
	}
	w.Backend, w.Folder, w.resolved = b, folder, true
	return nil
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
		if len(w.EmbeddedWithAgents()) > 0 {
			return w.UseBackend(state.Backend{})
		}
	}
	return w.ResolveBackend()
}

// declaredBackend returns the backend that the files declare. Errors elsewhere in them are ignored.
func (w *Workspace) declaredBackend() (state.Backend, error) {
	_, cfg, _ := config.Read(w.nameForFiles(), w.Inputs, true /* allowUnset */)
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
		return "-backend embedded -workspace " + NameOf(b)
	}
	return "-backend " + b.Addresses()[0] + " -workspace " + b.Workspace
}

// OtherBackends returns the flags of `simload halt` for every other store that this folder refers to.
func (w *Workspace) OtherBackends() (flags []string) {
	declared, _ := w.declaredBackend()
	for _, known := range append(w.readSharedApplies(), lastApply{StoredBackend: StoredBackend{Backend: declared}}) {
		if b := known.Backend; b.Shared() && !b.SameAs(w.Backend) && !slices.Contains(flags, BackendFlags(b)) {
			flags = append(flags, BackendFlags(b))
		}
	}
	namedByFlag := w.Override.ServersByFlag || w.Override.NamedBy == NamedByFlag
	if w.Backend.Shared() && namedByFlag && len(w.EmbeddedWithAgents()) > 0 {
		flags = append(flags, "-backend embedded")
	}
	return flags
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
