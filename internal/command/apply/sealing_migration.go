package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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

// legacyBlobs sorts out the blobs that the first release stored.
type legacyBlobs struct {
	workspace *workspace.Workspace
	store     *store.Store
	// schemas are by a provider's name and checksum.
	schemas map[string]*schema.Provider
	// secret and compared hold the public parts, by digest, of the sources that have secrets and of what plans compare.
	secret, applied map[string][]byte
	notSecret       []string
}

func (old *legacyBlobs) classify(ctx context.Context, digests []string) error {
	old.secret, old.applied = map[string][]byte{}, map[string][]byte{}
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
			err = old.classifySources(ctx, digest, &sources)
		case json.Unmarshal(data, &sim) == nil && len(sim.Populations) > 0:
			old.applied[digest] = plan.PublicPart(sim)
		default:
			err = json.Unmarshal(data, &pool)
			old.applied[digest] = plan.PublicPart(pool)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// classifySources takes those that no longer compile for secret.
func (old *legacyBlobs) classifySources(ctx context.Context, digest string, sources *store.Sources) (err error) {
	cfg, diags := sources.Load()
	quiet := old.workspace.QuietLoader()
	binaries, _ := quiet.PlannedBinaries(cfg, sources.Providers) // compiling reports a provider that is missing
	schemas := map[string]*schema.Provider{}
	for _, name := range cfg.ProviderTypes() {
		id := name + " " + sources.Providers[name]
		if old.schemas[id] == nil {
			started, _, err := quiet.StartProviders(ctx, cfg, []string{name}, binaries)
			old.schemas[id] = started.Schemas()[name]
			if started.Close(); err != nil {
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
	if compiled && !config.HoldsSecrets(sources, program) && !hasStrayInput {
		old.notSecret = append(old.notSecret, digest)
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

func (old *legacyBlobs) markNotSecret(ctx context.Context, digests []string) error {
	for _, digest := range digests {
		if err := old.store.MarkBlobPublic(ctx, digest); err != nil {
			return err
		}
	}
	return nil
}

// seal takes the sources last, so that an attempt which was cut short is made again.
func (old *legacyBlobs) seal(ctx context.Context) (revised bool, err error) {
	w, s := old.workspace, old.store
	keys, err := w.EnsureKey()
	if err != nil {
		return false, fmt.Errorf("the store holds secrets in clear from an earlier release: %w", err)
	}
	if err := errors.Join(s.SendKeys(ctx), w.Folder.SealCopies(keys)); err != nil {
		return false, err
	}
	for _, blobs := range []map[string][]byte{old.applied, old.secret} {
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
			if old.secret[spec.Config] != nil {
				spec.Revision++
				ws.Pools[name], revised = spec, true
			}
		}
		return nil
	})
	return revised, errors.Join(err, old.markNotSecret(ctx, old.notSecret))
}
