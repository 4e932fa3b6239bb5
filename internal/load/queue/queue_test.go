package queue

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// worker is a port with its metrics. It has one run, which uses queues a and b.
type worker struct {
	*Port
	metrics *metrics.Set
}

func newSet(remote bool, capacity int) *Set {
	s := NewSet(remote)
	for _, name := range []string{"a", "b"} {
		s.Use("run", &program.Queue{Name: name, Capacity: capacity})
	}
	return s
}

func newWorker(s *Set, index int, requestStep func(int)) worker {
	return worker{s.NewPort(index, requestStep), new(metrics.Set)}
}

func (w worker) put(name string, x value.Value) bool {
	a := &program.Action{Effects: program.Effects{Put: []program.Put{{Queue: &program.Queue{Name: name}}}}}
	return w.Bind("run", "takers", a, w.metrics).Put(0, x, 0)
}

// client takes from the queues that each letter of names stands for.
type client struct {
	*Taker
	names string
}

func (*client) Served(time.Duration) {}

func (w worker) take(names string) *client {
	a, c := new(program.Action), &client{names: names}
	for _, name := range names {
		a.TakeValues = append(a.TakeValues, &program.Queue{Name: string(name)})
	}
	c.Taker = w.Bind("run", "takers", a, w.metrics).NewTaker(c)
	c.Take(0)
	return c
}

func number(x value.Value) int64 {
	n, _ := x.AsInt()
	return n
}

// model is the rules of a local Set, written as simply as possible.
type model struct {
	queued  map[string][]int64
	waiting []*client
	held    map[*client][]int64
}

func (m *model) serve() {
	for i := 0; i < len(m.waiting); i++ {
		c := m.waiting[i]
		if strings.Count(c.names, "a") > len(m.queued["a"]) || strings.Count(c.names, "b") > len(m.queued["b"]) {
			continue
		}
		for _, letter := range c.names {
			name := string(letter)
			m.held[c], m.queued[name] = append(m.held[c], m.queued[name][0]), m.queued[name][1:]
		}
		m.waiting, i = slices.Delete(m.waiting, i, i+1), -1
	}
}

func (m *model) close(c *client) {
	m.waiting = slices.DeleteFunc(m.waiting, func(other *client) bool { return other == c })
	for i, n := range m.held[c] {
		name := c.names[i : i+1]
		m.queued[name] = slices.Sorted(slices.Values(append(m.queued[name], n)))
	}
	delete(m.held, c)
	m.serve()
}

func TestASetFollowsItsModel(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 40).Draw(t, "capacity")
		s, m := newSet(false, capacity), &model{queued: map[string][]int64{}, held: map[*client][]int64{}}
		workers := []worker{newWorker(s, 0, func(int) {}), newWorker(s, 1, func(int) {})}
		var clients []*client
		last := int64(0)
		for range 200 {
			w := workers[rapid.IntRange(0, 1).Draw(t, "worker")]
			switch op := rapid.IntRange(0, 5).Draw(t, "operation"); {
			case op < 3:
				name, waiting := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"), len(m.waiting)
				last++
				m.queued[name] = append(m.queued[name], last)
				m.serve()
				full := len(m.waiting) == waiting && len(m.queued[name]) > capacity
				if full {
					m.queued[name] = m.queued[name][:len(m.queued[name])-1]
				}
				if accepted := w.put(name, value.Int(last)); accepted == full {
					t.Fatalf("value %d: accepted is %v", last, accepted)
				}
			case op == 3:
				c := w.take(rapid.SampledFrom([]string{"a", "b", "ab", "ba", "aa"}).Draw(t, "take"))
				clients, m.waiting = append(clients, c), append(m.waiting, c)
				m.serve()
			case len(clients) > 0:
				i := rapid.IntRange(0, len(clients)-1).Draw(t, "client")
				c := clients[i]
				clients = slices.Delete(clients, i, i+1)
				if op == 4 && c.HasValues() {
					c.Use(0)
					delete(m.held, c)
				} else {
					c.Close(0)
					m.close(c)
				}
			}
			w.Resume(0)
			for _, c := range clients {
				var got []int64
				for _, it := range c.items {
					got = append(got, number(it.Value))
				}
				if !slices.Equal(got, m.held[c]) {
					t.Fatalf("a taker of %q has %v, want %v", c.names, got, m.held[c])
				}
			}
		}
		total := new(metrics.Set)
		total.Merge(workers[0].metrics)
		total.Merge(workers[1].metrics)
		s.Observe("run", total, 0, 0, false)
		for name, q := range total.EachQueue() {
			if level, _ := q.Level(); q.Put != q.Taken+q.Dropped+level.Depth {
				t.Fatalf("queue %s has put %d, taken %d, dropped %d and left %d", name, q.Put, q.Taken, q.Dropped, level.Depth)
			}
		}
	})
}

