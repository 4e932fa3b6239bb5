package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// inspection compares one stream's files with what is known of them.
type inspection struct {
	*streamFiles
	// faults says what is wrong, by file. The stream's own folder is ".".
	faults map[string]string
	// lost are the subjects whose last write cannot be read.
	lost []string
	// marked is set if the stream has marks and none is damaged, so that they tell what its files should hold.
	marked bool
	// anyLost is set if records may be lost, and the marks cannot tell which.
	anyLost bool
}

// checkFiles reads the embedded store's files before the server does, which would cut a block off at
// its first fault without a word. It copies what is damaged, and leaves the server all that is intact.
// It returns the damage whose effect on the records is still to be dealt with, or nil.
func (f Folder) checkFiles() (*Damage, error) {
	written, lines, err := f.readMarks()
	if err != nil {
		return nil, err
	}
	remaining := maps.Clone(written)
	streams, err := f.inspect(remaining, lines)
	if err != nil {
		return nil, fmt.Errorf("%w; if the file cannot be read, move it away, and the rest is recovered", err)
	}
	damage, err := f.recordDamage(streams)
	if err != nil {
		return nil, fmt.Errorf("the store is damaged, and stays as it is until a copy can be kept: %w", err)
	}
	for _, in := range streams {
		if err := in.salvage(); err != nil {
			return nil, err
		}
	}
	if err := os.Remove(f.path(closedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	_, unmarked := os.Stat(f.path(marksFile))
	untidy := lines.intact < lines.all || lines.all > len(written)+spareMarks
	if unmarked != nil || untidy || !maps.Equal(remaining, written) {
		err = f.writeMarks(remaining)
	}
	return damage, err
}

// inspect reads every stream, and brings the marks in line with what there is.
func (f Folder) inspect(written marks, lines markLines) (streams []*inspection, err error) {
	names, closed := embeddedNames(), f.readClosing()
	// The folder's version is written once all the streams have been made.
	_, unstamped := os.Stat(f.path(formatFile))
	used := unstamped == nil || len(written) > 0
	for st, config := range names.streams() {
		in := &inspection{streamFiles: f.streamFiles(st, config), faults: map[string]string{}}
		if err := in.read(closed[config.Name]); err != nil {
			return nil, err
		}
		used = used || in.size() > 0 || in.indexed > 0
		streams = append(streams, in)
	}
	if !used {
		return streams, nil // a crash may have come while the streams were being made
	}
	for _, in := range streams {
		marksDamaged := lines.intact < lines.all
		in.checkMarks(written)
		in.marked = in.marked && !marksDamaged
		in.checkBlocks(closed[in.config.Name])
		in.checkLayout(marksDamaged)
	}
	// These are never removed, so what the files hold of them must stay, whoever wrote it.
	for _, in := range streams {
		for subject, records := range in.subjects {
			if in.prefix == names.ledgers.prefix || subject == names.control.prefix+workspaceKey {
				written[subject] = records.last
			}
		}
	}
	return streams, nil
}

func (in *inspection) checkBlocks(closed map[string]blockStamp) {
	if in.writtenSince(closed) {
		closed = nil
	}
	present := in.stamps()
	for name, before := range closed {
		if now, exists := present[name]; !exists {
			in.faults[name] = "is missing"
		} else if now.Size < before.Size {
			in.faults[name] = fmt.Sprintf("has %d of its %d bytes", now.Size, before.Size)
		}
	}
	for i, b := range in.blocks {
		// A crash can leave half a record at the very end. The marks tell whether it was acknowledged.
		torn := (b.cutShort || b.atEnd && in.marked) && i == len(in.blocks)-1 && closed == nil && in.indexed <= in.last
		if b.unreadable > 0 && !torn && in.faults[b.name] == "" {
			in.faults[b.name] = fmt.Sprintf("has %d bytes that cannot be read", b.unreadable)
		}
	}
}

// checkMarks finds what is lost, and takes it out of the marks.
func (in *inspection) checkMarks(written marks) {
	explained := written[holesKey(in.prefix)]
	for subject, sequence := range written {
		if !strings.HasPrefix(subject, in.prefix) {
			continue
		}
		in.marked = true
		if in.unread {
			continue
		}
		if in.holds(subject, sequence) {
			if hole := in.subjects[subject].beforeHole; hole > explained {
				in.lost = append(in.lost, subject)
				written[holesKey(in.prefix)] = max(written[holesKey(in.prefix)], hole)
			}
			continue
		}
		delete(written, subject)
		if !in.expired(sequence) {
			in.lost = append(in.lost, subject)
		}
		// What is left of the subject is marked again by its next write, and may have holes of its own.
		if records := in.subjects[subject]; records != nil && records.beforeHole > 0 {
			written[holesKey(in.prefix)] = max(written[holesKey(in.prefix)], records.beforeHole)
		}
	}
}

func (in *inspection) checkLayout(marksDamaged bool) {
	// The index is written after the blocks. It stands in for marks that are missing.
	behindIndex := !in.marked && !in.isHistory() && !in.unread && in.indexed > in.last
	switch {
	case in.missing:
		in.faults = map[string]string{".": "is missing"}
	case len(in.faults) > 0:
	case len(in.lost) > 0, behindIndex:
		in.faults[blocksFolder] = "lacks records that were written"
	}
	// Blocks that seem whole, or cut short by a crash, are not believed if all around them is damaged.
	torn := slices.ContainsFunc(in.blocks, func(b *blockFile) bool { return b.unreadable > 0 })
	doubtful := in.badMeta && in.badIndex || (in.badMeta || in.badIndex) && (torn || marksDamaged)
	in.anyLost = !in.marked && (len(in.faults) > 0 || doubtful)
	if in.badMeta {
		in.faults[metaFile] = "is missing or does not match " + metaSumFile
	}
	if in.badIndex {
		in.faults[indexFile] = "does not match its checksum"
	}
}

// recordDamage copies the files and notes what is wrong with them, before anything is changed.
func (f Folder) recordDamage(streams []*inspection) (*Damage, error) {
	d, err := f.Damage()
	if err != nil {
		return nil, err
	}
	var faults []string
	if f.formatIsDamaged() {
		faults = append(faults, formatFile+" holds no number")
	}
	for _, in := range streams {
		for name, fault := range in.faults {
			faults = append(faults, filepath.Join(storeFolder, streamsFolder, in.config.Name, name)+" "+fault)
		}
	}
	if len(faults) == 0 && (d == nil || d.Pending == nil) {
		return nil, nil
	} else if len(faults) == 0 {
		return d, nil
	}
	d = d.begin(f)
	slices.Sort(faults)
	d.Problems = appendNew(d.Problems, faults...)
	for _, in := range streams {
		if err := in.copyTo(filepath.Join(d.Pending.Copy, in.config.Name)); err != nil {
			return nil, err
		}
		d.Pending.Subjects = appendNew(d.Pending.Subjects, in.lost...)
		if in.anyLost {
			d.Pending.Prefixes = appendNew(d.Pending.Prefixes, in.prefix)
		}
	}
	return d, f.writeDamage(d)
}

// copyTo copies the stream's files, but for the intact blocks of the history, which may be large.
func (in *inspection) copyTo(dir string) error {
	names := []string{metaFile, metaSumFile, indexFile}
	for i, b := range in.blocks {
		suspect := in.faults[b.name] != "" || len(in.faults) > 0 && i == len(in.blocks)-1
		if suspect || !in.isHistory() {
			names = append(names, b.name)
		}
	}
	for _, name := range names {
		if err := copyOnce(in.path(name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// copyOnce leaves alone a copy that an interrupted recovery made. A missing file needs no copy.
func copyOnce(from, to string) error {
	if _, err := os.Stat(to); err == nil {
		return nil
	}
	data, err := readIfPresent(from)
	if data == nil || err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return writeSynced(to, data)
}

// salvage leaves the stream's files so that the server reads every intact record.
func (in *inspection) salvage() error {
	if in.missing {
		return nil
	}
	// The server makes the index again from the blocks.
	if len(in.faults) > 0 {
		if err := os.Remove(in.path(indexFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, b := range in.blocks {
		if b.unreadable == 0 {
			continue
		}
		data, err := os.ReadFile(in.path(b.name))
		if err != nil {
			return err
		}
		var intact []byte
		sums := blockChecksummer(in.config.Name, b.number)
		sums.readBlock(data, func(r blockRecord) { intact = append(intact, r.raw...) })
		if err := writeSynced(in.path(b.name), intact); err != nil {
			return err
		}
	}
	if in.badMeta {
		return in.writeMeta()
	}
	return nil
}

func (in *inspection) writeMeta() error {
	// The client's type and the server's have the same JSON.
	config, err := json.Marshal(in.config)
	if err != nil {
		return err
	}
	info := server.FileStreamInfo{Created: time.Now().UTC()}
	if err := json.Unmarshal(config, &info.StreamConfig); err != nil {
		return err
	}
	meta, err := json.Marshal(info)
	if err != nil {
		return err
	}
	if err := writeSynced(in.path(metaFile), meta); err != nil {
		return err
	}
	return writeSynced(in.path(metaSumFile), in.sums.metaSum(meta))
}
