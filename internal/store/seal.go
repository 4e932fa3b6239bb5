package store

import (
	"encoding/json"
	"os"
)

// sealFile exists from a clean close of the embedded store until it is next opened.
const sealFile = "seal"

// seal says how the block files were left, by stream and by file.
type seal map[string]map[string]blockStamp

type blockStamp struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// readSeal returns nil after a crash, and for a seal that is damaged.
func (f Folder) readSeal() seal {
	var s seal
	data, err := os.ReadFile(f.path(sealFile))
	if err != nil || json.Unmarshal(data, &s) != nil {
		return nil
	}
	return s
}

// writeSeal is for the holder of the lock, once its server has stopped. Without
// a seal the next holder takes it that there was a crash, so a failure is harmless.
func (f Folder) writeSeal() {
	s := seal{}
	for st, config := range embeddedNames().streams() {
		files := f.streamFiles(st, config)
		if files.list() != nil {
			return
		}
		s[config.Name] = files.stamps()
	}
	if data, err := json.Marshal(s); err == nil {
		_ = os.WriteFile(f.path(sealFile), data, 0o600)
	}
}

// Unseal makes the next process that holds the store read all of its files, whatever their size.
func (f Folder) Unseal() { _ = os.Remove(f.path(sealFile)) } // there may be none

// writtenSince reports whether a stream has grown since it was sealed, as under a release that knows no seal.
func (sf *streamFiles) writtenSince(sealed map[string]blockStamp) bool {
	for _, b := range sf.blocks {
		if before, known := sealed[b.name]; !known || b.stamp.Size > before.Size {
			return true
		}
	}
	return false
}
