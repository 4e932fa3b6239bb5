package store

import "os"

// accessible fails unless this user may read and write a file. A folder shows that only when it is written to.
func accessible(path string, folder bool) error {
	if folder {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// otherOwner is empty, since access on Windows does not follow from a file's owner.
func otherOwner(string) string { return "" }
