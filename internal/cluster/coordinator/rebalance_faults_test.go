package coordinator

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// failOver replaces the coordinator with one that knows only what was stored.
func (f *engineCluster) failOver() {
	if f.record == nil || f.ended() {
		return
	}
	now, record, totals := epoch.Add(f.now), new(state.Run), new(metrics.Totals)
	if text, err := json.Marshal(f.record); err != nil || json.Unmarshal(text, record) != nil {
		f.t.Fatalf("the record cannot be read: %v", err)
	}
	record.Seen = now
	for i, s := range f.history[:f.saved] {
		totals.Add(uint64(i+1), s)
	}
	e := StoredState{
		Workspace: &state.Workspace{Specs: []state.RunSpec{f.spec}}, Runs: map[string]*state.Run{"r": record},
		Totals: map[string]*metrics.Totals{"r": totals}, Agents: map[string]*state.Agent{},
		Sequence: f.sequence, PreviousLease: &state.LeaderLease{Resigned: true, Seen: now},
	}
	for _, p := range f.peers {
		if p.beat != nil {
			e.Agents[p.id] = p.beat
		}
	}
	var after uint64
	f.c, after = Resume(f.c.options, now, now, e)
	f.c.SetSimulation("r", f.sims[len(f.sims)-1])
	for ; after < f.sequence; after++ {
		f.c.AddSample(after+1, f.history[after])
	}
}

func TestASuccessorFinishesAHandoverFromAnyStep(t *testing.T) {
	sim := visitors(t, `duration = "3s"`, "arrivals = 100")
	alone := newEngineCluster(t, sim, 1).finish()
	for _, agents := range []int{1, 2} {
		for steps := 0; steps < 30; steps += stride(8) {
			f := newEngineCluster(t, sim, agents)
			f.pass(time.Second)
			joiner := f.join(2 * timeStep)
			f.peers[0].leaving = agents > 1
			f.pass(time.Duration(steps) * timeStep)
			f.failOver()
			wantSame(t, f.finish(), alone)
			if len(f.record.Gaps) > 0 || f.record.Live.Count != 300 || !slices.ContainsFunc(f.visits, func(v visit) bool {
				return v.agent == joiner.id
			}) {
				t.Fatalf("after %d steps: %d counted, gaps %v, or the joiner sent nothing", steps, f.record.Live.Count,
					f.record.Gaps)
			}
		}
	}
}

func TestAnExtensionHeardTooLateLeavesAGapAndTheLoadMoves(t *testing.T) {
	for _, takes := range []time.Duration{100 * time.Millisecond, 2 * time.Second} {
		f := newEngineCluster(t, visitors(t, `duration = "3s"`, "arrivals = 100"), 2)
		f.takes = takes
		f.pass(2500 * time.Millisecond)
		f.apply(visitors(t, `duration = "8s"`, "arrivals = 100"))
		f.pass(timeStep)
		f.peers[1].delay = 0
		f.peers[1].inbox = append(f.peers[1].inbox, timed[*state.Run]{f.now + 1500*time.Millisecond, f.record})
		sent := len(slices.Compact(f.finish()))
		gaps := f.record.Gaps
		if len(gaps) != 1 || (gaps[0].At-3*time.Second).Abs() > 100*time.Millisecond ||
			gaps[0].For > takes+500*time.Millisecond {
			t.Fatalf("%d of 800 were sent, and the gaps are %+v", sent, gaps)
		}
		if want := 800 - int(gaps[0].For.Seconds()*50); sent < want-5 || sent > want+5 || sent != len(f.visits) ||
			f.record.Revision != 2 {
			t.Errorf("%d were sent, %d of them distinct, by revision %d; the gap %+v leaves %d", len(f.visits), sent,
				f.record.Revision, gaps, want)
		}
	}
}

// backlog has one agent work off waiting arrivals until 7.5 s, while the other ends at 3 s and goes.
func backlog(t *testing.T, goes func(*peer)) *engineCluster {
	f := newEngineCluster(t, visitors(t, `duration = "3s"`, "arrivals = 10\nmax_clients = 4"), 2)
	f.peers[0].slow = 900 * time.Millisecond
	f.pass(3500 * time.Millisecond)
	goes(f.peers[1])
	f.pass(3200 * time.Millisecond)
	if len(f.record.Assignments) != 1 || f.record.Phase != state.Running {
		t.Fatalf("the run is %s, with assignments %+v", f.record.Phase, f.record.Assignments)
	}
	return f
}

func TestAnExtensionReassignsTheShardsOfAnAgentThatLeft(t *testing.T) {
	for how, goes := range map[string]func(*peer){
		"left": func(p *peer) { p.leaving = true },
		"died": func(p *peer) { p.dead = true },
	} {
		f := backlog(t, goes)
		if sent := f.finish(); len(sent) != 30 || len(f.record.Gaps) > 0 {
			t.Errorf("it %s, with no extension: %d of 30 were sent, and the gaps are %+v", how, len(sent), f.record.Gaps)
		}

		f = backlog(t, goes)
		f.failOver()
		f.apply(visitors(t, `duration = "20s"`, "arrivals = 10\nmax_clients = 100"))
		f.finish()
		f.wantUniqueIDs()
		half := f.record.StartedAt.Sub(epoch) + 10*time.Second
		late := slices.DeleteFunc(f.visits, func(v visit) bool { return v.at <= half })
		if gaps := f.record.Gaps; len(late) != 100 || len(gaps) != 1 ||
			(gaps[0].At-3*time.Second).Abs() > 100*time.Millisecond {
			t.Errorf("it %s: %d of the last 100 were sent, and the gaps are %+v", how, len(late), gaps)
		}
	}
}
