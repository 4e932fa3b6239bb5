package metrics

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/state"
)

func TestAProjectionHasEveryFigureThatIsRead(t *testing.T) {
	summary := func(paths ...[]string) value.Value {
		var set Set
		for _, key := range []Key{{Population: "p", Action: "count", Route: "r"}, {Auxiliary: "client.c", Action: "a"}} {
			s := set.Series(key)
			s.OK++
			b := set.Behavior("b")
			for _, h := range []*Histogram{
				&s.Latency, &s.Latency, &s.Service, &s.Lag, s.Timing("dns"), &b.Duration, &b.Active, &set.Sessions("p").StartDelay,
			} {
				h.Record(time.Second)
			}
		}
		*set.Outcome("o")++
		*set.Behavior("b").Edge(state.Edge{To: "s"})++
		set.Sessions("p").Started++
		set.Measure("m").Record(1)
		q := set.Queue("q")
		q.Put++
		q.Age.Record(time.Second)
		q.Wait.Record(time.Second)
		q.Observe("agent", 0, QueueLevel{1, time.Second, 1})
		var sum Set
		projection := NewProjection(paths)
		projection.Merge(&sum, &set)
		text, err := json.Marshal(projection.Summarize(&sum, time.Second, state.Declared{}))
		if err != nil {
			t.Fatal(err)
		}
		return value.Parse(string(text))
	}
	var check func(path []string, want value.Value)
	check = func(path []string, want value.Value) {
		got := summary(path)
		for _, name := range path {
			got, _ = got.Field(name)
		}
		if !got.Equal(want) {
			t.Errorf("%v is %s, want %s", path, got, want)
		}
		for key, inner := range want.Elements() {
			if want.IsObject() {
				name, _ := key.AsString()
				check(append(slices.Clone(path), name), inner)
			}
		}
	}
	check(nil, summary(nil))
	if summary([]string{"count"}).Equal(summary(nil)) {
		t.Error("a count kept the times")
	}
}
