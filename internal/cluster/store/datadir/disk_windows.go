package datadir

import (
	"os"

	"golang.org/x/sys/windows"
)

// checkAccess fails unless this user may read and write a file. A folder always passes: only a write would tell.
func checkAccess(path string, isDir bool) error {
	if isDir {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// otherOwner returns "", since access on Windows does not depend on a file's owner.
func otherOwner(string) string { return "" }

func freeBytes(dir string) (free uint64, err error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &free, nil, nil)
	}
	return free, err
}
