package datadir

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/cluster/keyring"
)

const (
	// damageFile holds the Damage report until the user has seen it.
	damageFile = "damage.json"
	// backupsDir has a subfolder, with copies of the damaged files, for each recovery.
	backupsDir = "damaged"
	// sealedSuffix ends the name of a backup that is encrypted. The age command decrypts it.
	sealedSuffix = ".age"
)

// Damage reports what was wrong with a store, and what its recovery did.
type Damage struct {
	// Problems describe the damaged files and records.
	Problems []string `json:"faults"` // the keys keep the spelling of stored format 1
	// Losses say in a sentence each what was lost, and what was done about it.
	Losses []string `json:"losses,omitempty"`
	// BackupDirs hold copies of the damaged files as they were found.
	BackupDirs []string `json:"copies,omitempty"`
	// Blocking is set if the workspace or a pool's ledger lost data. Applies and leases then wait for `simload repair`.
	Blocking bool `json:"blocking,omitempty"`
	// Pending is set until recovery has made the records safe to use.
	Pending *LostWrites `json:"pending,omitempty"`
}

// LostWrites lists the records that may be missing or outdated.
type LostWrites struct {
	Subjects []string `json:"subjects,omitempty"`
	// Prefixes are the subject prefixes of the streams in which any subject may be affected.
	Prefixes  []string `json:"prefixes,omitempty"`
	BackupDir string   `json:"copy"`
}

// Affects reports whether a subject that begins with prefix may have lost a write.
func (l *LostWrites) Affects(prefix string) bool {
	return slices.ContainsFunc(l.Subjects, func(subject string) bool { return strings.HasPrefix(subject, prefix) }) ||
		slices.ContainsFunc(l.Prefixes, func(stream string) bool { return strings.HasPrefix(prefix, stream) })
}

// BackUp saves damaged data under a path relative to BackupDir.
func (l *LostWrites) BackUp(name string, data []byte) error {
	path := filepath.Join(l.BackupDir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return WriteAtomic(path, data)
}

// BeginRecovery returns d, or a new report if d is nil, with Pending set.
func (f Folder) BeginRecovery(d *Damage) *Damage {
	d = cmp.Or(d, new(Damage))
	if d.Pending == nil {
		name := time.Now().UTC().Format("20060102-150405.000")
		d.Pending = &LostWrites{BackupDir: filepath.Join(f.Path(backupsDir), name)}
	}
	return d
}

// FinishRecovery clears Pending, and adds its backup folder to BackupDirs if anything was saved there.
func (d *Damage) FinishRecovery() {
	if _, err := os.Stat(d.Pending.BackupDir); err == nil {
		d.BackupDirs = AppendUnique(d.BackupDirs, d.Pending.BackupDir)
	}
	d.Pending = nil
}

// AddProblem adds to Problems, without duplicates.
func (d *Damage) AddProblem(problems ...string) { d.Problems = AppendUnique(d.Problems, problems...) }

// AddLoss adds a formatted sentence to Losses, without duplicates.
func (d *Damage) AddLoss(format string, args ...any) {
	d.Losses = AppendUnique(d.Losses, fmt.Sprintf(format, args...))
}

// AppendUnique appends the items that list does not contain yet.
func AppendUnique(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Summary returns the first problem, and how many more there are.
func (d *Damage) Summary() string {
	if len(d.Problems) > 1 {
		return fmt.Sprintf("%s, and %d more", d.Problems[0], len(d.Problems)-1)
	}
	return strings.Join(d.Problems, "")
}

// Damage returns the report on the damage found since the last ClearDamage, or nil.
func (f Folder) Damage() (*Damage, error) {
	data, err := ReadIfPresent(f.Path(damageFile))
	if data == nil || err != nil {
		return nil, err
	}
	d := new(Damage)
	if err := json.Unmarshal(data, d); err != nil || len(d.Problems) == 0 {
		d = &Damage{Problems: []string{damageFile + ", the record of earlier damage, cannot be read"}, Blocking: true}
	}
	return d, nil
}

// WriteDamage replaces the folder's damage report.
func (f Folder) WriteDamage(d *Damage) error {
	data, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	return WriteAtomic(f.Path(damageFile), data)
}

// ClearDamage records that the user has seen the report, by moving it into the latest backup folder.
func (f Folder) ClearDamage(d *Damage) error {
	if n := len(d.BackupDirs); n > 0 {
		_ = os.Rename(f.Path(damageFile), filepath.Join(d.BackupDirs[n-1], damageFile)) // the user may have deleted it
	}
	return IgnoreNotExist(os.Remove(f.Path(damageFile)))
}

// ForceFullCheck makes the next start of the server check all of the store's files, however large.
func (f Folder) ForceFullCheck() { _ = os.Remove(f.Path(ShutdownFile)) } // there may be none

// SealBackups encrypts the backups of damaged files. It is for a folder that has held secrets in plaintext.
func (f Folder) SealBackups(keys keyring.Keys) error {
	return filepath.WalkDir(f.Path(backupsDir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == damageFile || strings.HasSuffix(path, sealedSuffix) {
			return IgnoreNotExist(err)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		sealed, err := keys.Seal(data)
		if err != nil {
			return err
		}
		if err := WriteAtomic(path+sealedSuffix, sealed); err != nil {
			return err
		}
		return os.Remove(path)
	})
}
