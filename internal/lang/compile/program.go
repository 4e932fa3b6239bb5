package compile

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Program is a whole configuration, ready to run. Its lists are sorted by name.
type Program struct {
	Providers   []*Provider
	Simulations []*Simulation
	Pools       []*Pool

	Dependencies []*Dependency
	// HoldsSecrets says that the files or the variables have a value that is sensitive, or is sent as a credential.
	HoldsSecrets bool

	checks []Check
}

// Simulation returns the simulation of that name, or nil.
func (p *Program) Simulation(name string) *Simulation {
	for _, s := range p.Simulations {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Provider is one provider block, written or implied.
type Provider struct {
	// Address is "http", or "http.other" with an alias.
	Address  string
	Type     string
	Settings *Arguments
}

// Simulation is a set of populations that start and stop together.
type Simulation struct {
	Name string
	// Seed is nil when each run draws its own.
	Seed *int64
	// End is the duration, else the end of the last curve, else traffic.Never.
	End   time.Duration
	Grace time.Duration
	// FullGrace is the configured grace if a search has shortened Grace, and otherwise 0.
	// Attempts that are out when Grace ends may take until then to be answered.
	FullGrace time.Duration
	// EndsWithPopulations is set when there is no duration, and the simulation
	// ends once every population that has an end of its own (a curve's, or
	// TotalSessions) has reached it. End is then only the latest possible time.
	EndsWithPopulations bool
	// ParamNames is sorted; it, Params and ParamSensitive are indexed by slot.
	ParamNames []string
	Params     []value.Value
	// ParamSensitive marks the params whose values must not be shown.
	ParamSensitive []bool
	Populations    []*Population
	Thresholds     []*Threshold
	// Shared is indexed as expr.Env.Shared is. It holds the clients that the
	// simulation reads, each after those that it reads. Their actions are among Actions.
	Shared []*Client
	// Secrets are the texts of the sensitive values that are known before the run.
	Secrets    []string
	Limits     Limits
	Guardrails []*Guardrail
	Routes     []*Route
	Faults     []state.Fault
	// Schedule is nil for a simulation that runs when it is applied.
	Schedule *Schedule
	Notify   []*Notify
	// Needs has an entry for each pool that the simulation leases or takes from:
	// the free items, at least 1, that it needs to start.
	Needs map[string]int
	// Actions holds every action that the simulation can reach, at its Index.
	Actions  []*Action
	Declared state.Declared
	// Definitions describe the providers, clients, behaviors, actions and
	// thresholds that the simulation uses, for plans to compare.
	Definitions []Definition
}

// Ends reports whether the simulation ends by itself.
func (s *Simulation) Ends() bool { return s.End != traffic.Never || s.EndsWithPopulations }

// Definition is one block as a plan sees it.
type Definition struct {
	// Address is such as "action.login" or "provider.http".
	Address  string
	Settings []Setting
}

// Setting is one argument of a block, with nested blocks flattened into its
// name: "step.look.think".
type Setting struct {
	Name string
	// Text is the value if it is constant, else its source on one line. Secrets
	// are masked.
	Text string
	// Digest changes when the meaning does, through a variable, a local or a
	// file too, and not with layout or comments.
	Digest string
}

// Model is how a population's load is set.
type Model uint8

// The models of load.
const (
	// Closed keeps a number of clients, each running session after session.
	Closed Model = iota
	// Open starts new clients at a rate, for one session each.
	Open
)

// Population is a number of clients, or a rate of them.
type Population struct {
	Name  string
	Model Model
	// Load is in clients, or in arrivals a second.
	Load *traffic.Curve
	// Curve names the curve that Load came from; it is empty for a plain number.
	Curve string
	// SpawnRate and DrainRate are in clients a second; 0 drains at once.
	SpawnRate, DrainRate float64
	// Pace is the time from the start of a closed client's session to the next.
	// It, SessionsPerClient and TotalSessions are 0 when they are not written.
	Pace                             time.Duration
	SessionsPerClient, TotalSessions int64
	// Per is the unit in which arrivals were written; Load is still by the second.
	Per     time.Duration
	Poisson bool
	// MaxClients is never 0. An arrival waits up to MaxWait for room.
	MaxClients int
	MaxWait    time.Duration
	// Client is never nil: behaviors that name none share one with no state.
	Client *Client
	// Pool gives each client its item; it may be nil. Takes names the pools that
	// the population's actions take from.
	Pool  *Pool
	Takes []string
	// Target is nil unless the population is steered.
	Target *Target
	// Mix is sorted by name, and leaves out weights of 0.
	Mix []Weighted
	// Area is nil without an area block; AreaSetting then has no Digest.
	Area        traffic.Area
	AreaSetting Setting

	// sizeAt is where clients, arrivals or a target's per_minute is written.
	poolAt, sizeAt hcl.Range
}

// Weighted is a behavior with its weight in a population's mix.
type Weighted struct {
	Behavior *Behavior
	Weight   float64
}

// Client is a kind of device, bound to one simulation.
type Client struct {
	Name string
	// StateNames is sorted; it and Initial are indexed by slot.
	StateNames []string
	Initial    []*expr.Expr
	// Sensitive is by slot too, and takes in what is derived from a secret.
	Sensitive []bool
	// Credentials holds, by slot, the paths to the credentials in a value that is not secret as a whole.
	Credentials [][]Path
	// Origins is by slot too.
	Origins []Origin
	// OnStart and OnStop are nameless behaviors of one step, or nil.
	OnStart, OnStop *Behavior
	Backgrounds     []*Background
	Invariants      []*Invariant
}

// Background is work that a client does on a schedule, beside its behavior.
type Background struct {
	Name string
	// Every is evaluated for each tick; a constant one is above 0. It is nil when
	// Do holds a stream open.
	Every *expr.Expr
	// Do is a nameless behavior of one step, made of actions alone.
	Do *Behavior
}

// Behavior is a graph of steps, bound to one client. The first step is the
// start. No behavior calls itself, however indirectly.
type Behavior struct {
	Name  string
	Steps []*Step

	// depth counts the behaviors in its longest chain of calls, with itself.
	depth int
}

// Step is one node of a behavior. What is not written is nil.
type Step struct {
	Name      string
	Do        []Item
	OnFailure *Step
	Wait      *Wait
	Think     *expr.Expr
	Branches  []Branch
	Next      *Step
	// Fail ends the session as failed, after Do, Wait and Think, with this reason.
	Fail *expr.Expr
	// FailIsSecret says that the reason may be made from a secret, and must not be shown.
	FailIsSecret bool
	// FailParts is Fail in pieces. It is nil unless one of them may hold some of a reply.
	FailParts []ReasonPart
	// Exits is where its ways out begin among its behavior's Edges.
	Exits int
}

// Item is one entry of a do list: a behavior to call, or the actions to run
// side by side, of which there is usually one.
type Item struct {
	Behavior *Behavior
	Actions  []*Action
}

// Wait holds a step until a condition on the client's state is true.
type Wait struct {
	Until, Timeout *expr.Expr
	OnTimeout      *Step
}

// Branch is one way out of a step.
type Branch struct {
	When, Percent *expr.Expr
	To            *Step
}

// Action is an action block bound to one client's state slots and defaults.
// What is not written is nil.
type Action struct {
	Name string
	// Index is the action's place in Simulation.Actions.
	Index int
	// Provider and Args are nil for simload_set.
	Provider *Provider
	Args     *Arguments
	// Reads are the parts of result that the action's expressions need.
	Reads [][]string
	// Timings name the entries of a reply's Timings.
	Timings []string

	// ForEach gives a collection. When and Percent apply to each element if they
	// use each, and otherwise once, before ForEach is evaluated.
	ForEach *expr.Expr
	// Parallel is at least 1.
	Parallel      int
	When, Percent *expr.Expr
	// Timeout is nil only for a Held action that writes none.
	Timeout *expr.Expr
	// Take fills the first slots of let, each with an item of a pool. Let fills the
	// slots after those, and is evaluated in order.
	Take   []*Pool
	Let    []*expr.Expr
	Expect *expr.Expr
	Effects
	expectFields expectFields

	Retry      *Retry
	Impatience *Impatience
	Mock       Mock

	// Condition is set for a guardrail's probe, and sees its result. Margin is of that.
	Condition *expr.Expr
	Margin    *Margin
	// Figures are the parts of the result that Condition names.
	Figures   []Named
	OnMessage *OnMessage
	// Held marks a stream that a background block without every holds open. The
	// same block used elsewhere is another Action.
	Held bool
	// Role is schema.RoleCheck or schema.RoleFix for the action that stands for a
	// provider's check or its fix; it has Name, Provider, Args and Timeout alone.
	Role schema.Role
}

// Effects are what a success, or a message, changes.
type Effects struct {
	Set      []Assignment
	Outcomes []Named
	Measures []Named
	// Credentials are the paths to what Set takes from the result, and is sent as a credential.
	Credentials []Path
}

// OnMessage deals with each message of a stream, which its expressions see as result.
type OnMessage struct {
	When, Until *expr.Expr
	Effects
	// Reads leaves out index and elapsed_ms, which the engine adds.
	Reads [][]string

	fields []schema.Field
}

// Retry sends an action again after it has failed.
type Retry struct {
	// Attempts counts the first.
	Attempts int
	// Backoff is never nil. When sees a null result if no answer came.
	Backoff, When *expr.Expr
}

// Impatience sends an action again while it is still out.
type Impatience struct {
	After     *expr.Expr
	Refreshes int
}

// Template is what the provider is told about the action once, for a run.
func (a *Action) Template(run string) schema.Template {
	t := schema.Template{Block: a.Args.Block(), Reads: a.Reads, Run: run}
	if t.Block.Role = a.Role; a.Role == schema.RoleCheck {
		t.Reads = [][]string{{}}
	}
	if a.OnMessage != nil {
		t.Streaming, t.MessageReads = true, a.OnMessage.Reads
	}
	return t
}

// Assignment gives a state slot a new value.
type Assignment struct {
	Slot  int
	Value *expr.Expr
}

// Named is an expression with the name of the figure that it feeds.
type Named struct {
	Name  string
	Value *expr.Expr
}

// Threshold judges a run by its metrics, which Condition reads from Env.Result.
type Threshold struct {
	Name string
	// Condition is nil if it reads a secret, and the threshold was made without the key.
	Condition *expr.Expr
	// Source is the condition as written.
	Source string
	// Window is the part of the run that it judges; the zero one is all of it.
	Window state.Window
	// TotalSessions is set in the built-in threshold Delivered, by population.
	TotalSessions map[string]int64
	// Unverified are the paths that it reads whose last name could not be checked before the run.
	Unverified [][]string

	builtIn bool
	written written
}
