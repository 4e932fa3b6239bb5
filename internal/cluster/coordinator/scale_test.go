//go:build unix

package coordinator

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// storedSecond is one agent's second as the store holds it: 10,000 requests over
// 200 series, 1% of them failed, with times spread log-normally.
func storedSecond(b *testing.B, rng *rand.Rand) []byte {
	around := func(median time.Duration) time.Duration {
		return time.Duration(float64(median) * math.Exp(0.6*rng.NormFloat64()))
	}
	var t metrics.Set
	for i := range 200 {
		s := t.Series(metrics.Key{Population: fmt.Sprint("population", i%4), Action: "work" + strings.Repeat("s", i/4)})
		for range 50 {
			service, lag := around(time.Duration(5+i%40)*time.Millisecond), around(100*time.Microsecond)
			s.Latency.Record(service + lag)
			s.Service.Record(service)
			s.Lag.Record(lag)
			s.Timing("first_byte").Record(service * 9 / 10)
			if rng.IntN(100) > 0 {
				s.OK++
			} else {
				s.Failed++
				s.RecordError("status_503", "Service Unavailable", time.Second)
			}
		}
	}
	data, err := (&metrics.Sample{Metrics: &t}).MarshalBinary()
	if err != nil {
		b.Fatal(err)
	}
	return zstd.EncodeTo(nil, data)
}

// cpu is the time that the process has worked, collection included.
func cpu(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkFiftyAgents gives the share of one core that a coordinator needs for 50 agents with 200 series each and a
// guardrail. An operation is one second: samples decoded and added, heartbeats heard, and records and totals encoded.
func BenchmarkFiftyAgents(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	stored := make([][]byte, 53)
	for i := range stored {
		stored[i] = storedSecond(b, rng)
	}
	f := newFakeCluster(b, 15*time.Second,
		guardrailBlock("metrics.error_rate < 0.05 && metrics.action.work.latency_ms.p99 < 500", "30s", "halt"))
	ids := make([]string, 50)
	for i := range ids {
		ids[i] = fmt.Sprint("agent", i)
	}
	f.start(ids...)
	f.nextMetrics = func(string) *metrics.Set {
		var s metrics.Sample
		data, err := zstd.DecodeTo(nil, stored[rng.IntN(len(stored))])
		if err := errors.Join(err, s.UnmarshalBinary(data)); err != nil {
			b.Fatal(err)
		}
		return s.Metrics
	}
	f.noHistory = true
	f.pass(30*time.Second, ids...)
	before := cpu(b)
	for b.Loop() {
		f.pass(time.Second, ids...)
	}
	b.ReportMetric((cpu(b)-before).Seconds()/float64(b.N), "cores")
	if r := f.want(state.Running); r.Live.PerSecond != 500_000 {
		b.Fatalf("it counted %d requests a second", r.Live.PerSecond)
	}
}
