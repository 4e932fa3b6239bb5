package view_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

const config = `
variable "key" {
  default   = "hunter2-secret"
  sensitive = true
}
provider "http" { base_url = "http://127.0.0.1:1" }
action "http_request" "get" {
  path    = "/"
  headers = { key = var.key }
}
behavior "visit" {
  step "one" { do = [action.get] }
}
behavior "unused" {
  step "one" { do = [action.get] }
}
curve "rise" {
  stages = [{ to = 100, over = "100s" }]
}
simulation "s" {
  params = { key = var.key }
  population "open" {
    arrivals  = curve.rise
    behaviors = { visit = 1 }
  }
  population "closed" {
    clients   = 10
    behaviors = { visit = 1 }
  }
}`

// fakeRun is a run in a real store, whose samples and record the test writes itself.
type fakeRun struct {
	*state.Run
	t      testing.TB
	folder datadir.Folder
	store  *store.Store
	term   *store.LeaderTerm
	sent   int
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFakeRun(t testing.TB) *fakeRun {
	folder := datadir.Folder(t.TempDir())
	s, err := store.Open(t.Context(), folder, time.Minute)
	must(t, err)
	t.Cleanup(s.Close)
	digest, err := s.PutSources(t.Context(), &store.Sources{
		Files: map[string][]byte{"main.sim.hcl": []byte(config)}, Globs: map[string][]string{"*.sim.hcl": {"main.sim.hcl"}},
	}, nil)
	must(t, err)
	term, err := s.Campaign(t.Context(), "a", time.Hour, nil)
	must(t, err)
	return &fakeRun{t: t, folder: folder, store: s, term: term, Run: &state.Run{
		ID: "r", Simulation: "s", Phase: state.Running, Config: digest, StartedAt: time.Now(),
		Declared: state.Declared{Actions: map[string][]string{"open": nil, "closed": nil}, Behaviors: []string{"visit"}},
	}}
}

func (p *fakeRun) put(agent string, second int64, elapsed time.Duration, recorded *metrics.Set) {
	p.sent, p.Elapsed = p.sent+1, max(p.Elapsed, elapsed)
	must(p.t,
		p.store.PutSample(p.t.Context(), fmt.Sprint(p.sent), metrics.Sample{Metrics: recorded, Progress: state.Progress{
			Run: p.ID, Agent: agent, Second: second, Elapsed: elapsed, Populations: map[string]state.Level{
				"closed": {Desired: 5, Active: 4},
			},
		}}))
}

// send puts whole seconds of one agent, each with ten attempts and one pass.
func (p *fakeRun) send(agent string, seconds ...int64) {
	for _, second := range seconds {
		p.put(agent, second, time.Duration(second+1)*time.Second, attempts(10))
	}
}

func attempts(n int64) *metrics.Set {
	recorded := new(metrics.Set)
	s := recorded.Series(metrics.Key{Population: "closed", Action: "get"})
	for s.OK < n {
		s.OK++
		s.Latency.Record(time.Duration(s.OK) * time.Millisecond)
	}
	recorded.Sessions("open").Started = 1
	*recorded.Behavior("visit").Edge(state.Edge{To: "one", Kind: state.EdgeStart}) = 1
	return recorded
}

// end finishes the run, and compacts its history as if that much time had passed.
func (p *fakeRun) end(after time.Duration) {
	p.Phase = state.Finished
	totals, err := p.store.Totals(p.t.Context(), p.ID)
	must(p.t, err)
	must(p.t, p.term.PutTotals(p.t.Context(), p.ID, totals))
	must(p.t, p.term.PutRun(p.t.Context(), p.Run))
	must(p.t, p.store.NewCompactor().Compact(p.t.Context(), p.StartedAt.Add(p.Elapsed+after)))
}

func (p *fakeRun) read(w state.Window) view.Run {
	v, err := view.Read(p.t.Context(), p.store, p.Run, w)
	must(p.t, err)
	return v
}

func wantJSON(t *testing.T, what string, got any, want string) {
	t.Helper()
	if text, err := json.Marshal(got); err != nil || string(text) != want {
		t.Errorf("%s: got %s, want %s (%v)", what, text, want, err)
	}
}

func TestALiveViewDrawsWholeSecondsAndGaps(t *testing.T) {
	p := newFakeRun(t)
	reader := new(view.Reader)
	look := func() view.Run {
		v, err := reader.Run(t.Context(), p.store, p.Run)
		must(t, err)
		return v
	}
	wantJSON(t, "before any sample", look().Timeline.PerSecond, "[]")
	p.send("a", 0, 1, 2)
	p.send("b", 0, 1)
	wantJSON(t, "while b is behind", look().Timeline.PerSecond, "[20,20]")
	p.send("b", 2, 5)
	p.send("a", 5)
	p.put("a", 6, 6200*time.Millisecond, attempts(4))
	v := look()
	wantJSON(t, "times", v.Timeline.AtS, "[0,1,2,3,5]")
	wantJSON(t, "rate", v.Timeline.PerSecond, "[20,20,20,null,20]")
	wantJSON(t, "clients", v.Timeline.Populations["closed"].Actual, "[8,8,8,null,8]")
	wantJSON(t, "clients wanted", v.Timeline.Populations["closed"].Wanted, "[10,10,10,10,10]")
	open := v.Timeline.Populations["open"]
	wantJSON(t, "arrivals", []view.Column{open.Wanted, open.Actual}, "[[0.5,1.5,2.5,4,5.5],[2,2,2,null,2]]")
	wantJSON(t, "to come", []float64{open.Ahead.AtS[0], open.Ahead.Wanted[0], slices.Max(open.Ahead.Wanted), *v.EndS},
		"[6,6,99.999,100]")

	p.Checkpoint.Held, p.Breaches = 2*time.Second, []state.Breach{
		{OnBreach: state.OnBreachHold, At: time.Second, Until: 3 * time.Second},
	}
	v = look()
	wantJSON(t, "wanted around a hold", v.Timeline.Populations["open"].Wanted, "[2,2,2,null,3.5]")
	wantJSON(t, "the end after a hold", v.EndS, "102")

	p.Phase = state.Finished
	v = look()
	wantJSON(t, "the last fifth of a second", []view.Column{v.Timeline.WidthS, v.Timeline.PerSecond},
		"[[1,1,1,2,1.2],[20,20,20,null,20]]")
	if len(v.Graphs) != 1 || *v.Graphs[0].Edges[0].Count != 9 || *v.Graphs[0].Edges[1].Count != 0 ||
		v.Report.Metrics.Count != 84 {
		t.Errorf("got %d attempts and the graphs %+v", v.Report.Metrics.Count, v.Graphs)
	}
	if got := v.Percentiles.Latency[slices.Index(v.Percentiles.Percent, 90)]; got != *v.Report.Metrics.Latency.P90 {
		t.Errorf("p90 is %v on the curve, and %v in the report", got, *v.Report.Metrics.Latency.P90)
	}
	uncached, err := json.Marshal(p.read(state.Window{}))
	must(t, err)
	wantJSON(t, "a view that was built up", v, string(uncached))
	if strings.Contains(string(uncached), "hunter2") {
		t.Error("the view holds a secret")
	}
}

func TestAWindowIsExactFromSecondsAndSaysWhenItIsNot(t *testing.T) {
	p := newFakeRun(t)
	p.send("a", 0, 59, 60, 61, 62, 119, 120, 130)
	requested := state.Window{After: 61 * time.Second, Until: 63 * time.Second}
	v := p.read(requested)
	wantJSON(t, "from seconds", []any{v.Window, v.Report.Metrics.Count, v.Report.Metrics.PerSecond, v.Timeline.AtS},
		`[{"after_s":61,"until_s":63,"exact":true},20,10,[61,62]]`)
	p.end(2 * time.Hour)
	v = p.read(requested)
	wantJSON(t, "from minutes", []any{v.Window, v.Report.Metrics.Count, v.Timeline.WidthS},
		`[{"after_s":60,"until_s":120,"exact":false},40,[60]]`)
	wantJSON(t, "to the end", p.read(state.Window{After: 2 * time.Minute}).Window,
		`{"after_s":120,"until_s":131,"exact":true}`)
	wantJSON(t, "the whole", p.read(state.Window{}).Timeline.WidthS, "[60,60,11]")
	_, err := view.Read(t.Context(), p.store, p.Run, state.Window{After: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "it lasted 2m11s") {
		t.Errorf("a window after the end gave the error %v", err)
	}
}

func TestTheWorkspaceListsPendingRunsAndNoTokens(t *testing.T) {
	stored := state.NewRecords()
	stored.Runs["old"] = &state.Run{ID: "old", Simulation: "s", Phase: state.Finished}
	stored.Workspace.Specs = []state.RunSpec{
		{Run: "new", Simulation: "s", CreatedAt: time.Unix(1, 0), Stop: &state.Stop{}},
	}
	stored.Agents["a"] = &state.Agent{ID: "a", API: state.API{Link: "http://127.0.0.1/?token=hunter2"}}
	v := view.NewWorkspace(stored)
	wantJSON(t, "runs", []any{len(v.Simulations), v.Simulations[0].Phase, v.Runs[0].Run, v.Runs[1].Run, v.Agents[0].ID},
		`[1,"draining","new","old","a"]`)
	if text, _ := json.Marshal(v); strings.Contains(string(text), "hunter2") {
		t.Errorf("a token is in %s", text)
	}
}
