package ops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/keyring"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/overview"
	"github.com/simload/simload/internal/redact"
	"github.com/simload/simload/internal/schema"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/planner"
)

// holdsSecrets reports whether sources must be sealed wherever they are stored.
func holdsSecrets(sources *store.Sources, program *compile.Program) bool {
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
	return bytes.Contains(text, []byte("@")) && !bytes.Equal(model.MaskCredentials(text), text)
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
		if err := s.OfferKeys(ctx); err != nil {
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
	sealing, err := s.Sealing(ctx)
	if err == nil && renew {
		err = sealing.Renew(ctx)
	}
	if err != nil || len(sealing.Unjudged) == 0 {
		return false, err
	}
	old := oldBlobs{workspace: w, store: s, schemas: map[string]*schema.Provider{}}
	if err := old.judge(ctx, sealing.Unjudged); err != nil {
		return false, err
	}
	if len(old.secret) == 0 {
		return false, old.pass(ctx, sealing.Unjudged)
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
	needsAgent := revised && s.Held()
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

// oldBlobs sorts out the blobs that the first release stored.
type oldBlobs struct {
	workspace *Workspace
	store     *store.Store
	// schemas are by a provider's name and checksum.
	schemas map[string]*schema.Provider
	// secret and compared hold the public parts, by digest, of the sources that have secrets and of what plans compare.
	secret, compared map[string][]byte
	harmless         []string
}

func (old *oldBlobs) judge(ctx context.Context, digests []string) error {
	old.secret, old.compared = map[string][]byte{}, map[string][]byte{}
	for _, digest := range digests {
		data, err := old.store.Blob(ctx, digest)
		if err != nil {
			return err
		}
		var sources store.Sources
		var pool planner.Pool
		var sim planner.Simulation
		switch {
		case json.Unmarshal(data, &sources) == nil && len(sources.Files) > 0:
			err = old.judgeSources(ctx, digest, &sources)
		case json.Unmarshal(data, &sim) == nil && len(sim.Populations) > 0:
			old.compared[digest] = publicPart(sim)
		default:
			err = json.Unmarshal(data, &pool)
			old.compared[digest] = publicPart(pool)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// judgeSources takes those that no longer compile for secret.
func (old *oldBlobs) judgeSources(ctx context.Context, digest string, sources *store.Sources) (err error) {
	cfg, diags := sources.Load()
	quiet := &Workspace{folder: old.workspace.folder, log: io.Discard}
	binaries, _ := quiet.planned(cfg, sources.Providers) // compiling reports a provider that is missing
	schemas := map[string]*schema.Provider{}
	for _, name := range cfg.ProviderTypes() {
		id := name + " " + sources.Providers[name]
		if old.schemas[id] == nil {
			started, _, err := quiet.startProviders(ctx, cfg, []string{name}, binaries)
			old.schemas[id] = started.schemas()[name]
			if started.close(); err != nil {
				return err
			}
		}
		if old.schemas[id] != nil {
			schemas[name] = old.schemas[id]
		}
	}
	program, more := compile.Compile(cfg, schemas)
	compiled := !diags.HasErrors() && !more.HasErrors()
	hasStrayInput := slices.ContainsFunc(sources.Inputs, func(in store.Input) bool { return in.FromEnv && !cfg.Declares(in.Name) })
	if compiled && !holdsSecrets(sources, program) && !hasStrayInput {
		old.harmless = append(old.harmless, digest)
		return nil
	}
	var public *overview.Overview
	if compiled {
		if public, err = overview.New(cfg, program); err != nil {
			return err
		}
	}
	old.secret[digest], err = sources.Public(public)
	return err
}

func (old *oldBlobs) pass(ctx context.Context, digests []string) error {
	for _, digest := range digests {
		if err := old.store.PassBlob(ctx, digest); err != nil {
			return err
		}
	}
	return nil
}

// seal takes the sources last, so that an attempt which was cut short is made again.
func (old *oldBlobs) seal(ctx context.Context) (revised bool, err error) {
	w, s := old.workspace, old.store
	keys, err := w.ensureKey()
	if err != nil {
		return false, fmt.Errorf("the store holds secrets in clear from an earlier release: %w", err)
	}
	if err := errors.Join(s.OfferKeys(ctx), w.folder.SealCopies(keys)); err != nil {
		return false, err
	}
	for _, blobs := range []map[string][]byte{old.compared, old.secret} {
		for digest, public := range blobs {
			data, err := s.Blob(ctx, digest)
			if err == nil {
				err = s.SealBlob(ctx, digest, data, public)
			}
			if err != nil {
				return false, fmt.Errorf("sealing what an earlier release stored: %w", err)
			}
		}
	}
	_, err = s.Change(ctx, func(ws *model.Workspace) error {
		for name, order := range ws.Pools {
			if old.secret[order.Config] != nil {
				order.Revision++
				ws.Pools[name], revised = order, true
			}
		}
		return nil
	})
	return revised, errors.Join(err, old.pass(ctx, old.harmless))
}
