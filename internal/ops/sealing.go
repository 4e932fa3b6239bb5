package ops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
)

// holdsSecrets reports whether sources must be sealed wherever they are stored.
func holdsSecrets(sources *store.Sources, program *program.Program) bool {
	if program.HoldsSecrets {
		return true
	}
	for name, content := range sources.Files {
		if redact.HoldsSecret(content) || isSource(name) && hasBackendCredentials(content) {
			return true
		}
	}
	return slices.ContainsFunc(sources.Inputs, func(in store.Input) bool {
		return redact.HoldsSecret([]byte(in.Text)) || hasBackendCredentials([]byte(in.Text))
	})
}

func hasBackendCredentials(text []byte) bool {
	return bytes.Contains(text, []byte("@")) && !bytes.Equal(redact.MaskCredentials(text), text)
}

// ensureKey returns the keys to seal with, and makes the user's own if there is none.
func (w *Workspace) ensureKey() (keyring.Keys, error) {
	made, err := w.keys.Ensure()
	if err != nil {
		return nil, err
	}
	if made != "" {
		fmt.Fprintf(w.log, "Made a key to seal secrets with, in %s. Other machines need it in %s.\n", made, keyring.KeyVariable)
	}
	return w.keys.Keys()
}

// prepareSealing comes before an apply stores anything. A configuration without
// secrets is applied even if what is in the store cannot be sealed.
func (w *Workspace) prepareSealing(ctx context.Context, s *store.Store, p *Plan, watcher Watcher) error {
	if p.loaded.secret {
		if err := s.SendKeys(ctx); err != nil {
			return err
		}
	}
	_, err := w.sealStored(ctx, s, true)
	if err != nil && !p.loaded.secret {
		watcher.Notice("Warning: " + err.Error() + ".")
		return nil
	}
	return err
}

// sealStored brings what a store holds up to date with the keys: it seals what the first release
// left in clear and, with renew, seals again what other keys have sealed. It reports whether some
// pool was given a new revision, at which its keeper hides the secrets in its ledger.
func (w *Workspace) sealStored(ctx context.Context, s *store.Store, renew bool) (revised bool, err error) {
	sealing, err := s.SealInventory(ctx)
	if err == nil && renew {
		err = sealing.Reseal(ctx)
	}
	if err != nil || len(sealing.Unclassified) == 0 {
		return false, err
	}
	old := oldBlobs{workspace: w, store: s, schemas: map[string]*schema.Provider{}}
	if err := old.judge(ctx, sealing.Unclassified); err != nil {
		return false, err
	}
	if len(old.secret) == 0 {
		return false, old.pass(ctx, sealing.Unclassified)
	}
	return old.seal(ctx)
}

// sealAtRest is sealStored for a command that has nothing else to write. It starts an agent only for the ledgers.
func (w *Workspace) sealAtRest(ctx context.Context, renew bool) error {
	s, err := w.open(ctx)
	if errors.Is(err, errNoStore) {
		return nil
	} else if err != nil {
		return err
	}
	revised, err := w.sealStored(ctx, s, renew)
	needsAgent := revised && s.OwnsServer()
	if s.Close(); err != nil || !needsAgent {
		return err
	}
	if s, err = w.reachAgent(ctx); err != nil {
		return err
	}
	defer w.awaitAgentExit()
	defer s.Close()
	return awaitLedgers(ctx, s)
}

func awaitLedgers(ctx context.Context, s *store.Store) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	state, updates, err := s.Watch(ctx)
	isBehind := func(name string) bool { return state.Pool(name).Revision < state.Workspace.Pools[name].Revision }
	for err == nil && slices.ContainsFunc(slices.Collect(maps.Keys(state.Workspace.Pools)), isBehind) {
		select {
		case u := <-updates:
			err = state.Apply(u)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
