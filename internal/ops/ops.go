// Package ops holds simload's workflows, a file each. They return data; the
// commands print it.
package ops

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/store"
)

// patience is how long a command waits for the store.
const patience = 10 * time.Second

// Workspace is the configuration in the working folder, and its store.
type Workspace struct {
	folder store.Folder
	// log is for what providers print.
	log io.Writer
}

// Here returns the workspace of the working folder.
func Here() (*Workspace, error) {
	dir, err := filepath.Abs(cmp.Or(os.Getenv("SIMLOAD_DATA_DIR"), ".simload"))
	return &Workspace{folder: store.Folder(dir), log: os.Stderr}, err
}

// errNoStore means that nothing was ever applied, or halted, in a workspace.
var errNoStore = errors.New("nothing has been applied in this folder")

// visit reads the store and lets go of it, since a command that holds it keeps
// every other waiting.
func (w *Workspace) visit(ctx context.Context, read func(*store.Store, *store.State) error) error {
	if !w.folder.Exists() {
		return errNoStore
	}
	for retried := false; ; retried = true {
		s, err := agent.Open(ctx, w.folder, patience)
		if err != nil {
			return err
		}
		state, err := s.Read(ctx)
		if err == nil {
			err = read(s, state)
		}
		agentDied := s.Lost()
		if s.Close(); err == nil || !agentDied || retried {
			return err
		}
	}
}
