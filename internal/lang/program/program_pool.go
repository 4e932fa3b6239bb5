package program

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/expr"
)

// Pool is a fixed set of items, with the checks that keep them healthy.
type Pool struct {
	Name string
	// Keys and Rows are by item; a row is a JSON object.
	Keys, Rows []string
	// Sensitive names the columns that must not be shown; KeyIsSensitive says
	// that the key is one.
	Sensitive      []string
	KeyIsSensitive bool
	// Lease is how long an outside lease lasts unless it says otherwise.
	Lease time.Duration
	Reuse bool
	// Concurrency is the most restorations at once.
	Concurrency int

	// Restoration holds the actions, shared clients, secrets and definitions that
	// the checks use, and no populations. It is never nil.
	Restoration *Simulation
	// Client, never nil, lends the checks its state names and defaults. It and
	// Checks are bound in Restoration.
	Client *Client
	Checks []*PoolCheck

	// Peak is the most items that closed populations hold at once.
	Peak int
	// Settings describe the pool and its checks, less its items, for plans to compare.
	Settings []Setting

	// columns, sorted, are those that some item has; nil stands for any.
	Columns []string
}

// PoolCheck is one question asked of an item, with its remedy.
type PoolCheck struct {
	Name string
	// Do and Fix are nameless behaviors of one step, or nil. For a provider's check
	// each is one action with a Role.
	Do, Fix *Behavior
	// Healthy is nil if it is enough that Do succeeds.
	Healthy *expr.Expr
}

// Pool returns the pool of that name, or nil.
func (p *Program) Pool(name string) *Pool {
	for _, pool := range p.Pools {
		if pool.Name == name {
			return pool
		}
	}
	return nil
}

// HoldsSecrets reports whether a column is sensitive, or is named like a credential.
func (p *Pool) HoldsSecrets() bool {
	return len(p.Sensitive) > 0 || slices.ContainsFunc(p.Columns, redact.IsCredentialField)
}

// UsedPools returns those that a simulation leases or takes from, sorted by name.
func (s *Simulation) UsedPools() (pools []*Pool) {
	for _, p := range s.Populations {
		if p.Pool != nil {
			pools = append(pools, p.Pool)
		}
	}
	for _, a := range s.Actions {
		pools = append(pools, a.Take...)
	}
	slices.SortFunc(pools, func(a, b *Pool) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(pools)
}
