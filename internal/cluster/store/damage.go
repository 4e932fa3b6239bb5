package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// damageFile holds the Damage that was found, until the user has seen it.
	damageFile = "damage.json"
	// copiesFolder has a folder for each time that damage was found.
	copiesFolder = "damaged"
)

// Damage is what was wrong with a store, and what came of it.
type Damage struct {
	// Problems name the files and records that were damaged.
	Problems []string `json:"faults"`
	// Losses say in a sentence each what was lost, and what was done about it.
	Losses []string `json:"losses,omitempty"`
	// Copies are the folders that hold the files as they were found.
	Copies []string `json:"copies,omitempty"`
	// Blocking is set if the workspace or a pool's ledger lost something. Nothing
	// is then applied or leased until the user has seen the losses.
	Blocking bool `json:"blocking,omitempty"`
	// Pending is set until the records have been made safe to use.
	Pending *lostWrites `json:"pending,omitempty"`
}

// lostWrites says which records may be missing or outdated.
type lostWrites struct {
	Subjects []string `json:"subjects,omitempty"`
	// Prefixes are those of the streams in which any subject may be.
	Prefixes []string `json:"prefixes,omitempty"`
	// Copy is the folder for the damaged files.
	Copy string `json:"copy"`
}

// under reports whether a subject that begins with prefix may have lost a write.
func (l *lostWrites) under(prefix string) bool {
	return slices.ContainsFunc(l.Subjects, func(subject string) bool { return strings.HasPrefix(subject, prefix) }) ||
		slices.ContainsFunc(l.Prefixes, func(stream string) bool { return strings.HasPrefix(prefix, stream) })
}

// begin returns the damage, which may be nil, with a recovery pending.
func (d *Damage) begin(f Folder) *Damage {
	if d == nil {
		d = new(Damage)
	}
	if d.Pending == nil {
		name := time.Now().UTC().Format("20060102-150405.000")
		d.Pending = &lostWrites{Copy: filepath.Join(f.path(copiesFolder), name)}
	}
	return d
}

// finish ends a recovery.
func (d *Damage) finish() {
	if _, err := os.Stat(d.Pending.Copy); err == nil {
		d.Copies = appendNew(d.Copies, d.Pending.Copy)
	}
	d.Pending = nil
}

func (d *Damage) lose(format string, args ...any) {
	d.Losses = appendNew(d.Losses, fmt.Sprintf(format, args...))
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Summary names the first fault.
func (d *Damage) Summary() string {
	if len(d.Problems) > 1 {
		return fmt.Sprintf("%s, and %d more", d.Problems[0], len(d.Problems)-1)
	}
	return strings.Join(d.Problems, "")
}

// Damage returns what was found in the folder's store since ClearDamage, or nil.
func (f Folder) Damage() (*Damage, error) {
	data, err := readIfPresent(f.path(damageFile))
	if data == nil || err != nil {
		return nil, err
	}
	d := new(Damage)
	if json.Unmarshal(data, d) != nil || len(d.Problems) == 0 {
		d = &Damage{Problems: []string{damageFile + ", the record of earlier damage, cannot be read"}, Blocking: true}
	}
	return d, nil
}

func (f Folder) writeDamage(d *Damage) error {
	data, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	return writeSynced(f.path(damageFile), data)
}

// ClearDamage records that the user has seen the damage. Its description is kept beside the latest copy.
func (f Folder) ClearDamage(d *Damage) error {
	if n := len(d.Copies); n > 0 {
		// This fails if the user has deleted the copy.
		_ = os.Rename(f.path(damageFile), filepath.Join(d.Copies[n-1], damageFile))
	}
	if err := os.Remove(f.path(damageFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
