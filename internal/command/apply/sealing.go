package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/plan"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/output/overview"
	"github.com/simload/simload/internal/planner"
	"github.com/simload/simload/internal/state"
)

// prepareSealing readies the store's encryption before an apply. If the plan has no secrets, a failure only warns.
func prepareSealing(ctx context.Context, w *workspace.Workspace, s *store.Store, p *plan.Plan, watcher Watcher) error {
	if p.Loaded.HasSecrets {
		if err := s.SendKeys(ctx); err != nil {
			return err
		}
	}
	_, err := sealStored(ctx, w, s, true /* reseal */)
	if err != nil && !p.Loaded.HasSecrets {
		watcher.Notice("Warning: " + err.Error() + ".")
		return nil
	}
	return err
}

// sealStored seals the secrets that simload's first release stored in plain text. With reseal, it also seals again what
// was sealed with older keys. revised says that a pool got a new revision, so its allocator will seal its ledger.
func sealStored(ctx context.Context, w *workspace.Workspace, s *store.Store, reseal bool) (revised bool, err error) {
	inventory, err := s.SealInventory(ctx)
	if err == nil && reseal {
		err = inventory.Reseal(ctx)
	}
	if err != nil || len(inventory.Unclassified) == 0 {
		return false, err
	}
	legacy := legacyBlobs{workspace: w, store: s, schemas: map[string]*schema.Provider{}}
	if err := legacy.classify(ctx, inventory.Unclassified); err != nil {
		return false, err
	}
	if len(legacy.secret) == 0 {
		return false, legacy.markPublic(ctx, inventory.Unclassified)
	}
	return legacy.seal(ctx)
}

// openAndSeal opens the store for sealStored. If a ledger must be rewritten, it starts the embedded agent and waits.
func openAndSeal(ctx context.Context, w *workspace.Workspace, reseal bool) error {
	s, err := w.Open(ctx)
	if errors.Is(err, workspace.ErrNoStore) {
		return nil
	} else if err != nil {
		return err
	}
	revised, err := sealStored(ctx, w, s, reseal)
	needsAgent := revised && s.OwnsServer()
	s.Close()
	if err != nil || !needsAgent {
		return err
	}
	if s, err = w.EnsureAgent(ctx); err != nil {
		return err
	}
	defer w.AwaitAgentExit()
	defer s.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err = w.Await(ctx, s, poolsUpToDate)
	return err
}

func poolsUpToDate(stored *state.Records) bool {
	for name, spec := range stored.Workspace.Pools {
		if stored.Pool(name).Revision < spec.Revision {
			return false
		}
	}
	return true
}

// legacyBlobs finds and seals the secrets among the blobs stored by simload's first release, which sealed nothing.
type legacyBlobs struct {
	workspace *workspace.Workspace
	store     *store.Store
	// schemas is a cache, by provider name and checksum.
	schemas map[string]*schema.Provider
	// secret holds, by digest, the part that stays unsealed of each sources blob that has secrets.
	secret map[string][]byte
	// applied holds, by digest, the part that stays unsealed of each applied simulation and pool.
	applied map[string][]byte
	// notSecret are the digests of the sources without secrets.
	notSecret []string
}

// classify sorts blobs into secret, applied and notSecret. Blobs carry no type, so it tries to decode each kind.
func (b *legacyBlobs) classify(ctx context.Context, digests []string) error {
	b.secret, b.applied = map[string][]byte{}, map[string][]byte{}
	for _, digest := range digests {
		data, err := b.store.Blob(ctx, digest)
		if err != nil {
			return err
		}
		var sources store.Sources
		var appliedPool planner.Pool
		var sim planner.Simulation
		sourcesErr, simErr := json.Unmarshal(data, &sources), json.Unmarshal(data, &sim)
		switch {
		case sourcesErr == nil && len(sources.Files) > 0:
			err = b.classifySources(ctx, digest, &sources)
		case simErr == nil && len(sim.Populations) > 0:
			b.applied[digest] = plan.PublicPart(sim)
		default:
			err = json.Unmarshal(data, &appliedPool)
			b.applied[digest] = plan.PublicPart(appliedPool)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// classifySources compiles stored sources to find their secrets. Sources that no longer compile count as secret.
func (b *legacyBlobs) classifySources(ctx context.Context, digest string, sources *store.Sources) (err error) {
	cfg, diags := sources.Load()
	quiet := b.workspace.QuietLoader()
	binaries, _ := quiet.PlannedBinaries(cfg, sources.Providers) // compiling reports a provider that is missing
	schemas := map[string]*schema.Provider{}
	for _, name := range cfg.ProviderTypes() {
		id := name + " " + sources.Providers[name]
		if b.schemas[id] == nil {
			found, _, err := quiet.Schemas(ctx, cfg, []string{name}, binaries)
			if err != nil {
				return err
			}
			b.schemas[id] = found[name]
		}
		if b.schemas[id] != nil {
			schemas[name] = b.schemas[id]
		}
	}
	prog, more := compile.Compile(cfg, schemas)
	compiled := !diags.HasErrors() && !more.HasErrors()
	isUndeclared := func(in store.Input) bool { return in.FromEnv && !cfg.Declares(in.Name) }
	if compiled && !config.HoldsSecrets(sources, prog) && !slices.ContainsFunc(sources.Inputs, isUndeclared) {
		b.notSecret = append(b.notSecret, digest)
		return nil
	}
	var public *overview.Overview
	if compiled {
		if public, err = overview.New(cfg, prog); err != nil {
			return err
		}
	}
	b.secret[digest], err = sources.Public(public)
	return err
}

func (b *legacyBlobs) markPublic(ctx context.Context, digests []string) error {
	for _, digest := range digests {
		if err := b.store.MarkBlobPublic(ctx, digest); err != nil {
			return err
		}
	}
	return nil
}

// seal seals the classified blobs. The sources come last, so that an interrupted attempt is repeated in full.
func (b *legacyBlobs) seal(ctx context.Context) (revised bool, err error) {
	w, s := b.workspace, b.store
	keys, err := w.EnsureKey()
	if err != nil {
		return false, fmt.Errorf("the store holds secrets in clear from an earlier release: %w", err)
	}
	if err := errors.Join(s.SendKeys(ctx), w.Folder.SealBackups(keys)); err != nil {
		return false, err
	}
	for _, blobs := range []map[string][]byte{b.applied, b.secret} {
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
	_, err = s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		for name, spec := range ws.Pools {
			if b.secret[spec.Config] != nil {
				spec.Revision++
				ws.Pools[name] = spec
				revised = true
			}
		}
		return nil
	})
	return revised, errors.Join(err, b.markPublic(ctx, b.notSecret))
}
