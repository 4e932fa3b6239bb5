package view

import (
	"fmt"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/graph"
	"github.com/simload/simload/internal/state"
)

func TestAChangeOfModelInsideAMergedPointKeepsBothLoads(t *testing.T) {
	const seconds, changedAt = 4000, 1205
	var b timelineBuilder
	for second := range time.Duration(seconds) {
		pop := metrics.PopulationPoint{Desired: 10, Active: 9, Started: 200}
		if second >= changedAt {
			open := metrics.OpenLoad{Wanted: 2.5, Started: 2, Desired: 4, Active: 4}
			pop = metrics.PopulationPoint{Desired: 4, Active: 4, Started: 2, Open: open}
		}
		b.add(&metrics.ChartPoint{
			Start: second * time.Second, Width: time.Second, Populations: map[string]*metrics.PopulationPoint{"p": &pop},
		})
	}
	b.flushBefore(time.Hour * seconds)
	run := &state.Run{Declared: state.Declared{Open: []string{"p"}, Closed: []string{"p"}}}
	clients := newLoadPlan(run, nil, seconds*time.Second).load("p", b.slots(0, seconds*time.Second))
	arrivals := clients.OtherModel
	// The points are 12 s wide, and the one with the change has 5 s of clients and 7 s of arrivals.
	around := func(c Column) Column { return c[changedAt/12-1:][:3] }
	got := fmt.Sprint(around(clients.Wanted), around(clients.Actual), around(arrivals.Wanted), around(arrivals.Actual))
	if want := "[10 4.16667 0] [9 3.75 0] [0 1.45833 2.5] [0 1.16667 2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestABehaviorThatWasRemovedIsDrawnFromItsFigures(t *testing.T) {
	flow := metrics.FlowFigures{Edges: []metrics.EdgeFigures{
		{Edge: state.Edge{To: "a", Kind: state.EdgeStart}, Count: 5},
		{Edge: state.Edge{From: "a", Kind: state.EdgeNext}, Count: 3},
		{Edge: state.Edge{From: "a", Kind: state.EdgeUncaught}, Count: 2},
	}}
	var got []string
	for _, n := range newGraphs([]graph.Behavior{{Name: "other"}}, map[string]metrics.FlowFigures{"b": flow})[0].Nodes {
		got = append(got, fmt.Sprint(n.Label, *n.Count))
	}
	if want := "[[start] 5 [a since removed] 5 [end] 3 [failed] 2]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
