// Package program has the types of a compiled configuration, and the methods that use them at run time. Package compile
// builds a Program, which does not change afterwards.
//
// A slot is the index of a name in a list of names, such as a client's state or a simulation's params, so that a run
// needs no lookups by name. A block is bound when it has been compiled for one client in one simulation, whose slots it
// then uses. An optional expression that the configuration leaves out is nil.
package program

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/state"
)

// Program is a whole configuration, ready to run. Its lists are sorted by name.
type Program struct {
	Providers   []*Provider
	Simulations []*Simulation
	Pools       []*Pool
	Queues      []*Queue

	Dependencies []*Dependency
	// DependencySettings holds, by dependency, the arguments that plans compare as text.
	DependencySettings map[string][]Setting
	// OTLP is nil without an `export "otlp"` block.
	OTLP *OTLP
	// HoldsSecrets says that the files or the variables have a value that is sensitive, or is sent as a credential,
	// or that a queue may carry such a value.
	HoldsSecrets bool

	// Validations holds the blocks without errors that providers must validate: their settings, then all distinct actions.
	Validations []Validation
}

// Simulation returns the simulation of that name, or nil.
func (p *Program) Simulation(name string) *Simulation {
	return find(p.Simulations, func(s *Simulation) bool { return s.Name == name })
}

// find returns the first element that matches, or nil.
func find[T any](list []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i]
	}
	return nil
}

// Provider is one provider block, written or implied.
type Provider struct {
	// Name is "http", or "http.other" with an alias.
	Name     string
	Type     string
	Settings *Arguments
}

// Dependency is a proxy that the service under test is pointed at.
type Dependency = state.Dependency

// Dependency returns the dependency of that name, or nil.
func (p *Program) Dependency(name string) *Dependency {
	return find(p.Dependencies, func(d *Dependency) bool { return d.Name == name })
}

// Pool is a fixed set of items, with the checks that keep them healthy.
type Pool struct {
	// LocalName is Name without that of the pool's module.
	Name, LocalName string
	// Keys and Rows have one element for each item. A row is a JSON object.
	Keys, Rows []string
	// Sensitive names the columns that must not be shown; KeyIsSensitive says that the key is one.
	Sensitive      []string
	KeyIsSensitive bool
	// DefaultLease is how long a lease by another tool lasts, unless the tool asks for a length.
	DefaultLease time.Duration
	Reuse        bool
	// RestoreConcurrency is the maximum number of items that are restored at once.
	RestoreConcurrency int

	// CheckSimulation is what the engine runs to restore items: a Simulation with the actions, shared clients, secrets and
	// definitions that the checks use, and no populations. It is never nil.
	CheckSimulation *Simulation
	// Client has the state names and defaults for the checks, and is never nil. It is bound in CheckSimulation.
	Client *Client
	Checks []*PoolCheck

	// Peak is the largest number of items that the closed populations of all simulations hold at once.
	Peak int
	// Settings describes the pool and its checks, without its items, for plans to compare.
	Settings []Setting

	// Columns holds the sorted names of the columns that any item has. It is nil if the items are not known.
	Columns []string
}

// PoolCheck tests whether an item is healthy, and may have a fix for one that is not.
type PoolCheck struct {
	Name string
	// Do and Fix are unnamed behaviors of one step, or nil. If a provider implements the check, each is one action.
	Do, Fix *Behavior
	// Healthy is nil if it is enough that Do succeeds.
	Healthy *expr.Expr
}

// Pool returns the pool of that name, or nil.
func (p *Program) Pool(name string) *Pool {
	return find(p.Pools, func(pool *Pool) bool { return pool.Name == name })
}

// HoldsSecrets reports whether a column is sensitive, or is named like a credential.
func (p *Pool) HoldsSecrets() bool {
	return len(p.Sensitive) > 0 || slices.ContainsFunc(p.Columns, redact.IsCredentialField)
}

// UsedPools returns the pools that the simulation leases or takes from, sorted by name.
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

// Definition is one block as a plan sees it.
type Definition struct {
	// Address is, for example, "action.login" or "provider.http".
	Address  string
	Settings []Setting
}

// Setting is one argument of a block, with nested blocks flattened into its name: "step.look.think".
type Setting struct {
	Name string
	// Text is the value if it is constant, else its source on one line. Secrets are masked.
	Text string
	// Digest changes when the value may, even through a variable, a local or a file. Layout and comments do not count.
	Digest string
}

// NewSetting returns a setting whose text is its whole value.
func NewSetting(name, text string) Setting {
	return Setting{Name: name, Text: text, Digest: Digest(text)}
}

// Digest returns the Digest of a Setting that depends on the given texts. Digests are stored, so it must not change.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}
