package compile

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Limits bound a simulation, over all agents. What is not written is 0.
type Limits struct {
	MaxClients int
	// MaxPerSecond counts attempts, retries included.
	MaxPerSecond float64
	MaxDuration  time.Duration
}

// Guardrail is a condition that must stay true while a run is going.
type Guardrail struct {
	Name string
	// Condition reads the metrics of the last Window from Env.Result. It is nil with a Probe.
	Condition *expr.Expr
	// Margin is of Condition.
	Margin *Margin
	// Partial is Condition for when some of its figures are not known.
	Partial *PartialCondition
	// Source is the condition as written.
	Source     string
	Window     time.Duration
	MinSamples int64
	OnBreach   state.BreachAction
	// Probe has no state, and one Background of one action, which has the
	// guardrail's condition as its Condition. That action is among
	// Simulation.Actions, and not in Declared.
	Probe *Client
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

// Target has a closed population steered to a rate of an outcome. Its Load is
// then the plain number of clients to start with.
type Target struct {
	Outcome   string
	PerMinute *traffic.Curve
	// Curve names the curve that PerMinute came from; it is empty for a plain number.
	Curve  string
	Settle time.Duration

	outcomeAt hcl.Range
}
