package embedded

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/simload/simload/internal/cluster/store/blockfile"
	"github.com/simload/simload/internal/cluster/store/datadir"
)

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
	needsCompacting := in.lines.intact < in.lines.all || in.lines.all > len(in.storedMarks)+maxStaleMarks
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
		d.Pending.Subjects = datadir.AppendUnique(d.Pending.Subjects, c.lost...)
		if c.lossUnknown {
			d.Pending.Prefixes = datadir.AppendUnique(d.Pending.Prefixes, c.Prefix)
		}
	}
	return d, in.folder.WriteDamage(d)
}

// backUp copies the stream's files, except for the intact blocks of a history stream, which may be large.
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
		if b.unreadable == 0 {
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
