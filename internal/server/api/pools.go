package api

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// PoolsResponse is the status of some pools.
type PoolsResponse struct {
	Format
	Halted bool            `json:"halted"`
	Pools  map[string]Pool `json:"pools"`
	// API is null when there is no agent.
	API *Endpoint `json:"api"`
}

// Endpoint says how to reach an agent's API. It never contains the token.
type Endpoint struct {
	URL string `json:"url"`
	// TokenFile is null if the token came from SIMLOAD_TOKEN.
	TokenFile *string `json:"token_file"`
}

// Pool is the API's form of a state.PoolStatus, which documents the fields.
type Pool struct {
	state.ItemCounts
	Outside    int               `json:"outside"`
	Closed     bool              `json:"closed"`
	Restored   int64             `json:"restored"`
	Requests   int64             `json:"requests"`
	Fixes      map[string]int64  `json:"fixes"`
	Problem    string            `json:"problem"`
	Error      string            `json:"error"`
	Quarantine []QuarantinedItem `json:"quarantine"`
	Damaged    bool              `json:"damaged"`
	Unknown    int               `json:"unknown"`
	// Record is the stored status that the other fields come from.
	Record *state.PoolStatus `json:"-"`
}

// QuarantinedItem is an item that could not be fixed. A sensitive key is masked.
type QuarantinedItem struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// DescribePools returns the status of the named pools, or of all if none is named. It needs no agent.
func DescribePools(ctx context.Context, s *store.Store, records *state.Records,
	names ...string) (PoolsResponse, error) {
	out := PoolsResponse{CurrentFormat, records.Workspace.Halted(), map[string]Pool{}, findEndpoint(records)}
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(records.Workspace.Pools))
	}
	for _, name := range names {
		err := checkPoolExists(records.Workspace, name)
		if err == nil {
			out.Pools[name], err = describePool(ctx, s, records, name)
		}
		if err != nil {
			return PoolsResponse{}, err
		}
	}
	return out, nil
}

func describePool(ctx context.Context, s *store.Store, records *state.Records, name string) (Pool, error) {
	r := records.Pool(name)
	p := Pool{
		ItemCounts: r.Counts, Outside: r.Outside, Closed: records.Workspace.Pools[name].Closed(),
		Restored: r.Restored, Requests: r.Requests, Fixes: maps.Collect(maps.All(r.Fixes)),
		Problem: records.PoolProblem(name), Error: r.Error, Quarantine: []QuarantinedItem{}, Record: r,
		Damaged: r.Damaged, Unknown: r.Unknown,
	}
	if r.Counts.Quarantined == 0 {
		return p, nil // avoids reading the whole ledger
	}
	items, err := s.Quarantined(ctx, name)
	for _, item := range items {
		p.Quarantine = append(p.Quarantine, QuarantinedItem{item.Key, item.Reason})
	}
	return p, err
}

func findEndpoint(records *state.Records) *Endpoint {
	for _, id := range slices.Sorted(maps.Keys(records.Agents)) {
		if at := records.Agents[id].API; at.URL != "" {
			endpoint := &Endpoint{URL: at.URL}
			if at.TokenFile != "" {
				endpoint.TokenFile = &at.TokenFile
			}
			return endpoint
		}
	}
	return nil
}

func checkPoolExists(w *state.Workspace, name string) error {
	if _, ok := w.Pools[name]; ok {
		return nil
	}
	hint := suggest.Hint(name, slices.Collect(maps.Keys(w.Pools)))
	if hint == "" {
		hint = " Declare it in a pool block, and run `simload apply`."
	}
	return detailedError{pool.ErrUnknown, fmt.Sprintf("no pool named %q has been applied.%s", name, hint)}
}

// CheckPoolOpen returns an error unless a pool's items may be leased and restored.
func CheckPoolOpen(w *state.Workspace, name string) error {
	switch err := checkPoolExists(w, name); {
	case err != nil:
		return err
	case w.Halted():
		return detailedError{pool.ErrHalted,
			"the workspace is halted, so nothing is leased or restored; `simload apply` lifts the halt"}
	case w.Pools[name].Closed():
		return detailedError{pool.ErrClosed, "pool." + name + " was destroyed or removed; `simload apply` opens it again"}
	}
	return nil
}

// RestoreResponse is the response to a request to restore items.
type RestoreResponse struct {
	PoolsResponse
	// Marked is how many items were made dirty.
	Marked int `json:"marked"`
}

// Restore marks items to be checked again, and does not wait for the checks. It marks the items with the given keys or,
// without keys, the quarantined ones. With all, it marks the free ones too.
func Restore(ctx context.Context, s *store.Store, name string, keys []string, all bool) (RestoreResponse, error) {
	if all && len(keys) > 0 {
		return RestoreResponse{}, detailedError{errBadRequest, "ask for some keys or for all items, not both"}
	}
	records, err := s.Read(ctx)
	if err == nil {
		err = CheckPoolOpen(records.Workspace, name)
	}
	if err != nil {
		return RestoreResponse{}, err
	}
	marked, err := s.Restore(ctx, name, keys, all)
	if err == nil {
		records, err = s.Read(ctx)
	}
	if err != nil {
		return RestoreResponse{}, err
	}
	pools, err := DescribePools(ctx, s, records, name)
	return RestoreResponse{pools, marked}, err
}
