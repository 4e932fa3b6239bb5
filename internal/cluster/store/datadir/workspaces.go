package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/simload/simload/internal/state"
)

const (
	// workspacesDir has a folder for each workspace but the default, whose store is in the data folder itself. It is not
	// named "workspaces", since SIMLOAD_DATA_DIR may name the folder that has the workspaces' variables files.
	workspacesDir = "workspaces.d"
	// SelectionFile holds the name that `simload workspace select` was last given.
	SelectionFile = "selected_workspace"
	// BackendsDir has a record of the last apply to each workspace on a shared store.
	BackendsDir = "backends.d"
)

// OfWorkspace returns the folder of a workspace's embedded store, which may not exist. f is the data folder.
func (f Folder) OfWorkspace(name string) Folder {
	if name == state.DefaultWorkspace {
		return f
	}
	return Folder(filepath.Join(string(f), workspacesDir, name))
}

// Workspace returns the name of the workspace whose embedded store is in the folder.
func (f Folder) Workspace() string {
	parent, name := filepath.Split(string(f))
	if filepath.Base(parent) != workspacesDir {
		return state.DefaultWorkspace
	}
	return name
}

// Workspaces lists the workspaces of a data folder: the default, even after an error, and then the others by name.
// To find out whether a workspace exists, search this list, since the file system may ignore case.
func (f Folder) Workspaces() ([]string, error) {
	names := []string{state.DefaultWorkspace}
	entries, err := os.ReadDir(f.Path(workspacesDir))
	for _, entry := range entries {
		name := entry.Name()
		if !entry.Type().IsRegular() && name != state.DefaultWorkspace && state.CheckWorkspaceName(name) == nil {
			names = append(names, name)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return names, fmt.Errorf("listing the workspaces: %w", f.ExplainAccess(err))
	}
	return names, nil
}
