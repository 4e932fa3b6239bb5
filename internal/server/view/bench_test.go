package view_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/server/dashboard"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

// busyMetrics returns some seconds of 50 actions at 5 a second each, with widely spread latencies.
func busyMetrics(random *rand.Rand, seconds int) *metrics.Set {
	recorded := new(metrics.Set)
	for action := range 50 {
		s := recorded.Series(metrics.Key{Population: "closed", Action: fmt.Sprint("action_", action)})
		for range 5*seconds - random.IntN(seconds+1) {
			service, lag := time.Duration(2e7*math.Exp(random.NormFloat64())), time.Duration(1e5*random.ExpFloat64())
			s.Latency.Record(service + lag)
			s.Service.Record(service)
			s.Lag.Record(lag)
			s.Timing("first_byte").Record(service / 2)
			s.OK++
			if random.IntN(100) == 0 {
				s.OK, s.Failed = s.OK-1, s.Failed+1
				s.RecordError("timeout", "no answer", time.Second)
			}
		}
	}
	return recorded
}

// BenchmarkDayReport goes from a closed store to the file, as `report -html` does after a run. To be
// quick to set up, the run's first 23 hours are put a minute at a time, which is how they are kept.
func BenchmarkDayReport(b *testing.B) {
	p, random, attempts := newFakeRun(b), rand.New(rand.NewPCG(1, 2)), int64(0)
	for second, n := 0, 60; second < 24*3600; second += n {
		if second == 23*3600 {
			n = 1
		}
		recorded := busyMetrics(random, n)
		total := recorded.Total()
		attempts += total.Count()
		p.put("a", int64(second), time.Duration(second+n)*time.Second, recorded)
	}
	p.end(0)
	p.store.Close()
	name := filepath.Join(b.TempDir(), "report.html")
	for b.Loop() {
		v := p.writeReport(name)
		if len(v.Timeline.AtS) != 720 || len(v.Timeline.Actions) != 50 || v.Report.Metrics.Count != attempts {
			b.Fatalf("got %d points of %d actions, and %d of %d attempts", len(v.Timeline.AtS), len(v.Timeline.Actions),
				v.Report.Metrics.Count, attempts)
		}
	}
	info, err := os.Stat(name)
	must(b, err)
	megabytes, seconds := float64(info.Size())/1e6, b.Elapsed().Seconds()/float64(b.N)
	b.ReportMetric(megabytes, "MB")
	b.ReportMetric(seconds, "s/report")
	if megabytes >= 5 || seconds >= 3 {
		b.Errorf("the report has %.2f MB and took %.2f s, want under 5 MB and 3 s", megabytes, seconds)
	}
}

func (p *fakeRun) writeReport(name string) view.Run {
	var err error
	p.store, err = store.Open(p.t.Context(), p.folder, time.Minute)
	must(p.t, err)
	defer p.store.Close()
	v := p.read(state.Window{})
	file, err := os.Create(name)
	must(p.t, err)
	must(p.t, dashboard.WriteReport(file, v))
	must(p.t, file.Close())
	return v
}

// BenchmarkLiveView is one poll of a full timeline with 50 actions, a sample after the last.
func BenchmarkLiveView(b *testing.B) {
	p, random := newFakeRun(b), rand.New(rand.NewPCG(1, 2))
	reader := new(view.Reader)
	step := func() { p.put("a", int64(p.sent), time.Duration(p.sent+1)*time.Second, busyMetrics(random, 1)) }
	poll := func() {
		v, err := reader.Run(b.Context(), p.store, p.Run)
		must(b, err)
		_, err = json.Marshal(v)
		must(b, err)
	}
	for range 700 {
		step()
	}
	poll()
	for b.Loop() {
		b.StopTimer()
		step()
		b.StartTimer()
		poll()
	}
}
