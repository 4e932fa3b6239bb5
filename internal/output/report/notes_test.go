package report

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const ms = time.Millisecond

func recordAttempts(s *metrics.Series, n int, latency, service, lag time.Duration) {
	for range n {
		s.OK++
		s.Latency.Record(latency)
		s.Service.Record(service)
		s.Lag.Record(lag)
	}
}

func series(t *metrics.Set, action string) *metrics.Series {
	return t.Series(metrics.Key{Population: "users", Action: action})
}

func stalledRun() (*state.Run, *metrics.Set) {
	var recorded metrics.Set
	recordAttempts(series(&recorded, "get"), 990, 60*ms, 2*ms, 58*ms)
	recordAttempts(series(&recorded, "get"), 5, 3*time.Second, 3*time.Second, 0)
	users := recorded.Sessions("users")
	users.Started, users.Completed, users.Dropped, users.Missed = 995, 995, 4, 290
	return &state.Run{
		ID: "r-2", Simulation: "freeze", Result: state.ResultPassed, Elapsed: 9 * time.Second,
		Declared: state.Declared{Unpaced: []string{"users"}},
	}, &recorded
}

func TestNotes(t *testing.T) {
	for name, tc := range map[string]struct {
		record  func(*metrics.Set, *metrics.Series)
		unpaced []string
		want    map[NoteKind]string
	}{
		"loopback, where lag exceeds service time": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 50, 1300*time.Microsecond, 200*time.Microsecond, 1100*time.Microsecond)
			recordAttempts(s, 1, 30*ms, ms, 29*ms)
		}},
		"lag that is small beside a slow target": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 100, 5*time.Second, 4800*ms, 200*ms)
		}},
		"lag": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 100, 201*ms, ms, 200*ms)
		}, want: map[NoteKind]string{
			LatencyAboveService: "comes from simload's own lag (200ms).", GeneratorLag: "Lower the load",
		}},
		"lag that is small beside the queue that it causes": {record: func(t *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 100, 7*time.Second, 20*ms, 1500*ms)
			t.Sessions("users").StartDelay.Record(5480 * ms)
		}, want: map[NoteKind]string{
			LatencyAboveService: "comes from waiting for a free client", GeneratorLag: "ran 1.50s late",
		}},
		"too few clients": {record: func(t *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 70, ms, ms, 0)
			recordAttempts(s, 30, 2100*ms, ms, ms)
			t.Sessions("users").StartDelay.Record(2099 * ms)
		}, want: map[NoteKind]string{
			LatencyAboveService: "2.10s against 1.00ms at p90. The difference comes from waiting for a free client",
		}},
		"too few connections, for one rare action": {record: func(t *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 1000, ms, ms, 0)
			recordAttempts(series(t, "pay"), 2, 300*ms, 100*ms, 0)
			series(t, "pay").Waits.Connection = 0.4
		}, want: map[NoteKind]string{
			LatencyAboveService: "of pay is well above service time: 300ms against 100ms at p50. " +
				"The difference comes from waiting for a free connection.",
		}},
		"a queue behind the limit": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 100, 501*ms, ms, 0)
			s.Waits = metrics.Waits{Limit: 50, Connection: 0.01}
		}, want: map[NoteKind]string{LatencyAboveService: "comes from queueing behind max_per_second."}},
		"a wait for an item": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 100, 501*ms, ms, 0)
			s.Waits.Item = 50
		}, want: map[NoteKind]string{LatencyAboveService: "comes from waiting for an item of a pool."}},
		"missed sessions": {record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 60, ms, ms, 0)
			s.OK++
			s.Latency.RecordPaced(3*time.Second, 100*ms)
			s.Service.Record(3 * time.Second)
		}, want: map[NoteKind]string{LatencyAboveService: "29 samples filled in"}},
		"no ports": {record: func(_ *metrics.Set, s *metrics.Series) {
			s.RecordError("generator_no_ports", "", time.Second)
			s.RecordError("timeout", "", time.Second)
		}, want: map[NoteKind]string{GeneratorErrors: "1 action failed on its side (generator_no_ports)"}},
		"unpaced, with an action that is always slow": {unpaced: []string{"users"}, record: func(t *metrics.Set,
			s *metrics.Series) {
			recordAttempts(s, 100, ms, ms, 0)
			recordAttempts(series(t, "export"), 5, 3*time.Second, 3*time.Second, 0)
		}, want: map[NoteKind]string{Uncorrected: "population.users"}},
		"unpaced, with a stall": {unpaced: []string{"idle", "users"}, record: func(_ *metrics.Set, s *metrics.Series) {
			recordAttempts(s, 5000, ms, ms, 0)
			recordAttempts(s, 1, 3*time.Second, 3*time.Second, 0)
		}, want: map[NoteKind]string{UncorrectedStall: "get stalled for 3.00s", Uncorrected: "for population.idle:"}},
	} {
		var recorded metrics.Set
		tc.record(&recorded, series(&recorded, "get"))
		got := New(&state.Run{Declared: state.Declared{Unpaced: tc.unpaced}}, &recorded).Notes
		if len(got) != len(tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
		for _, n := range got {
			if want, ok := tc.want[n.Kind]; !ok || !strings.Contains(n.Text, want) {
				t.Errorf("%s: got %v, want %q", name, n, want)
			}
		}
	}
}
