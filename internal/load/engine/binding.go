package engine

import (
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/queue"
	"github.com/simload/simload/internal/load/sampler"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
)

// boundScript is a script on one worker, with that worker's counters.
type boundScript struct {
	*script
	worker *Worker
	part   *runPart
	// actions are indexed by program.Action.Index. They and behaviors are bound on first use.
	actions    []*boundAction
	behaviors  map[*program.Behavior]*boundBehavior
	invariants []boundInvariant
	// secrets are those of the configuration and the environment. They are collected on first use.
	secrets []string
}

type boundAction struct {
	Binding
	*program.Action
	script *boundScript
	series *metrics.Series
	// queues is nil unless the action puts to a queue or takes from one.
	queues     *queue.Access
	reported   attempt.ProviderFigures
	slowest    *attempt.Slowest
	selector   *sampler.Selector
	lastTraced sanitize.LastRequest
}

type boundBehavior struct {
	*program.Behavior
	// record and edges are nil for an unnamed behavior, and for shared clients, probes and pool checks.
	record *metrics.Behavior
	edges  []boundEdge
}

type boundEdge struct {
	count *int64
	// bit is the edge's index in a paths.Set.
	bit int
}

type boundInvariant struct {
	*program.Invariant
	record *metrics.Invariant
}

func (w *Worker) bind(s *script) *boundScript {
	part := s.Run.parts[w.index]
	if bound := part.scripts[s]; bound != nil {
		return bound
	}
	bound := &boundScript{
		script: s, worker: w, part: part,
		actions: make([]*boundAction, len(s.Bindings)), behaviors: map[*program.Behavior]*boundBehavior{},
	}
	for _, i := range s.Client.Invariants {
		bound.invariants = append(bound.invariants, boundInvariant{i, part.metrics.Invariant(i.InvariantKey)})
	}
	part.scripts[s] = bound
	return bound
}

func (s *boundScript) action(a *program.Action) *boundAction {
	if bound := s.actions[a.Index]; bound != nil {
		return bound
	}
	key := metrics.Key{Auxiliary: s.Auxiliary, Action: a.Name}
	if s.Auxiliary == "" {
		key.Population, key.Route = s.Name, s.Route
		if a.Apart {
			key.Auxiliary = metrics.ApartName(a.Name)
		}
	}
	series := s.part.metrics.Series(key)
	s.actions[a.Index] = &boundAction{
		Binding: s.Bindings[a.Index], Action: a, script: s, series: series,
		reported: attempt.NewProviderFigures(a, s.part.metrics, series),
		slowest:  s.Run.precedents.SlowestAnswer(key), selector: s.part.exemplars.Selector(a.Name, key.Auxiliary != ""),
		queues: s.worker.queues.Bind(s.Run.id, s.Name, a, s.part.metrics),
	}
	return s.actions[a.Index]
}

func (s *boundScript) behavior(b *program.Behavior) *boundBehavior {
	if bound := s.behaviors[b]; bound != nil {
		return bound
	}
	bound := &boundBehavior{Behavior: b}
	s.behaviors[b] = bound
	if b.Name == "" || s.Auxiliary != "" {
		return bound
	}
	edges, bits := b.Edges(), s.Paths.Bits(b)
	bound.record, bound.edges = s.part.metrics.Behavior(b.Name), make([]boundEdge, len(edges))
	for i, edge := range edges {
		if edge.Kind != "" {
			bound.edges[i] = boundEdge{count: s.part.metrics.Edge(b.Name, edge), bit: bits[i]}
		}
	}
	return bound
}
