package program

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// Limits bound a simulation, over all agents. What is not written is 0.
type Limits struct {
	MaxClients int
	// MaxPerSecond counts attempts, retries included.
	MaxPerSecond float64
	MaxDuration  time.Duration
}

// Route sends a sticky share of every population's clients elsewhere.
type Route struct {
	Name    string
	Percent float64
	// Params are all of the simulation's, by slot, with the route's in their place.
	Params []value.Value
	// Providers gives, by address, the provider that takes another's place.
	Providers map[string]*Provider
}

// Schedule starts a run at each firing of a cron line.
type Schedule struct {
	Cron, Timezone string
	// Announce is how long before a firing its notice goes out, or 0.
	Announce time.Duration
}

// Notify is a webhook that is told of a simulation's runs.
type Notify struct {
	// Kind is "slack" or "webhook".
	Kind string
	// URL is a secret, and may use env().
	URL     *expr.Expr
	Mention string
	Links   map[string]string
}
