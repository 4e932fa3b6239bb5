// Package workspace gives the commands access to the store of the working folder. It decides which workspace is meant
// and whether it is in an embedded store or a shared one, connects to it, and starts the embedded agent when needed.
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

const (
	// StoreTimeout is how long a command waits for the store.
	StoreTimeout = 10 * time.Second
	// ElectionTimeout is the longest that NATS servers take to elect a new leader, with a margin.
	ElectionTimeout = 12 * time.Second
)

// Workspace is the working folder's configuration and its store. Each command has one.
type Workspace struct {
	// Root is the data folder, usually .simload.
	Root datadir.Folder
	// Folder is Root, until the backend is resolved to an embedded workspace that has a folder of its own.
	Folder datadir.Folder
	// Log receives what providers print.
	Log  io.Writer
	Keys *keyring.Keyring

	Override BackendOverride
	// Inputs are the command's variables, which the backend block in the files may need.
	Inputs []hclspec.Input
	// Backend is the store that the command uses. It is valid once resolved is set.
	Backend  state.Backend
	resolved bool
	// unsealErr is why the backend's stored credentials could not be unsealed, or nil.
	unsealErr error
	// keepsLastApply is set if commands that name no workspace must go on finding another one, which has load.
	keepsLastApply bool
}

// New returns the workspace of the working folder.
func New(override BackendOverride) (*Workspace, error) {
	dir, err := filepath.Abs(datadir.Configured())
	root := datadir.Folder(dir)
	return &Workspace{Root: root, Folder: root, Log: os.Stderr, Override: override, Keys: keyring.OfProcess()}, err
}

// ErrNoStore means that the workspace has no store, because nothing was ever applied or halted in it.
var ErrNoStore = errors.New("nothing has been applied in this folder")

// noWorkspaceError is ErrNoStore with the name of the workspace.
type noWorkspaceError struct{ state.Backend }

func (e noWorkspaceError) Error() string { return "nothing has been applied to " + e.String() }

func (noWorkspaceError) Is(target error) bool { return target == ErrNoStore }

// NoStoreError returns ErrNoStore, with the workspace's name unless that is the embedded default.
func (w *Workspace) NoStoreError() error {
	if w.Backend.Workspace != "" {
		return noWorkspaceError{w.Backend}
	}
	return ErrNoStore
}

// IsUnused reports whether err is ErrNoStore, and a command may treat the workspace as empty. On a shared store it may
// not if the user named the workspace, since a mistyped name must not look like a workspace in which nothing is
// running. On the embedded store, such a name has already failed with an UnknownError.
func (w *Workspace) IsUnused(err error) bool {
	return errors.Is(err, ErrNoStore) && (w.Override.Workspace == "" || !w.Backend.Shared())
}

// Open opens an existing store, and starts no agent.
func (w *Workspace) Open(ctx context.Context) (*store.Store, error) {
	return w.OpenExisting(ctx, func(ctx context.Context) (*store.Store, error) {
		return agent.Open(ctx, w.Folder, StoreTimeout)
	})
}

// OpenExisting opens the store, or returns ErrNoStore. It calls openEmbedded if the store is the data folder's.
func (w *Workspace) OpenExisting(ctx context.Context,
	openEmbedded func(context.Context) (*store.Store, error)) (*store.Store, error) {
	err := w.ResolveBackend()
	switch {
	case err != nil:
		return nil, err
	case w.Backend.Shared():
		return w.Connect(ctx)
	case !w.Folder.Exists():
		return nil, w.NoStoreError()
	}
	return openEmbedded(ctx)
}

// Connect opens the workspace in a shared store, and creates nothing.
func (w *Workspace) Connect(ctx context.Context) (*store.Store, error) {
	s, err := store.ConnectExisting(ctx, w.Backend)
	if errors.Is(err, store.ErrNoWorkspace) {
		return nil, noWorkspaceError{w.Backend}
	}
	return s, w.explainConnect(err)
}

// View opens the store, calls read with its records, and closes it again, since a command that has the embedded
// store open blocks every other. If the embedded agent exits meanwhile, the store is reopened and read runs again.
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
		s.Close()
		if err == nil || !agentDied || retried {
			return err
		}
	}
}

// Records reads the store's records through View. After an error they are empty.
func (w *Workspace) Records(ctx context.Context) (*state.Records, error) {
	records := state.NewRecords()
	err := w.View(ctx, func(_ *store.Store, stored *state.Records) error {
		records = stored
		return nil
	})
	return records, err
}

// viewShared is View for a shared store.
func (w *Workspace) viewShared(ctx context.Context, read func(*store.Store, *state.Records) error) error {
	s, err := w.Connect(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	stored, err := ReadShared(ctx, s)
	if err != nil {
		return fmt.Errorf("reading %s: %w", w.Backend, err)
	}
	return read(s, stored)
}

// ReadShared reads the records of a shared store. It first marks as lost the runs whose agents have all expired.
func ReadShared(ctx context.Context, s *store.Store) (*state.Records, error) {
	stored, now, err := readLive(ctx, s)
	if err == nil && len(stored.Agents) == 0 && !stored.Idle() && !awaitsFirstAgent(stored, now) {
		err = finishOrphanedRuns(ctx, s, stored)
		if err == nil {
			stored, _, err = readLive(ctx, s)
		}
	}
	return stored, err
}

// readLive returns the records without the agents that have expired, and the store's time.
func readLive(ctx context.Context, s *store.Store) (*state.Records, time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, ElectionTimeout+StoreTimeout)
	defer cancel()
	now, err := StoreTime(ctx, s)
	if err != nil {
		return nil, now, err
	}
	stored, err := s.Read(ctx)
	if err == nil {
		dropExpired(stored, now)
	}
	return stored, now, err
}

