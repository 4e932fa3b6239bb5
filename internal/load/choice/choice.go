// Package choice makes a client's random choices. Each depends only on the client's seed and a draw number, so it is
// the same on any worker and agent.
package choice

import (
	"fmt"
	"math"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// Salts tell apart the choices that a client makes with the same draw number.
const (
	saltOrigin uint64 = iota + 1
	saltBehavior
	saltBranch
	saltPercent
	saltJitter
	saltBackground
	saltElement
)

// random returns a number in [0, 1).
func random(seed, draw, salt uint64) float64 {
	return expr.UnitFloat(expr.Mix(expr.Mix(seed, draw), salt))
}

// TickDraw returns the first draw number of one tick of a background block.
func TickDraw(block string, tick uint64) uint64 {
	return expr.Mix(expr.Mix(saltBackground, expr.Hash(block)), tick)
}

// NextElementDraw returns the draw number of the next element of a for_each.
func NextElementDraw(draw uint64) uint64 { return expr.Mix(draw, saltElement) }

// Origin picks a point in a population's area.
func Origin(p *program.Population, seed uint64) (lat, lon float64) {
	draws := expr.Mix(seed, saltOrigin)
	return p.Area.Point(func() float64 {
		draws = expr.Mix(draws, saltOrigin)
		return expr.UnitFloat(draws)
	})
}

// Behavior picks one of a population's behaviors, by their weights.
func Behavior(p *program.Population, seed, draw uint64) *program.Behavior {
	total := 0.0
	for _, w := range p.Mix {
		total += w.Weight
	}
	remaining := random(seed, draw, saltBehavior) * total
	for _, w := range p.Mix {
		remaining -= w.Weight
		if remaining < 0 {
			return w.Behavior
		}
	}
	return p.Mix[len(p.Mix)-1].Behavior
}

// Backoff returns a random pause between half and all of first × 2^doublings, which is capped at longest.
func Backoff(first, longest time.Duration, doublings int, env *expr.Env) time.Duration {
	pause := min(math.Ldexp(float64(first), doublings), float64(longest))
	return time.Duration(pause * (1 + random(env.Seed, env.Draw, saltJitter)) / 2)
}

// IsSelected evaluates an action's `when` and `percent`. With forElement it evaluates only the expressions that read
// `each`, and otherwise only the rest.
func IsSelected(a *program.Action, env *expr.Env, forElement bool) (bool, error) {
	applies := func(x *expr.Expr) bool {
		return x != nil && (a.ForEach != nil && x.Uses()&expr.Each != 0) == forElement
	}
	if applies(a.When) {
		if wanted, err := a.When.Bool(env); !wanted || err != nil {
			return false, err
		}
	}
	if !applies(a.Percent) {
		return true, nil
	}
	share, err := percent(a.Percent, env)
	return random(env.Seed, env.Draw, saltPercent)*100 < share, err
}

// Branch picks a step's exit. It draws one number from 0 to 100, and the branches take consecutive ranges of it.
// favored are the edges of the step's behavior to make more likely, if any.
func Branch(step *program.Step, env *expr.Env, favored []state.Edge) (program.Exit, error) {
	remaining := random(env.Seed, env.Draw, saltBranch) * 100
	if len(favored) > 0 {
		remaining = bias(step, env, favored, remaining)
	}
	for i, b := range step.Branches {
		if applies, err := Holds(b.When, env); err != nil {
			return program.Exit{}, err
		} else if !applies {
			continue
		}
		share, err := percent(b.Percent, env)
		remaining -= share
		if remaining < 0 || err != nil {
			return program.Exit{To: b.To, Index: program.ExitBranch + i}, err
		}
	}
	return program.Exit{To: step.Next, Index: program.ExitNext}, nil
}

// bias replaces the number that picks a branch, half of the time, by one that leads to a favored edge. An edge that no
// number could lead to stays unreachable.
func bias(step *program.Step, env *expr.Env, edges []state.Edge, drawn float64) float64 {
	var favored []int
	for _, edge := range edges {
		if edge.From == step.Name && (edge.Kind == state.EdgeBranch || edge.Kind == state.EdgeNext) {
			favored = append(favored, edge.Branch)
		}
	}
	pick := int(random(env.Seed, env.Draw, expr.Hash("lean")) * 2 * float64(len(favored))) // "lean" is only a salt
	if pick >= len(favored) {
		return drawn
	}
	from, to := 0.0, 100.0
	for i, b := range step.Branches {
		share := 0.0
		if applies, _ := Holds(b.When, env); applies { // an error is met again when the branch is chosen
			share, _ = percent(b.Percent, env)
		}
		if i+1 == favored[pick] {
			to = min(from+share, to)
			break
		}
		from += share
	}
	if from >= to {
		return drawn
	}
	return (from + to) / 2
}

// Holds evaluates an optional condition, which defaults to true.
func Holds(condition *expr.Expr, env *expr.Env) (bool, error) {
	if condition == nil {
		return true, nil
	}
	return condition.Bool(env)
}

// percent evaluates an optional percent, which defaults to 100.
func percent(share *expr.Expr, env *expr.Env) (float64, error) {
	if share == nil {
		return 100, nil
	}
	p, err := share.Float(env)
	if err == nil && (p < 0 || p > 100) {
		err = &expr.Error{Range: share.Range(), Message: fmt.Sprintf("percent is %g, which is not between 0 and 100", p)}
	}
	return p, err
}
