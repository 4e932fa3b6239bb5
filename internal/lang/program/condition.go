package program

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/state"
)

// Threshold judges a run by its metrics, which Condition reads from Env.Result.
type Threshold struct {
	Name string
	// Condition is nil if it reads a secret and the configuration could not be unsealed.
	Condition *expr.Expr
	// Source is the condition as written.
	Source string
	// Window is the part of the run that the threshold applies to. The zero Window is all of it.
	Window state.Window
	// TotalSessions holds each population's total_sessions, in the built-in DeliveredThreshold only.
	TotalSessions map[string]int64
	// Unverified holds the paths in Condition that end in an error kind or a failure reason that is not known to exist.
	Unverified [][]string

	// BuiltIn marks a threshold that every simulation has, unless it declares one of the same name.
	BuiltIn bool
	Written WrittenCondition
}

// The names of the built-in thresholds.
const (
	ErrorsThreshold    = "errors"
	SessionsThreshold  = "sessions"
	DeliveredThreshold = "delivered"
)

// SessionsWithOwnErrors is the condition of the built-in SessionsThreshold if the simulation declares its own
// ErrorsThreshold. That one limits failed actions, so this one ignores the sessions that they end.
const SessionsWithOwnErrors = "metrics.sessions.behavior_failure_rate <= 0.01"

// ExcusesFailedActions reports whether t is the built-in threshold with the condition SessionsWithOwnErrors.
func (t *Threshold) ExcusesFailedActions() bool {
	return t.BuiltIn && t.Source == SessionsWithOwnErrors
}

// StoredThreshold is a threshold that can be evaluated without its configuration. It holds no secret.
type StoredThreshold struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	// Condition has the values of variables, locals and files written in. It is empty if one of them is sensitive.
	Condition string `json:"condition,omitempty"`
	// File and Line say where the condition is written.
	File          string           `json:"file"`
	Line          int              `json:"line"`
	Window        state.Window     `json:"window,omitzero"`
	TotalSessions map[string]int64 `json:"total_sessions,omitempty"`
	Unverified    [][]string       `json:"unverified,omitempty"`
	BuiltIn       bool             `json:"built_in,omitempty"`
}

// WrittenCondition is a condition's syntax tree and source file, with the constants that it can read.
type WrittenCondition struct {
	Expr      hcl.Expression
	File      []byte
	Constants *hcl.EvalContext
}

// Stored returns the threshold in the form that can be stored.
func (t *Threshold) Stored() StoredThreshold {
	at := t.Condition.Range()
	p := StoredThreshold{
		Name: t.Name, Source: t.Source, File: at.Filename, Line: at.Start.Line,
		Window: t.Window, TotalSessions: t.TotalSessions, Unverified: t.Unverified, BuiltIn: t.BuiltIn,
	}
	switch {
	case t.BuiltIn:
		p.Condition = t.Source
	case !t.Condition.Sensitive():
		p.Condition = t.Written.withValues()
	}
	return p
}

// withValues returns the condition's text with the value of each constant in its place, or "" if one is sensitive.
func (w WrittenCondition) withValues() string {
	var references []hclsyntax.Expression
	syntax.Visit(w.Expr, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			references = append(references, n)
		case *hclsyntax.FunctionCallExpr:
			if slices.Contains(syntax.FileFunctions, n.Name) {
				references = append(references, n)
			}
		}
	})
	slices.SortStableFunc(references, func(a, b hclsyntax.Expression) int {
		return cmp.Compare(a.Range().Start.Byte, b.Range().Start.Byte)
	})
	var text strings.Builder
	done := w.Expr.Range().Start.Byte
	for _, reference := range references {
		at := reference.Range()
		v, diags := limit.Evaluate(reference, w.Constants)
		if diags.HasErrors() || at.Start.Byte < done {
			continue // a figure, a loop variable, or part of a call that is already replaced
		}
		if v.ContainsMarked() {
			return ""
		}
		text.Write(w.File[done:at.Start.Byte])
		text.WriteString("(" + string(hclwrite.TokensForValue(v).Bytes()) + ")")
		done = at.End.Byte
	}
	text.Write(w.File[done:w.Expr.Range().End.Byte])
	return text.String()
}

// Guardrail is a condition that must stay true during a run.
type Guardrail struct {
	Name string
	// Condition reads the metrics of the last Window from Env.Result. It is nil with a Probe.
	Condition *expr.Expr
	// Margin measures Condition.
	Margin *Margin
	// Partial is Condition for when some of its figures are not known.
	Partial *PartialCondition
	// Source is the condition as written.
	Source     string
	Window     time.Duration
	MinSamples int64
	OnBreach   state.BreachAction
	// Probe is nil for a guardrail over metrics. It has no state, and one Background with one action, whose Condition is
	// the guardrail's. That action is in Simulation.Actions, but not in Simulation.Declared.
	Probe *Client
}

// Margin measures how close a condition is to changing its result. It is nil for a condition that cannot be measured.
type Margin struct {
	// Figure and Limit are the two sides of a comparison.
	Figure, Limit *expr.Expr
	IsLowerLimit  bool
	// Parts are the operands of && or ||.
	Parts [2]*Margin
	IsOr  bool
}

// Evaluate returns the distance from the figure to its limit, as a fraction of the limit, or nil if there is none. It
// is negative for a breach. For && it is the smaller of the operands' margins, and for || the larger. holds is the
// condition's result.
func (m *Margin) Evaluate(env *expr.Env, holds bool) *float64 {
	margin, ok := m.headroom(env)
	// If the sign disagrees with the result, an operand without a margin decided it.
	if !ok || holds && margin < 0 || !holds && margin > 0 {
		return nil
	}
	return &margin
}

func (m *Margin) headroom(env *expr.Env) (float64, bool) {
	if m == nil {
		return 0, false
	}
	if m.Figure == nil {
		a, hasA := m.Parts[0].headroom(env)
		b, hasB := m.Parts[1].headroom(env)
		if !hasB || hasA && (a > b) == m.IsOr {
			return a, hasA
		}
		return b, true
	}
	figure, figureErr := m.Figure.Float(env)
	bound, limitErr := m.Limit.Float(env)
	margin := (bound - figure) / math.Abs(bound)
	if m.IsLowerLimit {
		margin = (figure - bound) / math.Abs(bound)
	}
	return margin, figureErr == nil && limitErr == nil && !math.IsInf(margin, 0) && !math.IsNaN(margin)
}
