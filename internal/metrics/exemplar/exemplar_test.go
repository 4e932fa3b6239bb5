package exemplar

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func ids(all []Exemplar) (ids []string) {
	for _, x := range all {
		ids = append(ids, x.RequestID)
	}
	return ids
}

func self(x *Exemplar) *Exemplar { return x }

func TestWhatIsKept(t *testing.T) {
	var all []Exemplar
	add := func(id string, second, latency int, change func(*Exemplar)) {
		x := Exemplar{Action: "a", RequestID: id, Latency: time.Duration(latency)}
		x.Ended = time.Duration(second)*time.Second + time.Duration(len(all))
		change(&x)
		all = append(all, x)
	}
	ok, sampled := func(*Exemplar) {}, func(x *Exemplar) { x.Sampled = true }
	failed := func(kind string) func(*Exemplar) { return func(x *Exemplar) { x.Error = kind } }
	for i := range SlowestInRun + 1 {
		add(fmt.Sprint("stall", i), 0, 1000-i, ok)
	}
	for i := range SlowestInStretch + 1 {
		add(fmt.Sprint("calm", i), 1, 100-i, ok)
	}
	add("other action", 1, 1, func(x *Exemplar) { x.Action = "b" })
	add("apart", 1, 1, func(x *Exemplar) { x.Apart = true })
	add("faster traced", 1, 1, sampled)
	add("traced", 1, 2, sampled)
	add("first", 1, 0, failed("timeout"))
	add("second", 1, 0, failed("timeout"))
	add("other kind", 1, 0, failed("dns"))
	add("traced failure", 1, 0, func(x *Exemplar) { x.Error, x.Sampled = "timeout", true })
	add("first of its stretch", 2, 0, failed("timeout"))
	add("middle", 2, 0, failed("timeout"))
	add("latest", 2, 0, failed("timeout"))

	kept := ids(Choose(all, time.Second, self))
	dropped := slices.DeleteFunc(ids(all), func(id string) bool { return slices.Contains(kept, id) })
	if want := []string{"stall10", "calm3", "faster traced", "second", "middle"}; !slices.Equal(dropped, want) {
		t.Errorf("dropped %q, want %q", dropped, want)
	}
}

func TestKindsOfErrorAreBounded(t *testing.T) {
	var all []Exemplar
	for i := range 10 * MaxKinds {
		all = append(all, Exemplar{Action: "a", Error: fmt.Sprint("kind", i), Ended: time.Duration(i)})
	}
	if got := len(Choose(all, time.Second, self)); got != MaxKinds {
		t.Errorf("kept %d, want %d", got, MaxKinds)
	}
}

func TestALargeLogWidensItsStretchesAndKeepsBothEndsOfAnError(t *testing.T) {
	var log Log
	const seconds, actions = 600, 20
	reply := Private{Reply: strings.Repeat("x", 512)}
	for second := range seconds {
		var entry []Exemplar
		for action := range actions {
			entry = append(entry, Exemplar{
				Action: fmt.Sprint("a", action), Error: "status_500", Ended: time.Duration(second) * time.Second, Private: reply,
			})
		}
		log.Add(uint64(second+1), entry)
		log.Add(uint64(second+1), entry)
	}
	log.Thin()
	oldest, newest := log.bounds()
	if log.Width != 2*time.Second || oldest != 0 || newest != (seconds-1)*time.Second {
		t.Errorf("got stretches of %v, from %v to %v", log.Width, oldest, newest)
	}
	if got, want := len(log.Exemplars), actions*(seconds/2+1); got != want || log.size() > MaxBytes {
		t.Errorf("kept %d in %d bytes, want %d", got, log.size(), want)
	}
}

func TestALogIsStoredWhole(t *testing.T) {
	x := Exemplar{
		Action: "a", Population: "p", Route: "r", Apart: true, Client: 1, Session: 2, SentAt: 3, Ended: 4, Latency: 5,
		Service: 6, Error: "e", Message: "m", Interrupted: true, Method: "GET", URL: "u", Status: new(0), RequestID: "i",
		Private: Private{"q", "r", []byte{1}}, TraceID: [16]byte{15: 1}, SpanID: [8]byte{2}, Sampled: true,
	}
	log, loaded := Log{Sequence: 7, Width: time.Minute, Exemplars: []Exemplar{x, {Action: "b"}}}, Log{}
	data, err := log.MarshalBinary()
	if err == nil {
		err = loaded.UnmarshalBinary(data)
	}
	if err != nil || !reflect.DeepEqual(loaded, log) {
		t.Errorf("got %+v, %v; want %+v", loaded, err, log)
	}
}
