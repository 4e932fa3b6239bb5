package embedded

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
)

// Inspection is the result of checking a store's files against their checksums, the marks (each subject's last
// acknowledged sequence number), and the sizes that the block files, which hold the messages, had at the last shutdown.
type Inspection struct {
	folder  datadir.Folder
	streams []*streamCheck
	// storedMarks and lines describe the marks file. marks is a copy, corrected to what the block files hold.
	storedMarks, marks marks
	lines              lineCounts
}

type streamCheck struct {
	*streamFiles
	// problems says what is wrong, by file. The stream's own folder is ".".
	problems     map[string]string
	lostSubjects []string // their last write cannot be read
	// hasMarks is set if the stream has marks and none is damaged, so that they show what its files should hold.
	hasMarks bool
	// lossUnknown is set if records may be lost, and there are no marks to show which.
	lossUnknown bool
}

// Inspect reads a store's files and modifies nothing. It must run before the server
// starts, because the server silently truncates a block at its first damaged byte.
func Inspect(f datadir.Folder) (*Inspection, error) {
	stored, lines, err := readMarks(f)
	if err != nil {
		return nil, err
	}
	in := &Inspection{folder: f, storedMarks: stored, marks: maps.Clone(stored), lines: lines}
	atShutdown := readShutdownRecord(f)
	// The format file is written once all the streams have been created.
	initialized := f.Has(datadir.FormatFile) || len(stored) > 0
	for _, definition := range Layout.All() {
		c := &streamCheck{streamFiles: newStreamFiles(f, definition), problems: map[string]string{}}
		if err := c.scan(atShutdown[definition.Config.Name]); err != nil {
			return nil, fmt.Errorf("%w; if the file cannot be read, move it away, and the rest is recovered", err)
		}
		initialized = initialized || c.size() > 0 || c.lastIndexed > 0
		in.streams = append(in.streams, c)
	}
	if !initialized {
		return in, nil // a crash may have interrupted the creation of the streams
	}
	marksDamaged := lines.intact < lines.total
	for _, c := range in.streams {
		c.checkMarks(in.marks)
		c.hasMarks = c.hasMarks && !marksDamaged
		c.checkBlocks(atShutdown[c.Config.Name])
		c.checkMetadata(marksDamaged)
		// Ledgers and the workspace record are never deleted, so mark them even if their writer did not.
		for subject, records := range c.subjects {
			if c.Prefix == Layout.Ledgers.Prefix || subject == Layout.WorkspaceSubject {
				in.marks[subject] = records.last
			}
		}
	}
	return in, nil
}

// Problems describes each damaged file, in sorted order.
func (in *Inspection) Problems() (problems []string) {
	if in.folder.FormatIsDamaged() {
		problems = append(problems, datadir.FormatFile+" holds no number")
	}
	for _, c := range in.streams {
		for name, problem := range c.problems {
			problems = append(problems, filepath.Join(streamsDir, c.Config.Name, name)+" "+problem)
		}
	}
	slices.Sort(problems)
	return problems
}

// checkMarks finds the subjects that lost their last write or have a hole (missing messages in the middle), and updates
// m so that each loss is reported only once.
func (c *streamCheck) checkMarks(m marks) {
	holes := holesKey(c.Prefix)
	holesAllowedThrough := m[holes]
	for subject, sequence := range m {
		if !strings.HasPrefix(subject, c.Prefix) {
			continue
		}
		c.hasMarks = true
		if c.scanSkipped {
			continue
		}
		records := c.subjects[subject]
		if c.hasWrite(subject, sequence) {
			if records.beforeHole > holesAllowedThrough {
				c.lostSubjects = append(c.lostSubjects, subject)
				m.raise(holes, records.beforeHole)
			}
			continue
		}
		delete(m, subject)
		if !c.isExpired(sequence) {
			c.lostSubjects = append(c.lostSubjects, subject)
		}
		// The subject's next write marks it again, and its remaining records may have holes of their own.
		if records != nil && records.beforeHole > 0 {
			m.raise(holes, records.beforeHole)
		}
	}
}

// checkBlocks finds the block files that are missing, shorter than at shutdown, or partly unreadable.
func (c *streamCheck) checkBlocks(atShutdown blockStats) {
	hasGrown := func(b *blockFile) bool {
		before, known := atShutdown[b.name]
		return !known || b.stat.Size > before.Size
	}
	if slices.ContainsFunc(c.blocks, hasGrown) {
		atShutdown = nil // it is outdated, as after an earlier release, which writes none, has used the store
	}
	current := c.stats()
	for name, before := range atShutdown {
		if now, exists := current[name]; !exists {
			c.problems[name] = "is missing"
		} else if now.Size < before.Size {
			c.problems[name] = fmt.Sprintf("has %d of its %d bytes", now.Size, before.Size)
		}
	}
	mayHaveCrashed := atShutdown == nil && c.lastIndexed <= c.last
	for i, b := range c.blocks {
		// A crash can leave half a record at the very end. The marks show whether it was acknowledged.
		tornWrite := mayHaveCrashed && i == len(c.blocks)-1 && (b.truncated || b.damageAtEnd && c.hasMarks)
		if b.unreadableBytes > 0 && !tornWrite && c.problems[b.name] == "" {
			c.problems[b.name] = fmt.Sprintf("has %d bytes that cannot be read", b.unreadableBytes)
		}
	}
}