// StoreTime reads the store's clock, which takes a write. If the store is full it returns this machine's time.
func StoreTime(ctx context.Context, s *store.Store) (time.Time, error) {
	now, err := s.Now(ctx)
	if errors.Is(err, state.ErrFull) {
		return time.Now(), nil
	}
	return now, err
}

// Loader returns a loader that reads the files for this workspace, and finds providers in the data folder.
func (w *Workspace) Loader() config.Loader {
	return config.Loader{Workspace: w.nameForFiles(), Cache: install.Cache(w.Root.ProvidersDir()), Log: w.Log}
}

// QuietLoader is Loader without the providers' output.
func (w *Workspace) QuietLoader() config.Loader {
	loader := w.Loader()
	loader.Log = io.Discard
	return loader
}

// AgentCache returns the folder from which the workspace's embedded agent runs the binaries of providers.
func (w *Workspace) AgentCache() install.Cache { return install.Cache(w.Folder.ProvidersDir()) }

// Load loads the working folder's configuration. Every variable needs a value.
func (w *Workspace) Load(ctx context.Context, inputs []hclspec.Input) (*config.Loaded, error) {
	w.Inputs = inputs
	return w.Loader().Load(ctx, inputs, false /* allowUnset */)
}

// LoadForPlan is Load, and also selects the backend that the files declare.
func (w *Workspace) LoadForPlan(ctx context.Context, inputs []hclspec.Input) (*config.Loaded, error) {
	l, err := w.Load(ctx, inputs)
	if err != nil {
		return nil, cmp.Or(w.CheckNameWithoutStore(), err) // a mistyped name leaves variables without their values
	}
	declared, _ := l.Config.Backend() // Load would have failed if the backend were unknown
	if err := w.checkSelection(state.Backend(declared)); err != nil {
		return nil, err
	}
	if err := w.UseBackend(state.Backend(declared)); err != nil {
		return nil, err
	}
	return l, checkCredentialsNotRead(l.Sources, w.Backend, state.Backend(declared))
}

// ProtectedFiles lists the files that the configuration, its tests and its backend read, which no output may replace.
func (w *Workspace) ProtectedFiles(ctx context.Context, inputs []hclspec.Input) []string {
	names, declared := w.QuietLoader().FilesRead(ctx, inputs)
	last, _, _ := w.readLastApply() // if the last apply's backend is unreadable, its files are skipped
	for _, b := range []state.Backend{declared, last.Backend, w.Override.Backend} {
		names = append(names, b.CredentialsFile, b.CAFile, b.CertFile, b.KeyFile)
	}
	return names
}

// EnsureKey returns the keys to seal with. It generates the user's key if there is none.
func (w *Workspace) EnsureKey() (keyring.Keys, error) {
	newKeyFile, err := w.Keys.Ensure()
	if err != nil {
		return nil, err
	}
	if newKeyFile != "" {
		fmt.Fprintf(w.Log, "Made a key to seal secrets with, in %s. Other machines need it in %s.\n", newKeyFile,
			keyring.KeyVariable)
	}
	return w.Keys.Keys()
}

// RepairResult is what a repair found.
type RepairResult struct {
	*datadir.Damage
	// FilesNotChecked is set if an agent has the embedded store open, whose files then cannot be checked.
	FilesNotChecked bool
}

// Repair checks the store, keeps what can be read, and unblocks applies. It also returns damage found earlier.
func (w *Workspace) Repair(ctx context.Context) (RepairResult, error) {
	s, err := w.OpenExisting(ctx, w.openForRepair)
	if err != nil {
		return RepairResult{}, err
	}
	defer s.Close()
	if s.Shared() {
		damage, err := s.Repair(ctx, w.Folder, nil)
		return RepairResult{Damage: damage}, err
	}
	damage, err := w.Folder.Damage()
	if err == nil {
		damage, err = s.Repair(ctx, w.Folder, damage)
	}
	if err != nil {
		return RepairResult{}, err
	}
	return RepairResult{Damage: damage, FilesNotChecked: !s.OwnsServer()}, w.Folder.ClearDamage(damage)
}

// openForRepair opens the embedded store twice. The first open checks the files that changed since the last clean
// shutdown, and the second checks all files.
func (w *Workspace) openForRepair(ctx context.Context) (*store.Store, error) {
	s, err := store.Open(ctx, w.Folder, StoreTimeout)
	if err != nil || !s.OwnsServer() {
		return s, err
	}
	s.Close()
	w.Folder.ForceFullCheck()
	return store.Open(ctx, w.Folder, StoreTimeout)
}

// DamageError describes damage to the embedded store, until the user has run `simload repair`.
type DamageError struct {
	*datadir.Damage
	folder datadir.Folder
}

func (e *DamageError) Error() string {
	advice := "Run `simload repair` to see what was lost."
	if e.Blocking {
		advice = "Nothing is applied or leased until you run `simload repair`, which says what was lost."
	}
	return fmt.Sprintf("the store in %s was damaged: %s.\n%s", e.folder, e.Summary(), advice)
}

// Damage returns nil unless the command has used an embedded store that was damaged.
func (w *Workspace) Damage() *DamageError {
	if !w.resolved || w.Backend.Shared() {
		return nil
	}
	damage, _ := w.Folder.Damage() // opening the store reports a folder that cannot be read
	if damage == nil {
		return nil
	}
	return &DamageError{damage, w.Folder}
}

// CheckDamage fails if the workspace record or a ledger has lost data, until the user has run `simload repair`.
func (w *Workspace) CheckDamage() error {
	if damage := w.Damage(); damage != nil && damage.Blocking {
		return damage
	}
	return nil
}
