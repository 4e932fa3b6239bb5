package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/fileio"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// NameSource is how the user named a workspace. Its value is for messages, and is empty if none was named.
type NameSource string

// The ways to name a workspace, in falling order of precedence.
const (
	NamedByFlag        NameSource = "-workspace"
	NamedByEnvironment NameSource = "SIMLOAD_WORKSPACE"
	NamedBySelection   NameSource = "`simload workspace select`"
)

// NameOf returns the name of a backend's workspace.
func NameOf(b state.Backend) string { return cmp.Or(b.Workspace, state.DefaultWorkspace) }

// Name returns the workspace's name. Until the backend is resolved, that is the name that the user gave, if any.
func (w *Workspace) Name() string {
	if w.resolved {
		return NameOf(w.Backend)
	}
	return NameOf(w.Override.Backend)
}

// nameForFiles returns the workspace to read the files for, or "" to leave that to their backend block.
func (w *Workspace) nameForFiles() string {
	if w.resolved || w.Override.Embedded {
		return w.Name()
	}
	return w.Override.Workspace
}

// Named returns another workspace of the same folder and flags. Its backend is not resolved.
func (w *Workspace) Named(name string) *Workspace {
	other := &Workspace{Root: w.Root, Folder: w.Root, Log: w.Log, Keys: w.Keys, Override: w.Override}
	other.Override.Workspace, other.Override.NamedBy = name, ""
	return other
}

// withBackend returns the workspace of a backend that is known to exist.
func (w *Workspace) withBackend(b state.Backend) *Workspace {
	other := &Workspace{Root: w.Root, Folder: w.Root, Log: w.Log, Keys: w.Keys, Backend: b, resolved: true}
	if !b.Shared() {
		other.Folder = w.Root.OfWorkspace(NameOf(b))
	}
	return other
}

// AllEmbedded returns every embedded workspace of the data folder. The default is among them even after an error.
func (w *Workspace) AllEmbedded() (all []*Workspace, err error) {
	names, err := w.Root.Workspaces()
	for _, name := range names {
		all = append(all, w.withBackend(embeddedBackend(name)))
	}
	return all, err
}

// HasEmbedded reports whether the data folder has an embedded store, or a workspace that was made for one.
func (w *Workspace) HasEmbedded() bool { return w.Root.Exists() || w.HasNamedEmbedded() }

// HasNamedEmbedded reports whether the data folder has a workspace other than the default.
func (w *Workspace) HasNamedEmbedded() bool { return len(w.embeddedFolders()) > 1 }

func (w *Workspace) embeddedFolders() (folders []datadir.Folder) {
	names, _ := w.Root.Workspaces() // whatever opens a workspace reports the error
	for _, name := range names {
		folders = append(folders, w.Root.OfWorkspace(name))
	}
	return folders
}

// EmbeddedWithAgents names the embedded workspaces whose agents are running.
func (w *Workspace) EmbeddedWithAgents() (names []string) {
	for _, folder := range w.embeddedFolders() {
		if store.AgentPID(folder) != 0 {
			names = append(names, folder.Workspace())
		}
	}
	return names
}

// OthersWithAgents is EmbeddedWithAgents without this workspace. It is empty for a workspace on a shared store.
func (w *Workspace) OthersWithAgents() []string {
	if w.Backend.Shared() {
		return nil
	}
	return slices.DeleteFunc(w.EmbeddedWithAgents(), func(name string) bool { return name == w.Folder.Workspace() })
}

// UnknownError says that a store has no workspace of some name.
type UnknownError struct {
	Name    string
	NamedBy NameSource
	// Known are the workspaces that the store has, and Store says where that is.
	Known []string
	Store string
}

func (e *UnknownError) Error() string {
	return e.Problem() + "\nTo make it, run `simload workspace new " + e.Name + "`."
}

// Problem is the error without its advice.
func (e *UnknownError) Problem() string {
	text := fmt.Sprintf("there is no workspace named %q in %s", e.Name, e.Store)
	if e.NamedBy != "" && e.NamedBy != NamedByFlag {
		text += "; the name is from " + string(e.NamedBy)
	}
	return text + "." + suggest.Hint(e.Name, e.Known)
}

func (w *Workspace) checkEmbeddedExists(name string) error {
	names, err := w.Root.Workspaces()
	if slices.Contains(names, name) {
		return nil
	} else if err != nil {
		return err
	}
	return &UnknownError{Name: name, NamedBy: w.Override.NamedBy, Known: names, Store: "the data folder " + string(w.Root)}
}

