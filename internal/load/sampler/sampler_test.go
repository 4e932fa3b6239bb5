package sampler

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/plugin/call"
)

// cluster plays the way from an attempt to the log: selectors on each worker, and a sample from each agent.
type cluster struct {
	agents  [][]Set
	log     exemplar.Log
	entries uint64
}

func newCluster(agents, workers int) *cluster {
	c := &cluster{}
	for range agents {
		c.agents = append(c.agents, make([]Set, workers))
	}
	return c
}

func (c *cluster) offer(random *rand.Rand, x exemplar.Exemplar, details call.Details) {
	workers := c.agents[random.IntN(len(c.agents))]
	s := workers[random.IntN(len(workers))].Selector(x.Action, x.Apart)
	if x.Error != "" || s.Wants(x.Ended, x.Latency, x.Sampled) {
		s.Add(&Candidate{Exemplar: x, Details: details})
	}
}

// sample returns what the agents store.
func (c *cluster) sample(at time.Duration) (stored []exemplar.Exemplar) {
	for _, workers := range c.agents {
		var candidates []Candidate
		for i := range workers {
			candidates = workers[i].Take(candidates)
		}
		exemplars := Exemplars(candidates, at)
		c.entries++
		c.log.Add(c.entries, exemplars)
		stored = append(stored, exemplars...)
	}
	return stored
}

func randomAttempt(random *rand.Rand, at time.Duration, actions int) exemplar.Exemplar {
	x := exemplar.Exemplar{
		Action: fmt.Sprint("a", random.IntN(actions)), SentAt: int64(at), Ended: at, Sampled: random.IntN(20) == 0,
		Latency: time.Duration(1 + random.ExpFloat64()*1e12),
	}
	if random.IntN(10) == 0 {
		x.Error = fmt.Sprint("kind", random.IntN(2))
		x.Latency *= time.Duration(random.IntN(2))
	}
	return x
}

func TestAgentsKeepWhatOneWhoSawEveryAttemptWould(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		c := newCluster(1+random.IntN(3), 1+random.IntN(3))
		length := []time.Duration{5 * time.Second, 800 * time.Second, 3 * time.Hour}[seed%3]
		var all exemplar.Log
		for at, sampledAt := time.Duration(1), time.Duration(0); at < length; {
			x := randomAttempt(random, at, 2)
			all.Exemplars = append(all.Exemplars, x)
			c.offer(random, x, "")
			if at-sampledAt > time.Second || random.IntN(50) == 0 {
				c.sample(at)
				sampledAt = at
			}
			at += 1 + time.Duration(random.ExpFloat64()*float64(length)/8000)
		}
		c.sample(length)
		c.log.Thin()
		all.Thin()
		sameTime := func(a, b exemplar.Exemplar) bool { return a.Ended == b.Ended }
		if !slices.EqualFunc(c.log.Exemplars, all.Exemplars, sameTime) {
			t.Errorf("seed %d: kept %d, want the %d of the whole", seed, len(c.log.Exemplars), len(all.Exemplars))
		}
	}
}

func TestSecretsAreMaskedBeforeTheReplyIsCut(t *testing.T) {
	const secret = "s3cret-of-the-client"
	exchange := call.Exchange{
		Method: "GET", URL: "http://host/" + secret + "?name=ann&api_key=unknown-key", RequestID: "for " + secret,
		Reply: "unknown-key " + strings.Repeat("é", 248) + secret + strings.Repeat("é", 100),
	}
	c := Candidate{Details: exchange.Details(), Secrets: []string{secret}}
	c.Error, c.Message = "status_500", "refused "+secret
	x := c.masked()
	got := []string{x.URL, x.Query, x.RequestID, x.Message, x.Reply}
	want := []string{
		"http://host/(sensitive)", "name=ann&api_key=(sensitive)", "for (sensitive)", "refused (sensitive)",
		"(sensitive) " + strings.Repeat("é", 248) + "(sen",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	c.Error = ""
	if reply := c.masked().Reply; reply != "" {
		t.Errorf("a success has the reply %q", reply)
	}
}

// BenchmarkRunLength plays three agents on virtual time, and compares what they keep after 25 hours and after 2.5.
// At both times the run has all its stretches, and half of the attempts are traced so that each stretch is full.
func BenchmarkRunLength(b *testing.B) {
	const short, long, perSecond, limit = 150 * time.Minute, 25 * time.Hour, 20, 1.1
	for b.Loop() {
		random, c := rand.New(rand.NewPCG(1, 1)), newCluster(3, 2)
		memory, storage := map[time.Duration]float64{}, map[time.Duration]float64{}
		var lastHour exemplar.Log
		for at := time.Duration(0); at < long; {
			for i := range time.Duration(perSecond) {
				exchange := call.Exchange{
					Method: "GET", URL: fmt.Sprint("http://127.0.0.1:8080/orders/", random.Uint32()), Reply: "an error",
					RequestID: fmt.Sprintf("%032x", random.Uint64()),
				}
				x := randomAttempt(random, at+i, 3)
				x.Sampled = i%2 == 0
				c.offer(random, x, exchange.Details())
			}
			stored := c.sample(at + perSecond)
			at += time.Second
			if at > long-time.Hour || at > short-time.Hour && at <= short {
				lastHour.Exemplars = append(lastHour.Exemplars, stored...)
			}
			if at == short || at == long {
				c.log.Thin()
				storage[at], lastHour = storedBytes(b, &c.log)+storedBytes(b, &lastHour), exemplar.Log{}
				memory[at] = liveBytes()
			}
		}
		runtime.KeepAlive(c)
		b.ReportMetric(storage[long]/(1<<20), "MiB-stored")
		b.ReportMetric(storage[long]/storage[short], "storage-ratio")
		b.ReportMetric(memory[long]/memory[short], "memory-ratio")
		if storage[long] > limit*storage[short] || memory[long] > limit*memory[short] {
			b.Errorf("storage went from %.0f to %.0f bytes, and memory from %.0f to %.0f; the limit is %v times",
				storage[short], storage[long], memory[short], memory[long], limit)
		}
	}
}

func storedBytes(b *testing.B, log *exemplar.Log) float64 {
	b.Helper()
	data, err := log.MarshalBinary()
	if err != nil {
		b.Fatal(err)
	}
	return float64(len(data))
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the encoder's pool of buffers
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
