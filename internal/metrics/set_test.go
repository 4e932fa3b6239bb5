package metrics

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"pgregory.net/rapid"

	"github.com/simload/simload/internal/state"
)

// fill touches every field.
func fill(t *Set) *Set {
	s := t.Series(Key{Population: "riders", Action: "login"})
	s.OK, s.Failed, s.Interrupted, s.Skipped, s.Unanswered = 3, 1, 2, 5, 1
	s.Latency.Record(1234567 * time.Nanosecond)
	s.Service.Record(time.Millisecond)
	s.Lag.Record(2 * MaxTrackable)
	s.Timing("first_byte").Record(time.Microsecond)
	s.RecordError("timeout", "no answer", time.Second)
	t.Series(Key{Population: "drivers", Action: "login"}).OK = 4
	p := t.Sessions("riders")
	for i, n := range p.counters() {
		*n = int64(i + 1)
	}
	p.Wanted, p.Denied = 10, 1
	p.StartDelay.Record(time.Second)
	p.RecordFailure("no driver")
	*t.Outcome("rides") += 2.5
	b := t.Behavior("ride")
	b.Count, b.Failed = 2, 1
	b.Duration.Record(time.Minute)
	b.Active.Record(time.Second)
	t.Measure("eta_s").Record(-2.5)
	apart := t.Series(Key{Auxiliary: "client.oauth", Action: "token"})
	apart.OK = 100
	apart.Latency.Record(time.Hour)
	return t
}

