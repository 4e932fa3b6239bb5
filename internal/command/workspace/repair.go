package workspace

import (
	"context"
	"fmt"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
)

// RepairResult is what a repair found.
type RepairResult struct {
	*datadir.Damage
	// FilesUnread is set if an agent has the embedded store open, whose files then cannot be checked.
	FilesUnread bool
}

// Repair checks the whole store and keeps what can be read. It returns what was lost, including
// damage that an earlier command found, and unblocks applies.
func (w *Workspace) Repair(ctx context.Context) (RepairResult, error) {
	s, err := w.OpenExisting(ctx, w.openForRepair)
	if err != nil {
		return RepairResult{}, err
	}
	defer s.Close()
	if s.Shared() {
		damage, err := s.Repair(ctx, w.Folder, nil)
		return RepairResult{Damage: damage}, err
	}
	damage, err := w.Folder.Damage()
	if err == nil {
		damage, err = s.Repair(ctx, w.Folder, damage)
	}
	if err != nil {
		return RepairResult{}, err
	}
	return RepairResult{Damage: damage, FilesUnread: !s.OwnsServer()}, w.Folder.ClearDamage(damage)
}

// openForRepair opens the embedded store twice. The first open compares the files with the record of
// the last clean shutdown, and the second also reads the files that looked unchanged.
func (w *Workspace) openForRepair(ctx context.Context) (*store.Store, error) {
	s, err := store.Open(ctx, w.Folder, StoreTimeout)
	if err != nil || !s.OwnsServer() {
		return s, err
	}
	s.Close()
	w.Folder.ForceFullCheck()
	return store.Open(ctx, w.Folder, StoreTimeout)
}

// DamageError describes damage to the embedded store that `simload repair` has not yet shown.
type DamageError struct {
	*datadir.Damage
	folder datadir.Folder
}

func (e *DamageError) Error() string {
	advice := "Run `simload repair` to see what was lost."
	if e.Blocking {
		advice = "Nothing is applied or leased until you run `simload repair`, which says what was lost."
	}
	return fmt.Sprintf("the store in %s was damaged: %s.\n%s", e.folder, e.Summary(), advice)
}

// Damage returns nil unless the command has used an embedded store that was damaged.
func (w *Workspace) Damage() *DamageError {
	if !w.resolved || w.Backend.Shared() {
		return nil
	}
	damage, _ := w.Folder.Damage() // opening the store reports a folder that cannot be read
	if damage == nil {
		return nil
	}
	return &DamageError{damage, w.Folder}
}

// CheckDamage fails if the workspace record or a ledger has lost data, until the user has run `simload repair`.
func (w *Workspace) CheckDamage() error {
	if damage := w.Damage(); damage != nil && damage.Blocking {
		return damage
	}
	return nil
}
