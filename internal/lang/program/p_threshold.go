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

	BuiltIn bool
	Written WrittenCondition
}

// The names of the built-in thresholds.
const (
	ErrorsThreshold    = "errors"
	SessionsThreshold  = "sessions"
	DeliveredThreshold = "delivered"
)

// sessionsBesideOwnErrors is the built-in Sessions of a simulation that writes its own Errors.
// That says how many actions may fail, so the sessions that they end are left to it.
const SessionsWithOwnErrors = "metrics.sessions.behavior_failure_rate <= 0.01"

// ExcusesFailedActions reports whether a built-in Sessions leaves failed actions to the simulation's own Errors.
func (t *Threshold) ExcusesFailedActions() bool {
	return t.BuiltIn && t.Source == SessionsWithOwnErrors
}

// IsDefault reports whether a threshold is one that every simulation has, unless it writes its own.
func (t *Threshold) IsDefault() bool { return t.BuiltIn }

// StoredThreshold is a threshold that can be stored, and judged without its configuration. It holds no secret.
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

// written is a condition as it stands in its file, with the constants that it reads.
type WrittenCondition struct {
	Expr      hcl.Expression
	File      []byte
	Constants *hcl.EvalContext
}

// Stored returns the threshold in that form.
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
			continue // it is a figure or a loop's variable, or is inside a call that has been replaced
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

// Margin tells how far a condition is from changing. A nil one has no answer.
type Margin struct {
	// A comparison has a figure and a limit, which is a floor or a ceiling.
	Figure, Limit *expr.Expr
	IsLowerLimit  bool
	// Conditions joined by && or || have parts.
	Parts [2]*Margin
	IsOr  bool
}

// Evaluate returns a model.Reading's Margin, given whether the condition held. Evaluate
// comparisons joined by && it is the least, and by || the greatest.
func (m *Margin) Evaluate(env *expr.Env, held bool) *float64 {
	room, ok := m.headroom(env)
	// A part that has no margin may have decided.
	if !ok || held && room < 0 || !held && room > 0 {
		return nil
	}
	return &room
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
	limit, limitErr := m.Limit.Float(env)
	room := (limit - figure) / math.Abs(limit)
	if m.IsLowerLimit {
		room = (figure - limit) / math.Abs(limit)
	}
	return room, figureErr == nil && limitErr == nil && !math.IsInf(room, 0) && !math.IsNaN(room)
}
