package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// sendExport stores the last sample of an agent that is done, or the one that follows its flush.
func (f *fakeCluster) sendExport(id string, export state.ExportStatus) {
	s := f.history[len(f.history)-1]
	s.Agent, s.Stage, s.Export, s.Metrics = id, state.StageDone, export, new(metrics.Set)
	f.store.Sequence++
	f.history = append(f.history, s)
	f.AddSample(f.store.Sequence, s)
	f.decide()
}

func flushingCluster(t *testing.T, before func(*fakeCluster)) *fakeCluster {
	f := newFakeCluster(t, 3*time.Second)
	requests := f.nextMetrics
	f.nextMetrics = func(id string) *metrics.Set {
		set := requests(id)
		set.Sessions("users").Started, set.Sessions("users").Completed = 10, 10
		return set
	}
	f.start("a", "b")
	f.pass(2*time.Second, "a", "b")
	before(f)
	f.sendExport("a", state.ExportStatus{Flushing: true, Dropped: state.Dropped{Spans: 1}})
	f.sendExport("b", state.ExportStatus{Flushing: true})
	return f
}

func requestHalt(f *fakeCluster) {
	halt := state.Stop{Reason: "halted", Halt: true, Early: true, At: f.now}
	f.editSpec(func(s *state.RunSpec) { s.RequestStop(halt) })
}

func TestARunCountsWhatTheLastFlushesDropped(t *testing.T) {
	f := flushingCluster(t, func(*fakeCluster) {})
	f.sendExport("a", state.ExportStatus{Dropped: state.Dropped{Spans: 10, Cause: "refused"}})
	f.tick(time.Second, "a", "b")
	f.failOver()
	f.want(state.Draining)
	f.sendExport("b", state.ExportStatus{Dropped: state.Dropped{Spans: 100, MetricExports: 1}})
	want := state.ExportStatus{Dropped: state.Dropped{Spans: 111, MetricExports: 1, Cause: "refused"}}
	if r := f.want(state.Finished); r.Export != want || r.Result != state.ResultPassed {
		t.Errorf("the run has %s with %+v, want it passed with %+v", r.Result, r.Export, want)
	}
}

func TestAHaltDoesNotWaitForAFlush(t *testing.T) {
	if r := flushingCluster(t, requestHalt).want(state.Halted); !r.Export.Flushing {
		t.Errorf("the run does not say that it ended before the flush: %+v", r.Export)
	}
}

func TestWhatHappensDuringAFlushDoesNotChangeTheResult(t *testing.T) {
	for name, event := range map[string]func(*fakeCluster){
		"a halt": requestHalt,
		"an agent's death": func(f *fakeCluster) {
			f.sendExport("a", state.ExportStatus{})
			f.tick(10*time.Second, "a")
		},
	} {
		f := flushingCluster(t, func(*fakeCluster) {})
		f.want(state.Draining)
		event(f)
		if r := f.want(state.Finished); r.Result != state.ResultPassed || !r.Export.Flushing {
			t.Errorf("after %s the run has %s with %+v", name, r.Result, r.Export)
		}
	}
}
