package store

import (
	"encoding/json"
	"os"
)

// closedFile exists from a clean close of the embedded store until it is next opened.
const closedFile = "closed"

// closing says how the block files were left, by stream and by file.
type closing map[string]map[string]blockStamp

type blockStamp struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// readClosing returns nil after a crash, and for a file that is damaged.
func (f Folder) readClosing() closing {
	var s closing
	data, err := os.ReadFile(f.path(closedFile))
	if err != nil || json.Unmarshal(data, &s) != nil {
		return nil
	}
	return s
}

// writeClosing is for the holder of the lock, once its server has stopped. Without
// the file the next holder takes it that there was a crash, so a failure is harmless.
func (f Folder) writeClosing() {
	s := closing{}
	for st, config := range embeddedNames().streams() {
		files := f.streamFiles(st, config)
		if files.list() != nil {
			return
		}
		s[config.Name] = files.stamps()
	}
	if data, err := json.Marshal(s); err == nil {
		_ = os.WriteFile(f.path(closedFile), data, 0o600)
	}
}

// ForceFullCheck makes the next process that holds the store read all of its files, whatever their size.
func (f Folder) ForceFullCheck() { _ = os.Remove(f.path(closedFile)) } // there may be none

// writtenSince reports whether a stream has grown since it was closed, as under a release that writes no such file.
func (sf *streamFiles) writtenSince(closed map[string]blockStamp) bool {
	for _, b := range sf.blocks {
		if before, known := closed[b.name]; !known || b.stamp.Size > before.Size {
			return true
		}
	}
	return false
}
