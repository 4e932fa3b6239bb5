package apply

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/workspace"
)

// prepareSealing comes before an apply stores anything. A configuration without
// secrets is applied even if what is in the store cannot be sealed.
func prepareSealing(ctx context.Context, w *workspace.Workspace, s *store.Store, p *plan.Plan, watcher Watcher) error {
	if p.Loaded.Secret {
		if err := s.SendKeys(ctx); err != nil {
			return err
		}
	}
	_, err := sealStored(ctx, w, s, true)
	if err != nil && !p.Loaded.Secret {
		watcher.Notice("Warning: " + err.Error() + ".")
		return nil
	}
	return err
}

// sealStored brings what a store holds up to date with the keys: it seals what the first release
// left in clear and, with renew, seals again what other keys have sealed. It reports whether some
// pool was given a new revision, at which its keeper hides the secrets in its ledger.
func sealStored(ctx context.Context, w *workspace.Workspace, s *store.Store, renew bool) (revised bool, err error) {
	sealing, err := s.SealInventory(ctx)
	if err == nil && renew {
		err = sealing.Reseal(ctx)
	}
	if err != nil || len(sealing.Unclassified) == 0 {
		return false, err
	}
	old := legacyBlobs{workspace: w, store: s, schemas: map[string]*schema.Provider{}}
	if err := old.classify(ctx, sealing.Unclassified); err != nil {
		return false, err
	}
	if len(old.secret) == 0 {
		return false, old.markNotSecret(ctx, sealing.Unclassified)
	}
	return old.seal(ctx)
}

// openAndSeal is sealStored for a command that has nothing else to write. It starts an agent only for the ledgers.
func openAndSeal(ctx context.Context, w *workspace.Workspace, renew bool) error {
	s, err := w.Open(ctx)
	if errors.Is(err, workspace.ErrNoStore) {
		return nil
	} else if err != nil {
		return err
	}
	revised, err := sealStored(ctx, w, s, renew)
	needsAgent := revised && s.OwnsServer()
	if s.Close(); err != nil || !needsAgent {
		return err
	}
	if s, err = w.EnsureAgent(ctx); err != nil {
		return err
	}
	defer w.AwaitAgentExit()
	defer s.Close()
	return awaitLedgers(ctx, s)
}

func awaitLedgers(ctx context.Context, s *store.Store) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stored, updates, err := s.Watch(ctx)
	isBehind := func(name string) bool { return stored.Pool(name).Revision < stored.Workspace.Pools[name].Revision }
	for err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(stored.Workspace.Pools)), isBehind) {
		select {
		case u := <-updates:
			err = stored.Apply(u)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
