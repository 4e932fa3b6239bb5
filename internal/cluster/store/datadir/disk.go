package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/simload/simload/internal/state"
)

const (
	writeTestFile = "probe"
	// writeTestBytes is enough for the few records that a command writes, such as a halt.
	writeTestBytes = 128 << 10
)

// CheckWritable fails unless this user can modify every file of the store and the disk accepts a write.
// The server must not start otherwise, because it silently skips a stream that it cannot open.
func (f Folder) CheckWritable() error {
	if err := checkAccess(string(f), true); err != nil {
		return err
	}
	err := filepath.WalkDir(f.Path(StoreDir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return checkAccess(path, entry.IsDir())
	})
	if IgnoreNotExist(err) != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Path(writeTestFile)) }()
	return os.WriteFile(f.Path(writeTestFile), make([]byte, writeTestBytes), 0o600)
}

// CheckFreeSpace fails if the disk has less free space than SIMLOAD_MIN_FREE_DISK, by default 512 MiB.
// A store on a full disk could not record a halt.
func (f Folder) CheckFreeSpace() error {
	setting := cmp.Or(os.Getenv("SIMLOAD_MIN_FREE_DISK"), "512MiB")
	required, err := humanize.ParseBytes(setting)
	if err != nil {
		return fmt.Errorf("SIMLOAD_MIN_FREE_DISK is %q, and must be a size such as 2GiB", setting)
	}
	free, err := freeBytes(string(f))
	if err != nil {
		return fmt.Errorf("measuring the free disk of %s: %w", f, err)
	}
	if free < required {
		return fmt.Errorf("%w: %s has %s free, and load needs %s",
			state.ErrDiskLow, f, humanize.IBytes(free), humanize.IBytes(required))
	}
	return nil
}

// ExplainAccess adds the cause and the remedy to a file system error. It returns other errors unchanged.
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
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		path = pathErr.Path
	}
	// If the path cannot be inspected, its closest visible ancestor is the one that denies access.
	for _, statErr := os.Lstat(path); statErr != nil && path != filepath.Dir(path); _, statErr = os.Lstat(path) {
		path = filepath.Dir(path)
	}
	if owner := otherOwner(path); owner != "" {
		return fmt.Errorf("%s belongs to another user, %s (%w); "+
			"run simload as that user, or take the data folder over with `chown -R`", path, owner, fs.ErrPermission)
	}
	return fmt.Errorf("%s is read-only or unreadable (%w); "+
		"every command writes to the data folder, so allow that with `chmod -R u+rwX`", path, fs.ErrPermission)
}

// ReadIfPresent is os.ReadFile, but returns nil and no error for a missing file.
func ReadIfPresent(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return data, IgnoreNotExist(err)
}

// IgnoreNotExist returns err, unless it is about a missing file.
func IgnoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// WriteAtomic replaces a file atomically, and syncs it so that it survives a power cut.
func WriteAtomic(path string, data []byte) error {
	temporary := path + ".tmp"
	file, err := os.OpenFile(temporary, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temporary) }() // it is gone unless something failed
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every system can sync a folder
		dir.Close()
	}
	return nil
}
