// Package workspace holds simload's workflows, a file each. They return data; the
// commands print it.
package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// patience is how long a command waits for the store.
const StoreTimeout = 10 * time.Second

// Workspace is the configuration in the working folder, and its store.
type Workspace struct {
	Folder datadir.Folder
	// log is for what providers print.
	Log io.Writer

	Override BackendOverride
	// inputs are for the files' backend block, should the store have to be found by that.
	Inputs []hclspec.Input
	// backend is the store that the command is for, once it is found.
	Backend  state.Backend
	resolved bool

	Keys *keyring.Keyring
	// unsealErr is why the backend's stored credentials could not be opened, or nil.
	unsealErr error
}

// New returns the workspace of the working folder.
func New(choice BackendOverride) (*Workspace, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("SIMLOAD_DATA_DIR"), ".simload"))
	return &Workspace{Folder: datadir.Folder(dir), Log: os.Stderr, Override: choice, Keys: keyring.OfProcess()}, err
}

// errNoStore means that nothing was ever applied, or halted, in a workspace.
var ErrNoStore = errors.New("nothing has been applied in this folder")

// open opens the store, if there is one, and starts no agent.
func (w *Workspace) Open(ctx context.Context) (*store.Store, error) {
	return w.OpenExisting(ctx, func(ctx context.Context) (*store.Store, error) { return agent.Open(ctx, w.Folder, StoreTimeout) })
}

// openExisting creates no store. embedded says how to reach the data folder's.
func (w *Workspace) OpenExisting(ctx context.Context, embedded func(context.Context) (*store.Store, error)) (*store.Store, error) {
	switch err := w.ResolveBackend(); {
	case err != nil:
		return nil, err
	case w.Backend.Shared():
		return w.Connect(ctx)
	case !w.Folder.Exists():
		return nil, ErrNoStore
	}
	return embedded(ctx)
}

// visit reads the store and lets go of it, since a command that holds it keeps
// every other waiting.
func (w *Workspace) View(ctx context.Context, read func(*store.Store, *state.Records) error) error {
	if err := w.ResolveBackend(); err != nil {
		return err
	} else if w.Backend.Shared() {
		return w.viewShared(ctx, read)
	}
	for retried := false; ; retried = true {
		s, err := w.Open(ctx)
		if err != nil {
			return err
		}
		stored, err := s.Read(ctx)
		if err == nil {
			err = read(s, stored)
		}
		agentDied := s.Disconnected()
		if s.Close(); err == nil || !agentDied || retried {
			return err
		}
	}
}

// Loader returns a loader that finds providers in the data folder.
func (w *Workspace) Loader() config.Loader {
	return config.Loader{Cache: install.Cache(w.Folder.ProvidersDir()), Log: w.Log}
}

// QuietLoader is Loader without the providers' output.
func (w *Workspace) QuietLoader() config.Loader {
	return config.Loader{Cache: install.Cache(w.Folder.ProvidersDir()), Log: io.Discard}
}

func (w *Workspace) Load(ctx context.Context, flags []hclspec.Input, unset bool) (*config.Loaded, error) {
	w.Inputs = flags
	return w.Loader().Load(ctx, flags, unset)
}

// loadToPlan also settles the store, which for a plan is the files' own.
func (w *Workspace) LoadForPlan(ctx context.Context, flags []hclspec.Input) (*config.Loaded, error) {
	l, err := w.Load(ctx, flags, false)
	if err != nil {
		return nil, err
	}
	declared, _ := l.Config.Backend() // it is known, since nothing had an error
	if err := w.UseBackend(state.Backend(declared)); err != nil {
		return nil, err
	}
	return l, cmp.Or(checkCredentialsNotRead(l.Sources, w.Backend), checkCredentialsNotRead(l.Sources, state.Backend(declared)))
}

// ensureKey returns the keys to seal with, and makes the user's own if there is none.
func (w *Workspace) EnsureKey() (keyring.Keys, error) {
	made, err := w.Keys.Ensure()
	if err != nil {
		return nil, err
	}
	if made != "" {
		fmt.Fprintf(w.Log, "Made a key to seal secrets with, in %s. Other machines need it in %s.\n", made, keyring.KeyVariable)
	}
	return w.Keys.Keys()
}

func (w *Workspace) ProtectedFiles(ctx context.Context, inputs []hclspec.Input) []string {
	names, declared := w.QuietLoader().FilesRead(ctx, inputs)
	last, _, _ := w.readLastApply() // a record that cannot be read names none
	for _, b := range []state.Backend{declared, last.Backend, w.Override.Backend} {
		names = append(names, b.CredentialsFile, b.CAFile, b.CertFile, b.KeyFile)
	}
	return names
}
