package plan

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/workspace"
)

// realPath returns a folder's absolute path, without links.
func realPath(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// ownerRecord returns the working folder as model.Workspace.Owner holds it.
func OwnerRecord(ctx context.Context, w *workspace.Workspace, l *config.Loaded) (string, error) {
	if w.Backend.Shared() {
		owner, err := sharedOwnerOf(ctx, l.Sources)
		return owner.String(), err
	}
	here, err := realPath(".")
	if err != nil {
		return "", err
	}
	data, err := realPath(string(w.Folder))
	if err != nil {
		return "", err
	}
	if down, err := filepath.Rel(here, data); err == nil && filepath.IsLocal(down) {
		return filepath.Rel(data, here)
	}
	return here, nil
}

// otherOwner returns the folder that a record names, unless it is the working one.
func findOtherOwner(ctx context.Context, w *workspace.Workspace, l *config.Loaded, record string) (string, error) {
	if record == "" {
		return "", nil
	}
	if w.Backend.Shared() {
		owner, err := sharedOwnerOf(ctx, l.Sources)
		return owner.other(record), err
	}
	if !filepath.IsAbs(record) {
		data, err := realPath(string(w.Folder))
		if err != nil {
			return "", err
		}
		record = filepath.Join(data, record)
	}
	here, err := os.Stat(".")
	if err != nil {
		return "", err
	}
	if there, err := os.Stat(record); err == nil && os.SameFile(here, there) {
		return "", nil
	}
	return record, nil
}

// CheckOwner refuses a plan for a workspace that another folder owns, unless it
// is to be taken over. A change of owner since the plan was made leaves it stale.
func (p *Plan) CheckOwner(takeOver bool) error {
	if p.OtherOwner == "" || takeOver {
		return nil
	}
	return fmt.Errorf("this workspace belongs to the configuration in %q; apply from there, or use `simload apply -take-over` to put this one in its place", p.OtherOwner)
}