// CheckNameWithoutStore returns an UnknownError if the user has named a workspace that the data folder lacks, and
// nothing points at a shared store. It opens no store.
func (w *Workspace) CheckNameWithoutStore() error {
	unknown := w.checkEmbeddedExists(w.Name())
	if unknown == nil || w.Override.Shared() || w.Root.Has(lastApplyName) {
		return nil
	}
	if declared, err := w.Named(w.Name()).declaredBackend(); !w.Override.Embedded && (err != nil || declared.Shared()) {
		return nil //nolint:nilerr // a backend block with an error is still for a shared store
	}
	return unknown
}

// MistypedNameWarning is for a command that uses no store. It returns "" unless the user has named a workspace of which
// neither the data folder nor a variables file knows.
func (w *Workspace) MistypedNameWarning() string {
	unknown, ok := errors.AsType[*UnknownError](w.CheckNameWithoutStore())
	if !ok || fileio.IsRegular(hclspec.WorkspaceFile(w.Name())) || os.Getenv("SIMLOAD_BACKEND") != "" {
		return ""
	}
	return unknown.Problem() + " There is no " + hclspec.WorkspaceFile(w.Name()) + " either."
}

// Selection returns the name that `simload workspace select` has stored, or "".
func (w *Workspace) Selection() (string, error) {
	file := w.Root.Path(datadir.SelectionFile)
	if !fileio.IsRegular(file) {
		return "", nil
	}
	data, err := os.ReadFile(file)
	name := strings.TrimSpace(string(data))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", w.Root.ExplainAccess(err)
	case state.CheckWorkspaceName(name) != nil:
		return "", fmt.Errorf("%s, which names the selected workspace, is damaged; run `simload workspace select NAME`, "+
			"or give -workspace", file)
	}
	return name, nil
}

// UseSelection makes the selected workspace the command's, unless a flag or the environment has named one.
func (w *Workspace) UseSelection() error {
	if w.Override.Workspace != "" {
		return nil
	}
	name, err := w.Selection()
	if name != "" {
		w.Override.Workspace, w.Override.NamedBy = name, NamedBySelection
	}
	return err
}

// Select makes this the workspace of the commands that name none. It fails if the backend block names another.
func (w *Workspace) Select() error {
	if err := w.CheckSelectable(); err != nil {
		return err
	}
	file := w.Root.Path(datadir.SelectionFile)
	if w.Name() != state.DefaultWorkspace && w.Name() == w.Named("").DeclaredName() {
		return os.RemoveAll(file) // the block decides, also once it is changed
	}
	if err := w.Root.Create(); err != nil {
		return err
	}
	return fileio.Replace(file, []byte(w.Name()+"\n"), 0o600)
}

// CheckSelectable fails if the backend block names a workspace other than this one.
func (w *Workspace) CheckSelectable() error {
	declared, _ := w.declaredBackend() // a block with an error names none
	if pinsWorkspace(declared) && declared.Workspace != w.Name() && !w.Override.Embedded {
		return fmt.Errorf("the backend block names workspace %s, so %s cannot be selected; remove the block's workspace "+
			"argument, or give -workspace to each command", declared.Workspace, w.Name())
	}
	return nil
}

// DeclaredName returns the workspace that the backend block names, or else the default.
func (w *Workspace) DeclaredName() string {
	declared, _ := w.declaredBackend() // a block with an error names none
	return NameOf(declared)
}

func pinsWorkspace(declared state.Backend) bool { return NameOf(declared) != state.DefaultWorkspace }

// checkSelection fails if the backend block and the selection disagree. A flag or the environment overrides the block,
// but a selection may have been forgotten.
func (w *Workspace) checkSelection(declared state.Backend) error {
	o := w.Override
	if o.NamedBy != NamedBySelection || o.Embedded || !pinsWorkspace(declared) || declared.Workspace == o.Workspace {
		return nil
	}
	return fmt.Errorf("the backend block names workspace %s, but %s is selected; run `simload workspace select %[1]s`, "+
		"remove the block's workspace argument, or give -workspace", declared.Workspace, o.Workspace)
}

// NameForMessages returns the name that messages must give, or "" if this is the default workspace and a command that
// named none would use it too.
func (w *Workspace) NameForMessages() string {
	selected, _ := w.Selection()
	unnamed := cmp.Or(os.Getenv(string(NamedByEnvironment)), selected, state.DefaultWorkspace)
	if name := w.Name(); name != state.DefaultWorkspace || name != unnamed {
		return name
	}
	return ""
}