func encode(t *testing.T, set *Set) []byte {
	t.Helper()
	data, err := set.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSummaryJSON(t *testing.T) {
	set := fill(new(Set))
	*set.Outcome("huge") = math.Inf(1)
	data, err := json.Marshal(set.Summarize(2*time.Second, state.Declared{
		Actions:   map[string][]string{"riders": {"login", "cancel"}, "idle": nil},
		Timings:   map[string][]string{"cancel": {"first_byte"}},
		Outcomes:  []string{"tips"},
		Behaviors: []string{"walk"}, Measures: []string{"fare"},
	}))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"[count,ok,failed,interrupted,skipped,error_rate,per_second]": "[10,7,1,2,5,0.125,5]",
		"[errors,route]": `[{"timeout":1},{}]`,
		"behavior.ride.[count,failed,duration_ms.max,active_ms.max]": "[2,1,60000,1000]",
		"[behavior.walk.count,behavior.walk.active_ms.p50]":          "[0,null]",
		"measure.[eta_s.count,eta_s.p95,fare.count,fare.p95]":        "[1,-2.5,0,null]",
		`apart.client\.oauth.[count,action.token.ok]`:                "[100,100]",
		"[action.@keys,population.@keys]":                            `[["cancel","login"],["drivers","idle","riders"]]`,
		"latency_ms.[min,p50,max]":                                   "[1.235,1.235,1.235]",
		"timing.first_byte_ms.mean":                                  "0.001",
		"action.login.count":                                         "10",
		"action.cancel.[count,error_rate,errors,latency_ms.p99]":     "[0,null,{},null]",
		"action.cancel.timing.first_byte_ms.max":                     "null",
		"population.riders.[count,action.login.error_rate]":          "[6,0.25]",
		"population.idle.[action,sessions.shortfall]":                "[{},0]",
		"population.drivers.sessions.failures":                       "{}",
		"sessions.[started,failed_starts,missed_ticks,shortfall]":    "[1,8,9,0.1]",
		"sessions.failures":                                          `{"no driver":1}`,
		"outcome.[rides.per_minute,tips.total,huge.total]":           "[75,0,null]",
	} {
		if got := gjson.GetBytes(data, path).Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if len(set.series) != 3 || len(set.behaviors) != 1 {
		t.Error("Summarize changed the set")
	}
}

func TestRatesHaveSixDigits(t *testing.T) {
	sum := fill(new(Set)).Summarize(7*time.Second, state.Declared{})
	if perMinute := *sum.Outcome["rides"].PerMinute; sum.PerSecond != 1.42857 || perMinute != 21.4286 {
		t.Errorf("%v a second, %v a minute", sum.PerSecond, perMinute)
	}
}

func TestHasErrorMessagePredictsWhetherAMessageIsKept(t *testing.T) {
	var s Series
	for i := range 200 {
		kind, message := fmt.Sprint(i/2, strings.Repeat("x", i/2*9)), fmt.Sprint("message ", i)
		quoted, kept := s.HasErrorMessage(kind), false
		s.RecordError(kind, message, time.Second)
		for _, c := range s.errors {
			kept = kept || c.Message == message
		}
		if quoted == kept {
			t.Fatalf("%s: HasErrorMessage said %v, and kept is %v", message, quoted, kept)
		}
	}
}

func TestTakeCountsEverythingOnce(t *testing.T) {
	live, want := fill(new(Set)), encode(t, fill(new(Set)))
	s := live.Series(Key{Population: "riders", Action: "login"})
	timing := s.Timing("first_byte")
	first := live.Take()
	if !bytes.Equal(encode(t, live.Take()), encode(t, new(Set))) {
		t.Error("a second Take is not empty")
	}
	fill(live)
	if s.OK != 3 || timing.Count() != 1 {
		t.Error("pointers did not stay valid")
	}
	if !bytes.Equal(encode(t, first), want) || !bytes.Equal(encode(t, live.Take()), want) {
		t.Error("what was taken is not what was recorded")
	}
}

func TestRecordingAllocatesNothingAfterATake(t *testing.T) {
	live := fill(new(Set))
	s := live.Series(Key{Population: "riders", Action: "login"})
	allocs := testing.AllocsPerRun(10, func() {
		s.reset()
		s.Service.Record(time.Millisecond)
		s.Timing("first_byte").Record(time.Microsecond)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestKindsAndMessagesAreBounded(t *testing.T) {
	var live, total Set
	for i := range 1000 {
		message := "\xff" + strings.Repeat("é", 1000)
		live.Series(Key{Population: "p", Action: "a"}).RecordError(fmt.Sprint("kind", i), message, time.Second)
		if i%100 == 99 {
			total.Merge(live.Take())
		}
	}
	problems := total.Problems()
	if len(problems) != maxKinds+1 || problems[0].Kind != OtherKind || problems[0].Count != 1000-maxKinds {
		t.Fatalf("%d kinds, first %s with %d", len(problems), problems[0].Kind, problems[0].Count)
	}
	if m := problems[1].Message; len(m) > maxMessageBytes || !utf8.ValidString(m) {
		t.Errorf("the sample is %q", m)
	}
}

func TestProblemsAndTotalSpanSeries(t *testing.T) {
	set := fill(new(Set))
	set.Series(Key{Population: "drivers", Action: "login"}).RecordError("timeout", "slow", 7*time.Second)
	cancel := set.Series(Key{Population: "riders", Action: "cancel"})
	cancel.RecordError("timeout", "late", 500*time.Millisecond)
	cancel.RecordError("dns", "no host", -time.Second)
	cancel.RecordError(KindExpect, "line 1", 2*time.Second)
	set.Series(Key{Population: "riders", Action: "pay"}).RecordError(KindExpect, "line 2", 3*time.Second)
	set.Series(Key{Auxiliary: "client.oauth", Action: "token"}).RecordError("timeout", "apart", 9*time.Second)
	want := []Problem{
		{"timeout", "slow", 3, []string{"cancel", "login"}, "", new(0.5), new(7.0)},
		{"dns", "no host", 1, []string{"cancel"}, "", new(0.0), new(0.0)},
		{KindExpect, "line 1", 1, []string{"cancel"}, "", new(2.0), new(2.0)},
		{KindExpect, "line 2", 1, []string{"pay"}, "", new(3.0), new(3.0)},
		{"timeout", "apart", 1, []string{"token"}, "client.oauth", new(9.0), new(9.0)},
	}
	if got := set.Problems(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if total := set.Total(); total.OK != 7 || total.Unanswered != 1 {
		t.Errorf("the total has %d ok and %d unanswered", total.OK, total.Unanswered)
	}
}

func TestStoredFormLosesNothing(t *testing.T) {
	set := fill(new(Set))
	var back Set
	if err := back.UnmarshalBinary(encode(t, set)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(back.Summarize(time.Second, state.Declared{}), set.Summarize(time.Second, state.Declared{})) {
		t.Error("the figures changed")
	}
	total := back.Total()
	if total.Unanswered != 1 || total.Lag.overflow != 1 || back.Problems()[0].Message != "no answer" {
		t.Error("what the summary leaves out was lost")
	}
}

func TestStoredFormStaysReadable(t *testing.T) {
	// Series p, a: 1 ok, with a latency of 5 ns. Field 23 is from a later version.
	data, _ := hex.DecodeString("01" + "a20181" + "a4016170026161030108" + "a401820501020503050505" + "17f5")
	var set Set
	if err := set.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	if s := set.Series(Key{Population: "p", Action: "a"}); s.OK != 1 || s.Latency.mean() != 5 {
		t.Errorf("%d ok, mean %v", s.OK, s.Latency.mean())
	}
	for _, bad := range [][]byte{nil, {2}, data[:len(data)-1]} {
		if set.UnmarshalBinary(bad) == nil || set.Total().OK != 1 {
			t.Errorf("%x was accepted, or changed the set", bad)
		}
	}
}

func TestDamagedBytesAreRefusedOrUsable(t *testing.T) {
	good := encode(t, fill(new(Set)))
	rapid.Check(t, func(t *rapid.T) {
		data := bytes.Clone(good)
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		var set Set
		if set.UnmarshalBinary(data) != nil {
			return
		}
		if d := set.Summarize(time.Second, state.Declared{}).Latency; d.Min != nil && (*d.Min > *d.P50 || *d.P50 > *d.Max) {
			t.Fatalf("min %v, p50 %v, max %v", *d.Min, *d.P50, *d.Max)
		}
	})
}

// BenchmarkManySeries reports, as B/op, the memory of 5,000 series.
func BenchmarkManySeries(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		var set Set
		for i := range 5000 {
			s := set.Series(Key{Population: "p", Action: fmt.Sprint(i)})
			for j := range time.Duration(100) {
				d := 10*time.Millisecond + j*100*time.Microsecond
				s.Latency.Record(d)
				s.Service.Record(d)
				s.Lag.Record(d / 200)
			}
		}
	}
}

func TestSessionCountersKeepTheirStoredOrder(t *testing.T) {
	s := Sessions{
		Started: 1, Completed: 2, Failed: 3, Interrupted: 4, Dropped: 5, Missed: 6,
		TimedOutWaits: 7, FailedStarts: 8, MissedTicks: 9,
	}
	for i, counter := range s.counters()[:9] {
		if *counter != int64(i+1) {
			t.Errorf("place %d holds the counter that earlier versions stored at %d", i+1, *counter)
		}
	}
}

func TestRoutesSurviveStorageAndAddUp(t *testing.T) {
	var written, read Set
	for route, ok := range map[string]int64{"": 1, state.DefaultRoute: 20, "mine": 300} {
		written.Series(Key{Population: "users", Action: "get", Route: route}).OK = ok
	}
	written.Series(Key{Auxiliary: "client.oauth", Action: "get"}).OK = 4000
	data, err := written.MarshalBinary()
	if err == nil {
		err = read.UnmarshalBinary(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	m := read.Summarize(time.Second, state.Declared{
		Actions: map[string][]string{"users": {"get"}}, Routes: []string{state.DefaultRoute, "idle", "mine"},
	})
	for route, want := range map[string]int64{state.DefaultRoute: 21, "mine": 300, "idle": 0} {
		if get, listed := m.Route[route].Action["get"]; !listed || get.Count != want || m.Route[route].Count != want {
			t.Errorf("route %s: got %+v, want a count of %d", route, m.Route[route], want)
		}
	}
	got := [3]int64{m.Count, m.Action["get"].Count, m.Population["users"].Count}
	if got != [3]int64{321, 321, 321} || len(m.Route) != 3 {
		t.Errorf("got totals of %v over %d routes, want 321 over 3", got, len(m.Route))
	}
}
