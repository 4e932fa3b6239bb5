package datadir

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestFileSystemErrorsAreExplained(t *testing.T) {
	f := Folder(t.TempDir())
	for cause, want := range map[error]string{
		syscall.ENOSPC: "disk is full", syscall.EDQUOT: "disk is full",
		syscall.EROFS: "read-only file system", fs.ErrPermission: "chmod",
	} {
		err := f.ExplainAccess(&fs.PathError{Op: "open", Path: f.Path(LockFile), Err: cause})
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%v became %v", cause, err)
		}
	}
}
