package program

import (
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/state"
)

// Test is a few clients that run together, and what must be true afterwards.
type Test struct {
	Name, File string
	// Simulation has a population for each role, and always a Seed.
	Simulation *Simulation
	Roles      []*Role
	Timeout    time.Duration
	Assertions []*Assertion
	// Faults is nil for a plain test.
	Faults *TestFaults
}

// Role is one client of a test. It is named after its behavior if it has no block of its own.
type Role struct {
	*Population
	// Repeats makes the client run session after session until the others have ended.
	Repeats bool
	// KeepsThinkTimes is set if think times apply. A test skips them otherwise.
	KeepsThinkTimes bool
	// ForcedExits holds the exit of each step that has a force block.
	ForcedExits map[*Step]Exit
	// MayFail is set if an assertion reads whether the client's session failed.
	MayFail bool
}

// Exit is one way to leave a step. To is nil for the end of the behavior. Index is ExitNext, or ExitBranch plus n.
type Exit struct {
	To    *Step
	Index int
}

// Stage says what a test with faults checks.
type Stage string

// The stages. Isolated fails dependencies with the service's resilience switched off, mechanism checks that its retries
// and circuit breakers work, and integrated fails dependencies with resilience on.
const (
	StageIsolated   Stage = "isolated"
	StageMechanism  Stage = "mechanism"
	StageIntegrated Stage = "integrated"
)

// TestFaults is the faults block of a test.
type TestFaults struct {
	Stage Stage
	// Dependencies are those to fail, and AllDependencies all that the configuration has.
	Dependencies, AllDependencies []string
	// DependenciesListed is set if the block names its Dependencies.
	DependenciesListed bool
	Kinds              []state.FaultKind
	// Status is the HTTP status of an injected error, and Delay the length of an injected delay. Each is 0 if not set.
	Status int
	Delay  time.Duration
	// AtOnce is the maximum number of faults in one case.
	AtOnce, MaxCases int
	// MaxSessions bounds the wait for a circuit breaker to open, and Recovery the wait for it to close.
	MaxSessions int
	Recovery    time.Duration
	// ResilienceOff and ResilienceOn switch the service's resilience, each as a test of one client. They may be nil.
	ResilienceOff, ResilienceOn *Test
}

// Assertion is a condition that must be true after a test has played. It reads its root names from Env.Result.
type Assertion struct {
	// Message is nil if it is not written.
	Condition, Message *expr.Expr
	// Source is the condition as written.
	Source string
	// Reads are the paths that the condition reads, each from its root name.
	Reads [][]string
	// ReadsMetrics is set if either expression reads metrics.
	ReadsMetrics bool
}

// IsSessionResult reports whether a path that an assertion reads is the role's session.ok or session.error.
func (r *Role) IsSessionResult(path []string) bool {
	if len(path) > 2 && path[0] == "client" && path[1] == r.Name {
		path = path[2:]
	}
	return len(path) > 1 && path[0] == "session" && path[1] != "steps"
}
