// Package ops holds simload's workflows, a file each. They return data; the
// commands print it.
package ops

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
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/plugin/install"
	"github.com/simload/simload/internal/state"
)

// patience is how long a command waits for the store.
const patience = 10 * time.Second

// Workspace is the configuration in the working folder, and its store.
type Workspace struct {
	folder store.Folder
	// log is for what providers print.
	log io.Writer

	choice Choice
	// inputs are for the files' backend block, should the store have to be found by that.
	inputs []hclspec.Input
	// backend is the store that the command is for, once it is found.
	backend state.Backend
	found   bool

	keys *keyring.Keyring
	// unopenedURLs is why the backend's stored credentials could not be opened, or nil.
	unopenedURLs error
}

// Here returns the workspace of the working folder.
func Here(choice Choice) (*Workspace, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("SIMLOAD_DATA_DIR"), ".simload"))
	return &Workspace{folder: store.Folder(dir), log: os.Stderr, choice: choice, keys: keyring.OfProcess()}, err
}

// errNoStore means that nothing was ever applied, or halted, in a workspace.
var errNoStore = errors.New("nothing has been applied in this folder")

// open opens the store, if there is one, and starts no agent.
func (w *Workspace) open(ctx context.Context) (*store.Store, error) {
	return w.openExisting(ctx, func(ctx context.Context) (*store.Store, error) { return agent.Open(ctx, w.folder, patience) })
}

// openExisting creates no store. embedded says how to reach the data folder's.
func (w *Workspace) openExisting(ctx context.Context, embedded func(context.Context) (*store.Store, error)) (*store.Store, error) {
	switch err := w.find(); {
	case err != nil:
		return nil, err
	case w.backend.Shared():
		return w.connect(ctx)
	case !w.folder.Exists():
		return nil, errNoStore
	}
	return embedded(ctx)
}

// visit reads the store and lets go of it, since a command that holds it keeps
// every other waiting.
func (w *Workspace) visit(ctx context.Context, read func(*store.Store, *state.Records) error) error {
	if err := w.find(); err != nil {
		return err
	} else if w.backend.Shared() {
		return w.visitShared(ctx, read)
	}
	for retried := false; ; retried = true {
		s, err := w.open(ctx)
		if err != nil {
			return err
		}
		state, err := s.Read(ctx)
		if err == nil {
			err = read(s, state)
		}
		agentDied := s.Disconnected()
		if s.Close(); err == nil || !agentDied || retried {
			return err
		}
	}
}

// Loader returns a loader that finds providers in the data folder.
func (w *Workspace) Loader() Loader {
	return Loader{Cache: install.Cache(w.folder.ProvidersDir()), Log: w.log}
}

// QuietLoader is Loader without the providers' output.
func (w *Workspace) QuietLoader() Loader {
	return Loader{Cache: install.Cache(w.folder.ProvidersDir()), Log: io.Discard}
}

func (w *Workspace) load(ctx context.Context, flags []hclspec.Input, unset bool) (*loaded, error) {
	w.inputs = flags
	return w.Loader().load(ctx, flags, unset)
}

// loadToPlan also settles the store, which for a plan is the files' own.
func (w *Workspace) loadToPlan(ctx context.Context, flags []hclspec.Input) (*loaded, error) {
	l, err := w.load(ctx, flags, false)
	if err != nil {
		return nil, err
	}
	declared, _ := l.config.Backend() // it is known, since nothing had an error
	if err := w.use(state.Backend(declared)); err != nil {
		return nil, err
	}
	return l, cmp.Or(keepCredentialsOut(l.sources, w.backend), keepCredentialsOut(l.sources, state.Backend(declared)))
}

// ensureKey returns the keys to seal with, and makes the user's own if there is none.
func (w *Workspace) ensureKey() (keyring.Keys, error) {
	made, err := w.keys.Ensure()
	if err != nil {
		return nil, err
	}
	if made != "" {
		fmt.Fprintf(w.log, "Made a key to seal secrets with, in %s. Other machines need it in %s.\n", made, keyring.KeyVariable)
	}
	return w.keys.Keys()
}

func (w *Workspace) protectedFiles(ctx context.Context, inputs []hclspec.Input) []string {
	names, declared := w.QuietLoader().filesRead(ctx, inputs)
	last, _, _ := w.lastApplied() // a record that cannot be read names none
	for _, b := range []state.Backend{declared, last.Backend, w.choice.Backend} {
		names = append(names, b.CredentialsFile, b.CAFile, b.CertFile, b.KeyFile)
	}
	return names
}