func TestWorkersInParallelUseEachValueOnce(t *testing.T) {
	t.Parallel()
	const workers, each = 4, 2000
	s, uses := newSet(false, workers*each), make([]atomic.Int32, workers*each)
	var wakeups [workers]chan struct{}
	for i := range wakeups {
		wakeups[i] = make(chan struct{}, 4*workers*each)
	}
	var all sync.WaitGroup
	for i := range workers {
		all.Go(func() {
			w := newWorker(s, i, func(other int) { wakeups[other] <- struct{}{} })
			for n := range each {
				w.take("a").Close(0) // it may be served at any moment before it leaves
				c := w.take("a")
				w.put("a", value.Int(int64(i*each+n)))
				for w.Resume(0); c.IsWaiting(); w.Resume(0) {
					<-wakeups[i]
				}
				uses[number(c.Value(0))].Add(1)
				c.Use(0)
			}
		})
	}
	all.Wait()
	for n := range uses {
		if count := uses[n].Load(); count != 1 {
			t.Fatalf("value %d was used %d times", n, count)
		}
	}
}

func TestAQueueIsFullAtItsLimitOfText(t *testing.T) {
	t.Parallel()
	s := newSet(false, program.MaxQueueCapacity)
	x := value.String(strings.Repeat("x", program.MaxQueuedValueBytes))
	s.Preload("a", slices.Repeat([]value.Value{x}, program.MaxQueueBytes/program.MaxQueuedValueBytes-1), 0)
	w := newWorker(s, 0, nil)
	accepted := []bool{w.put("a", x), w.put("a", value.String("y"))}
	w.take("a").Use(0)
	if accepted = append(accepted, w.put("a", x)); !slices.Equal(accepted, []bool{true, false, true}) {
		t.Fatalf("accepted: %v", accepted)
	}
}

func TestARemoteTakerAsksForOneQueueAfterTheOther(t *testing.T) {
	t.Parallel()
	s := newSet(true, 1)
	w := newWorker(s, 0, nil)
	want := func(when string, waitingA, returnedA, waitingB int) {
		t.Helper()
		all := map[string]Traffic{}
		for _, traffic := range s.Collect() {
			all[traffic.Name] = traffic
		}
		got := []int{all["a"].Waiting, len(all["a"].Returned), all["b"].Waiting}
		if !slices.Equal(got, []int{waitingA, returnedA, waitingB}) || s.HasTraffic() {
			t.Fatalf("%s: the traffic is %+v", when, all)
		}
	}
	c := w.take("ba")
	want("at first", 1, 0, 0)
	w.Deliver("a", []Item{{Value: value.Int(1), Order: 1}, {Value: value.Int(2), Order: 2}}, 0)
	want("with a value of a", 0, 1, 1)
	s.ReturnPartial()
	want("once it has waited too long", 1, 1, 0)
	w.Deliver("a", []Item{{Value: value.Int(1), Order: 1}}, 0)
	w.Deliver("b", []Item{{Value: value.Int(3), Order: 1}}, 0)
	want("with both", 0, 0, 0)
	w.Resume(0)
	if !c.HasValues() || number(c.Value(0)) != 3 || number(c.Value(1)) != 1 {
		t.Fatalf("the taker has %+v", c.items)
	}
}

func TestAValueIsEncodedWithoutLoss(t *testing.T) {
	t.Parallel()
	for _, x := range []value.Value{
		value.String(""), value.String("not UTF-8: \xff"), value.Int(-1 << 63), value.Float(2), value.Float(1e-300),
		value.Bool(false), value.Parse("123456789012345678901234567890"), value.Parse(`{"a": [1, "b", null]}`),
	} {
		if got, err := ParseValue(AppendValue(nil, x)); got != x || err != nil {
			t.Errorf("%v became %v (%v)", x, got, err)
		}
	}
}

func FuzzParseValue(f *testing.F) {
	corpus := []string{"", "stext", "f12345678", `j{"a":[1,2.5e3,"b",null]}`, "j1e999", `j"\ud800"`}
	fuzztest.Run(f, 2000, corpus, func(t *testing.T, encoded string) {
		x, err := ParseValue([]byte(encoded))
		if err != nil {
			return
		}
		if again, err := ParseValue(AppendValue(nil, x)); err != nil || !again.Equal(x) {
			t.Fatalf("%v became %v (%v)", x, again, err)
		}
	})
}
