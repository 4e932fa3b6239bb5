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
	// FilesUnread is set if an agent holds the embedded store, whose files then cannot be checked.
	FilesUnread bool
}

// Repair checks all of the store, and keeps what can be read. It returns what was
// lost, also in damage that an earlier command found, and lets applies go ahead again.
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

// openForRepair opens the embedded store twice. The first time compares its
// files with how they were left, and the second reads those that look untouched.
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

// checkDamage refuses to go on from a workspace or a ledger that lost something, until the user has seen that.
func (w *Workspace) CheckDamage() error {
	if damage := w.Damage(); damage != nil && damage.Blocking {
		return damage
	}
	return nil
}
