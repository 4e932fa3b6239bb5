package graph

import (
	"slices"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

func TestEdgesHaveTheKeysThatAreCounted(t *testing.T) {
	const source = `
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "get" { path = "/" }
behavior "b" {
  step "first" {
    do         = [action.get]
    on_failure = step.lost
    branch {
      percent = 50
      to      = step.last
    }
    branch {
      percent = 50
      to      = step.last
    }
  }
  step "last" {
    wait {
      until      = self.id > 3
      timeout    = "1s"
      on_timeout = step.lost
    }
  }
  step "lost" { fail = "lost" }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}`
	want := compiletest.Program(t, source).Simulation("s").Declared.Edges["b"]
	for i := range want {
		want[i].ID = 0 // a flow's edges have none
	}
	cfg, _ := hclspec.Load(folder{fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}}, hclspec.Options{})
	g, err := New(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []state.Edge
	for _, e := range g.Behaviors()[0].Edges {
		got = append(got, e.Key)
	}
	if slices.SortFunc(got, state.Edge.Compare); len(got) != 7 || !slices.Equal(got, want) {
		t.Errorf("drawn: %v\ncounted: %v", got, want)
	}
}
