package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"
)

// The server leaves a message that was replaced or removed in its block file. Once secrets have been sealed,
// the process that next closes the embedded store overwrites what such messages hold.

// scrubFile exists from just before something is sealed until its old copies are gone.
const scrubFile = "scrub"

// scrubListing bounds the listing of the objects, since a halt may be waiting for the store.
const scrubListing = time.Second

func (s *Store) askForScrub() error {
	if s.marks == nil {
		return nil // a shared store's files are out of reach
	}
	return writeSynced(s.marks.folder.path(scrubFile), nil)
}

// chunksToKeep returns the subjects of the objects' contents, or nil if no scrub is due.
func (s *Store) chunksToKeep() map[string]bool {
	if _, err := os.Stat(s.marks.folder.path(scrubFile)); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrubListing)
	defer cancel()
	objects, err := s.listObjects(ctx)
	if err != nil {
		return nil // the next process tries again
	}
	keep := map[string]bool{}
	for _, o := range objects {
		keep[s.chunkSubject(o)] = true
	}
	return keep
}

// scrub is for the holder of the lock, once its server has stopped.
func (f Folder) scrub(chunksToKeep map[string]bool) error {
	names := embeddedNames()
	configs := names.streams()
	objects := f.streamFiles(&names.objects, configs[&names.objects])
	ledgers := f.streamFiles(&names.ledgers, configs[&names.ledgers])
	err := errors.Join(
		objects.scrub(func(r blockRecord) bool {
			subject := string(r.subject)
			return strings.HasPrefix(subject, objects.prefix+"C.") && !chunksToKeep[subject]
		}),
		ledgers.scrub(func(r blockRecord) bool { return r.sequence < ledgers.subjects[string(r.subject)].last }),
	)
	if err != nil {
		return err
	}
	return os.Remove(f.path(scrubFile))
}

// scrub fills the data of the outdated messages with zeros. Every record keeps its place and its size.
func (sf *streamFiles) scrub(isOutdated func(blockRecord) bool) error {
	if err := sf.read(nil); err != nil {
		return err
	}
	for _, b := range sf.blocks {
		block, err := os.ReadFile(sf.path(b.name))
		if err != nil {
			return err
		}
		before, sums := bytes.Clone(block), blockChecksummer(sf.config.Name, b.number)
		sums.readBlock(block, func(r blockRecord) {
			if !r.deleted && isOutdated(r) {
				sums.blank(r)
			}
		})
		if bytes.Equal(block, before) {
			continue
		}
		// The index has the checksum of a block's last record. The server makes it again.
		if err := os.Remove(sf.path(indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := writeSynced(sf.path(b.name), block); err != nil {
			return err
		}
	}
	return nil
}
