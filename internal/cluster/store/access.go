package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	probeFile = "probe"
	// probeBytes is room for the few records that a command writes, such as a halt.
	probeBytes = 128 << 10
)

// checkWritable fails unless this user can change all of the store and the disk takes a write.
// The server must not start otherwise: it leaves out, without an error, a stream that it cannot open.
func (f Folder) checkWritable() error {
	if err := accessible(string(f), true); err != nil {
		return err
	}
	err := filepath.WalkDir(f.path(storeFolder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return accessible(path, entry.IsDir())
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() { _ = os.Remove(f.path(probeFile)) }()
	return os.WriteFile(f.path(probeFile), make([]byte, probeBytes), 0o600)
}

// ExplainAccess adds the cause and the remedy to an error of the file system. Other errors stay as they are.
func (f Folder) ExplainAccess(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the disk is full (%w); free some space and run the command again", err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("the data folder is on a read-only file system (%w); "+
			"mount it for writing, or copy it and name the copy in SIMLOAD_DATA_DIR", err)
	case !errors.Is(err, fs.ErrPermission):
		return err
	}
	path := string(f)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		path = failure.Path
	}
	// A path that cannot be looked at is inside the folder that is in the way.
	for _, unseen := os.Lstat(path); unseen != nil && path != filepath.Dir(path); _, unseen = os.Lstat(path) {
		path = filepath.Dir(path)
	}
	if owner := otherOwner(path); owner != "" {
		return fmt.Errorf("%s belongs to another user, %s (%w); "+
			"run simload as that user, or take the data folder over with `chown -R`", path, owner, fs.ErrPermission)
	}
	return fmt.Errorf("%s is read-only or unreadable (%w); "+
		"every command writes to the data folder, so allow that with `chmod -R u+rwX`", path, fs.ErrPermission)
}
