package embedded

import (
	"bytes"
	"errors"
	"os"
	"strings"

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
)

// scrubFile exists from just before a secret is sealed until its plaintext copies have been overwritten.
const scrubFile = "scrub"

// RequestScrub asks the next process that stops the server to overwrite the data of replaced and deleted messages,
// which the server leaves in its block files. It does nothing for a shared store, whose files are out of reach.
func (l *MarkLog) RequestScrub() error {
	if l == nil {
		return nil
	}
	return datadir.WriteAtomic(l.folder.Path(scrubFile), nil)
}

// ScrubRequested reports whether RequestScrub has been called since the last scrub.
func (s *Server) ScrubRequested() bool { return s.Folder.Has(scrubFile) }

// scrub overwrites outdated ledger values, and the object chunks that are not live. The server must have stopped.
func scrub(f datadir.Folder, liveChunks map[string]bool) error {
	objects, ledgers := newStreamFiles(f, Layout.Objects), newStreamFiles(f, Layout.Ledgers)
	err := errors.Join(
		objects.scrub(func(r blockfile.Record) bool {
			return strings.HasPrefix(string(r.Subject), Layout.ObjectChunkPrefix) && !liveChunks[string(r.Subject)]
		}),
		ledgers.scrub(func(r blockfile.Record) bool { return r.Sequence < ledgers.subjects[string(r.Subject)].last }),
	)
	if err != nil {
		return err
	}
	return os.Remove(f.Path(scrubFile))
}

// scrub fills the data of the outdated messages with zeros. Every record keeps its position and its size.
func (sf *streamFiles) scrub(isOutdated func(blockfile.Record) bool) error {
	if err := sf.scan(nil); err != nil {
		return err
	}
	for _, b := range sf.blocks {
		block, err := os.ReadFile(sf.path(b.name))
		if err != nil {
			return err
		}
		before, codec := bytes.Clone(block), sf.codec(b)
		codec.ReadBlock(block, func(r blockfile.Record) {
			if !r.Deleted && isOutdated(r) {
				clear(r.Data)
				codec.UpdateChecksum(r)
			}
		})
		if bytes.Equal(block, before) {
			continue
		}
		// The index holds the checksum of each block's last record.
		if err := sf.removeIndex(); err != nil {
			return err
		}
		if err := datadir.WriteAtomic(sf.path(b.name), block); err != nil {
			return err
		}
	}
	return nil
}
