package guardrail

import (
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/figure"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// Rates and counts start from zero, and mean little before a window is full.
// They need no minimum of samples, since they must also show that nothing happened.
var (
	rateFigures  = []string{"per_second", "per_minute"}
	countFigures = []string{"total", "count", "ok", "started", "completed"}
)

// readiness says which figures can be judged yet: rates, counts, and any other that has minSamples observations.
type readiness struct {
	minSamples    int64
	rates, counts bool
	// stalledQueues are those whose age needs no samples, since a value has been in them for longer than the window.
	stalledQueues []string
}

// evaluation is the outcome of a guardrail's condition for one window or probe.
type evaluation struct {
	// holds is nil if the condition depends on a figure that is not ready, or if it failed with err.
	holds *bool
	err   error
	// figures are those that the condition names. margin is as in state.GuardrailStatus.
	figures []state.Figure
	margin  *float64
	// readsNull is set if one of figures has no samples at all.
	readsNull bool
	// partial holds every figure that the condition read, with an unknown value for each that was not ready.
	partial cty.Value
	// emptyListErr is set if an empty list left the condition undecided, and shortage if too few samples may have.
	emptyListErr error
	shortage     *sampleShortage
}

// evaluate decides a condition as soon as the figures that are ready are enough to decide it.
func evaluate(g *program.Guardrail, summary []byte, ready readiness) (e evaluation) {
	reads := g.Condition.Reads()
	figures := figure.Parse(summary, reads)
	e.figures, e.readsNull = figure.List(figures, reads)
	env := &expr.Env{Result: figures}
	holds, err := g.Condition.StrictBool(env)
	if expr.IsEmptyListError(err) {
		e.emptyListErr, holds, err = err, true, nil
	}
	root := figureNode{root: figures, value: figures, reads: reads}
	e.partial = ready.hideUnready(root)
	switch {
	case e.partial.IsWhollyKnown() && err == nil:
		e.holds = &holds
	case e.partial.IsWhollyKnown():
		e.err = err
	default:
		e.holds, e.err = g.Partial.Decide(e.partial)
		if e.holds == nil && g.Partial.ChecksForNull {
			root.exposeNulls = true
			e.holds, _ = g.Partial.Decide(ready.hideUnready(root)) // a null that it does not check for is unknown
		}
		if e.holds != nil {
			e.err = nil
		} else if e.err != nil && err != nil {
			e.err = err // it names the location and the cause
		}
	}
	if e.emptyListErr != nil && e.holds != nil && *e.holds {
		e.holds = nil
	}
	if e.holds == nil {
		e.shortage = findShortage(g, figures)
	} else {
		e.margin = g.Margin.Evaluate(env, *e.holds)
	}
	return e
}

// stillKnown reports whether every figure that was ready in one evaluation is ready in a later one.
func stillKnown(before, after cty.Value) bool {
	if !before.IsKnown() || !after.IsKnown() {
		return !before.IsKnown()
	}
	if !before.Type().IsObjectType() || !after.Type().IsObjectType() {
		return true
	}
	later := after.AsValueMap()
	for name, field := range before.AsValueMap() {
		if now, ok := later[name]; ok && !stillKnown(field, now) {
			return false
		}
	}
	return true
}

// figureNode is an object, a list or a single figure within the JSON summary of a window.
type figureNode struct {
	// path leads from root, the whole summary, to value. name is its last key.
	path        []string
	name        string
	root, value value.Value
	// reads are the remainders of the condition's paths that go through this node. An empty one ends here.
	reads [][]string
	// inCollection is set below a node that the condition reads whole, as a for expression does.
	inCollection bool
	// samples is the number of attempts or sessions that the figures at this node were computed from.
	samples float64
	// exposeNulls leaves the nulls and counts within a collection as they are, for the condition to check.
	exposeNulls bool
}

func (n figureNode) isReadWhole() bool {
	return slices.ContainsFunc(n.reads, func(path []string) bool { return len(path) == 0 })
}

func (n figureNode) child(name string, v value.Value) figureNode {
	child := n
	child.path, child.name, child.value, child.reads = append(slices.Clip(n.path), name), name, v, nil
	for _, path := range n.reads {
		if len(path) > 0 && path[0] == name {
			child.reads = append(child.reads, path[1:])
		}
	}
	return child
}

// hideUnready returns the part of a tree that a condition reads, with an unknown for each figure that is not ready.
func (r readiness) hideUnready(n figureNode) cty.Value {
	if !n.value.IsObject() && !n.value.IsArray() && !slices.ContainsFunc(n.reads, isNonEmpty) {
		return r.leaf(n)
	}
	if figure.At(n.value, "count").IsNumber() || figure.At(n.value, "started").IsNumber() {
		n.samples = figure.SampleCount(n.value, nil)
	}
	enough := n.samples >= float64(r.minSamples)
	if n.isReadWhole() {
		n.inCollection = true
		n.exposeNulls = n.exposeNulls && enough
	}
	if n.inCollection && !enough && (n.name == "errors" || n.name == "failures") {
		return cty.DynamicVal // even which kinds it holds depends on the samples
	}
	if n.value.IsArray() {
		var elements []cty.Value
		for _, element := range n.value.Elements() {
			elements = append(elements, r.hideUnready(n.child("", element)))
		}
		return cty.TupleVal(elements)
	}
	return cty.ObjectVal(r.fields(n))
}

func isNonEmpty(path []string) bool { return len(path) > 0 }

func (r readiness) fields(n figureNode) map[string]cty.Value {
	fields := map[string]cty.Value{}
	if n.inCollection {
		for key, field := range n.value.Elements() {
			name, _ := key.AsString()
			fields[name] = r.hideUnready(n.child(name, field))
		}
	}
	for _, path := range n.reads {
		if len(path) == 0 {
			continue
		}
		if _, done := fields[path[0]]; !done {
			fields[path[0]] = r.hideUnready(n.child(path[0], figure.At(n.value, path[:1]...)))
		}
	}
	return fields
}

func (r readiness) leaf(n figureNode) cty.Value {
	exposed := n.exposeNulls && !n.isReadWhole()
	switch {
	case n.value.IsNull() && exposed:
		return cty.NullVal(cty.Number)
	case n.value.IsNull():
		return cty.UnknownVal(cty.Number)
	case !n.value.IsNumber():
		text, _ := n.value.AsString()
		return cty.StringVal(text)
	}
	ready := n.samples >= float64(r.minSamples)
	switch {
	case figure.IsQueuePath(n.path):
		ready = r.queueFigureIsReady(n)
	case slices.Contains(rateFigures, n.name):
		ready = r.rates
	case slices.Contains(countFigures, n.name):
		ready = r.counts || exposed
	}
	if !ready {
		return cty.UnknownVal(cty.Number)
	}
	return cty.NumberVal(n.value.Big())
}