// checkMetadata checks the stream's folder, index and meta file, and decides whether unknown records may be lost.
func (c *streamCheck) checkMetadata(marksDamaged bool) {
	// The index is written after the blocks, so it can substitute for missing marks.
	behindIndex := !c.hasMarks && !c.isHistory() && !c.scanSkipped && c.lastIndexed > c.last
	if c.missing {
		c.problems = map[string]string{".": "is missing"}
	} else if len(c.problems) == 0 && (len(c.lostSubjects) > 0 || behindIndex) {
		c.problems[blocksDir] = "lacks records that were written"
	}
	// Blocks that look intact, or only torn by a crash, are not trusted if several other files are damaged.
	torn := slices.ContainsFunc(c.blocks, func(b *blockFile) bool { return b.unreadableBytes > 0 })
	suspect := c.badMeta && c.badIndex || (c.badMeta || c.badIndex) && (torn || marksDamaged)
	c.lossUnknown = !c.hasMarks && (len(c.problems) > 0 || suspect)
	if c.badMeta {
		c.problems[metaFile] = "is missing or does not match " + metaSumFile
	}
	if c.badIndex {
		c.problems[indexFile] = "does not match its checksum"
	}
}

// Salvage backs up the damaged files, and rewrites them so that the server reads every intact record.
// It returns the damage from which the records have yet to be recovered, or nil.
func (in *Inspection) Salvage() (*datadir.Damage, error) {
	f := in.folder
	damage, err := in.recordDamage()
	if err != nil {
		return nil, fmt.Errorf("the store is damaged, and stays as it is until a copy can be kept: %w", err)
	}
	for _, c := range in.streams {
		if err := c.salvage(); err != nil {
			return nil, err
		}
	}
	if err := datadir.IgnoreNotExist(os.Remove(f.Path(datadir.ShutdownFile))); err != nil {
		return nil, err
	}
	needsCompacting := in.lines.intact < in.lines.total || in.lines.total > len(in.storedMarks)+maxStaleMarks
	if !f.Has(datadir.MarksFile) || needsCompacting || !maps.Equal(in.marks, in.storedMarks) {
		err = writeMarks(f, in.marks)
	}
	return damage, err
}

// recordDamage backs up the files and writes the damage report, before anything is modified.
func (in *Inspection) recordDamage() (*datadir.Damage, error) {
	d, err := in.folder.Damage()
	problems := in.Problems()
	switch {
	case err != nil, len(problems) == 0 && (d == nil || d.Pending == nil):
		return nil, err
	case len(problems) == 0:
		return d, nil // an earlier recovery was interrupted
	}
	d = in.folder.BeginRecovery(d)
	d.AddProblem(problems...)
	for _, c := range in.streams {
		if err := c.backUp(d.Pending); err != nil {
			return nil, err
		}
		d.Pending.Subjects = datadir.AppendUnique(d.Pending.Subjects, c.lostSubjects...)
		if c.lossUnknown {
			d.Pending.Prefixes = datadir.AppendUnique(d.Pending.Prefixes, c.Prefix)
		}
	}
	return d, in.folder.WriteDamage(d)
}

// backUp copies the stream's files, except for the intact blocks of a history (metrics) stream, which may be large.
func (c *streamCheck) backUp(to *datadir.LostWrites) error {
	names := []string{metaFile, metaSumFile, indexFile}
	for i, b := range c.blocks {
		suspect := c.problems[b.name] != "" || len(c.problems) > 0 && i == len(c.blocks)-1
		if suspect || !c.isHistory() {
			names = append(names, b.name)
		}
	}
	for _, name := range names {
		backup := filepath.Join(c.Config.Name, name)
		if _, err := os.Stat(filepath.Join(to.BackupDir, backup)); err == nil {
			continue // an interrupted recovery made this copy, and may have modified the file since
		}
		data, err := datadir.ReadIfPresent(c.path(name))
		if data != nil && err == nil {
			err = to.BackUp(backup, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *streamCheck) salvage() error {
	if c.missing {
		return nil
	}
	if len(c.problems) > 0 {
		if err := c.removeIndex(); err != nil {
			return err
		}
	}
	for _, b := range c.blocks {
		if b.unreadableBytes == 0 {
			continue
		}
		data, err := os.ReadFile(c.path(b.name))
		if err != nil {
			return err
		}
		var intact []byte
		c.codec(b).ReadBlock(data, func(r blockfile.Record) { intact = append(intact, r.Raw...) })
		if err := datadir.WriteAtomic(c.path(b.name), intact); err != nil {
			return err
		}
	}
	if c.badMeta {
		return c.writeMeta()
	}
	return nil
}

// writeMeta recreates the stream's meta file and its checksum from the layout.
func (c *streamCheck) writeMeta() error {
	// The client's StreamConfig and the server's have the same JSON.
	config, err := json.Marshal(c.Config)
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
	if err := datadir.WriteAtomic(c.path(metaFile), meta); err != nil {
		return err
	}
	return datadir.WriteAtomic(c.path(metaSumFile), blockfile.ForStream(c.Config.Name).MetaChecksum(meta))
}
