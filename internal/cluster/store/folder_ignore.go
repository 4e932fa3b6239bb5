package store

import (
	"os"
	"path/filepath"
)

const ignoreFile = ".gitignore"

// The content of ignoreFile. SIMLOAD_DATA_DIR may name a folder that has the user's own files too.
const (
	ignoreAll = "# This is simload's data folder.\n*\n"
	ignoreOwn = "# These are simload's data.\n/" + storeFolder + "/\n/" + copiesFolder + "/\n/" + providersFolder + "/\n" +
		"/token\n/backend.json\n/agent*.log*\n/" + agentFile + "\n"
)

// ignoreInGit keeps the folder out of commits. It leaves an existing file as it is.
func (f Folder) ignoreInGit() {
	file, err := os.OpenFile(f.path(ignoreFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return // it exists, or the next write reports the cause
	}
	content := ignoreAll
	if f.hasUserFiles() {
		content = ignoreOwn
	}
	_, err = file.WriteString(content)
	if file.Close(); err != nil {
		_ = os.Remove(f.path(ignoreFile)) // so that it is written once the disk has room
	}
}

func (f Folder) hasUserFiles() bool {
	entries, _ := os.ReadDir(string(f)) // a file has just been made in it
	for _, entry := range entries {
		if name := entry.Name(); name == ".git" || filepath.Ext(name) == ".hcl" {
			return true
		}
	}
	return false
}
