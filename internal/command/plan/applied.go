package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/planner"
)

// applied is what an apply stores for later plans to compare with. It has digests
// of secrets, against which a guess could be tested, so it is sealed with its sources.
type applied interface {
	planner.Simulation | planner.Pool
}

// putApplied stores each value, and returns their digests under the same names.
func PutApplied[T applied](ctx context.Context, s *store.Store, values map[string]T, sealed bool) (map[string]string, error) {
	digests := map[string]string{}
	for name, v := range values {
		data, err := json.Marshal(v)
		if err != nil {
			return nil, err
		}
		if sealed {
			digests[name], err = s.PutSealedBlob(ctx, data, PublicPart(v))
		} else {
			digests[name], err = s.PutBlob(ctx, data)
		}
		if err != nil {
			return nil, err
		}
	}
	return digests, nil
}

// publicPool is all that a plan needs of a pool that it cannot open.
type publicPool struct {
	Count int `json:"count"`
	// HiddenKeys says that its ledger can be matched with items only under the key.
	HiddenKeys bool `json:"hidden_keys,omitempty"`
}

// publicPart returns, as JSON, what a plan to destroy needs of a value.
func PublicPart[T applied](v T) (data []byte) {
	switch v := any(v).(type) {
	case planner.Pool:
		data, _ = json.Marshal(publicPool{len(v.Items.Keys), v.Items.Hidden}) // the whole value has been marshalled
	case planner.Simulation:
		v.Params, v.Definitions, v.Populations = nil, nil, maps.Clone(v.Populations)
		for name, p := range v.Populations {
			p.Area = planner.Setting{}
			v.Populations[name] = p
		}
		data, _ = json.Marshal(v)
	}
	return data
}

// appliedReader reads what was applied, for one plan.
type AppliedReader struct {
	Store *store.Store
	// destroys says that the plan needs only what is public, and so no key.
	destroys bool
	// unopened is why something that is no longer in use could not be opened, or nil.
	unopened error
	// unmatched names the pools, among those, whose ledgers have hidden keys.
	unmatched []string
}

// read returns the public part of what it cannot open, unless that is still in use.
func (r *AppliedReader) read(ctx context.Context, digest string, inUse bool) ([]byte, error) {
	if r.destroys {
		return r.Store.PublicBlob(ctx, digest)
	}
	data, err := r.Store.Blob(ctx, digest)
	switch {
	case !keyring.IsKeyError(err):
		return data, err
	case inUse:
		return nil, fmt.Errorf("%w.\nIf that key is lost, run `simload destroy`, and apply again. "+
			"The history and the pools' ledgers stay", err)
	}
	r.unopened = err
	return r.Store.PublicBlob(ctx, digest)
}

func (r *AppliedReader) simulation(ctx context.Context, digest string, inUse bool) (sim planner.Simulation, err error) {
	data, err := r.read(ctx, digest, inUse)
	if err == nil {
		err = json.Unmarshal(data, &sim)
	}
	return sim, err
}

func (r *AppliedReader) Pool(ctx context.Context, name, digest string, inUse bool) (planner.Pool, error) {
	var stored struct {
		planner.Pool
		publicPool
	}
	data, err := r.read(ctx, digest, inUse)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if stored.HiddenKeys {
		r.unmatched = append(r.unmatched, name)
	}
	if r.destroys && stored.Count > 0 {
		stored.Items.Keys = make([]string, stored.Count)
	}
	return stored.Pool, err
}

// checkLedgers refuses a single-use pool if only the missing key could tell which of its items are spent.
func (r *AppliedReader) checkLedgers(prog *program.Program) error {
	for _, name := range r.unmatched {
		if pool := prog.Pool(name); pool != nil && !pool.Reuse {
			return fmt.Errorf("pool %s: %w.\nIf that key is lost, so is the record of which items are spent, "+
				"since their key column is sensitive. Take the used items out, and give the pool another name", name, r.unopened)
		}
	}
	return nil
}

func (r *AppliedReader) warnings() hcl.Diagnostics {
	if r.unopened == nil {
		return nil
	}
	return hcl.Diagnostics{{
		Severity: hcl.DiagWarning, Summary: "Earlier runs are sealed with another key",
		Detail: fmt.Sprintf("This plan can be applied, since they are over and their history needs no key. But %s.", r.unopened),
	}}
}
