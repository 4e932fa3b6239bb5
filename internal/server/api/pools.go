// Package api is simload as other tools see it: the HTTP API that an agent
// serves, and the answers that it shares with the commands.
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

// Format opens every answer.
type Format struct {
	Version int `json:"format_version"`
}

// CurrentFormat is the format that this simload answers in.
var CurrentFormat = Format{Version: 1}

// PoolsResponse is the state of some pools.
type PoolsResponse struct {
	Format
	Halted bool            `json:"halted"`
	Pools  map[string]Pool `json:"pools"`
	// API is null when there is no agent.
	API *Endpoint `json:"api"`
}

// Endpoint says how to reach an agent. It never holds the token.
type Endpoint struct {
	URL string `json:"url"`
	// TokenFile is null if the token came from SIMLOAD_TOKEN.
	TokenFile *string `json:"token_file"`
}

// Pool is the state of one pool.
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
	// Record is what the rest was taken from.
	Record *state.PoolStatus `json:"-"`
}

// QuarantinedItem is an item that could not be fixed. A sensitive key is masked.
type QuarantinedItem struct {
	Key    string `json:"key"`
	Reason string `json:"reason"`
}

// DescribePools describes the pools named, or all of them. It needs no agent.
func DescribePools(ctx context.Context, s *store.Store, state *state.Records, names ...string) (PoolsResponse, error) {
	out := PoolsResponse{Format: CurrentFormat, Halted: state.Workspace.Halted(), Pools: map[string]Pool{}, API: apiOf(state)}
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(state.Workspace.Pools))
	}
	for _, name := range names {
		err := known(state.Workspace, name)
		if err == nil {
			out.Pools[name], err = describe(ctx, s, state, name)
		}
		if err != nil {
			return PoolsResponse{}, err
		}
	}
	return out, nil
}

func describe(ctx context.Context, s *store.Store, state *state.Records, name string) (Pool, error) {
	r := state.Pool(name)
	p := Pool{
		ItemCounts: r.Counts, Outside: r.Outside, Closed: state.Workspace.Pools[name].Closed(),
		Restored: r.Restored, Requests: r.Requests, Fixes: maps.Collect(maps.All(r.Fixes)),
		Problem: state.PoolProblem(name), Error: r.Error, Quarantine: []QuarantinedItem{}, Record: r,
		Damaged: r.Damaged, Unknown: r.Unknown,
	}
	if r.Counts.Quarantined == 0 {
		return p, nil // without reading the whole ledger
	}
	items, err := s.Quarantined(ctx, name)
	for _, item := range items {
		p.Quarantine = append(p.Quarantine, QuarantinedItem{item.Key, item.Reason})
	}
	return p, err
}

func apiOf(state *state.Records) *Endpoint {
	for _, id := range slices.Sorted(maps.Keys(state.Agents)) {
		if at := state.Agents[id].API; at.URL != "" {
			api := &Endpoint{URL: at.URL}
			if at.TokenFile != "" {
				api.TokenFile = &at.TokenFile
			}
			return api
		}
	}
	return nil
}

func known(w *state.Workspace, name string) error {
	if _, ok := w.Pools[name]; ok {
		return nil
	}
	hint := suggest.Hint(name, slices.Collect(maps.Keys(w.Pools)))
	if hint == "" {
		hint = " Declare it in a pool block, and run `simload apply`."
	}
	return refusal{pool.ErrUnknown, fmt.Sprintf("no pool named %q has been applied.%s", name, hint)}
}

// CheckPoolOpen returns nil if a pool's items may be leased and restored, and otherwise why not.
func CheckPoolOpen(w *state.Workspace, name string) error {
	switch err := known(w, name); {
	case err != nil:
		return err
	case w.Halted():
		return refusal{pool.ErrHalted, "the workspace is halted, so nothing is leased or restored; `simload apply` lifts the halt"}
	case w.Pools[name].Closed():
		return refusal{pool.ErrClosed, fmt.Sprintf("pool.%s was destroyed or removed; `simload apply` opens it again", name)}
	}
	return nil
}

// RestoreResponse answers a request to restore.
type RestoreResponse struct {
	PoolsResponse
	// Marked is how many items were made dirty.
	Marked int `json:"marked"`
}

// Restore has items checked again: those with the keys given, else the
// quarantined ones, and with all the free ones too. It does not wait for that.
func Restore(ctx context.Context, s *store.Store, name string, keys []string, all bool) (RestoreResponse, error) {
	if all && len(keys) > 0 {
		return RestoreResponse{}, refusal{errBadRequest, "ask for some keys or for all items, not both"}
	}
	state, err := s.Read(ctx)
	if err == nil {
		err = CheckPoolOpen(state.Workspace, name)
	}
	if err != nil {
		return RestoreResponse{}, err
	}
	marked, err := s.Restore(ctx, name, keys, all)
	if err == nil {
		state, err = s.Read(ctx)
	}
	if err != nil {
		return RestoreResponse{}, err
	}
	pools, err := DescribePools(ctx, s, state, name)
	return RestoreResponse{pools, marked}, err
}
