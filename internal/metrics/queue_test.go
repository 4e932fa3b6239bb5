package metrics

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

// queueSample returns an agent's sample of one second, after it has been stored and read again.
func queueSample(t *testing.T, agent string, second int64, level QueueLevel) Sample {
	t.Helper()
	end, live := time.Duration(second+1)*time.Second, NewWorkerSet()
	q := live.Queue("issues")
	q.Put, q.Taken, q.Dropped, q.Lost, q.Waits = 10, 1, 2, 3, 4
	q.Age.Record(end)
	q.Wait.Record(time.Millisecond)
	q.Observe(agent, end, level)
	sample := Sample{Progress: state.Progress{Agent: agent, Second: second, Elapsed: end}, Metrics: live.Take()}
	if !q.isEmpty() {
		t.Errorf("Take left %+v", q)
	}
	data, err := sample.MarshalBinary()
	if err == nil {
		err = sample.UnmarshalBinary(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return sample
}

func TestAQueuesDepthIsTheSumOfEachAgentsLatest(t *testing.T) {
	samples := []Sample{
		queueSample(t, "a", 0, QueueLevel{Depth: 500, Oldest: time.Hour, Waiting: 9}),
		queueSample(t, "b", 1, QueueLevel{Depth: 7, Oldest: time.Second, Waiting: 2}),
		queueSample(t, "a", 1, QueueLevel{Depth: 30, Oldest: 2 * time.Second}),
		queueSample(t, "b", 0, QueueLevel{Depth: 900}),
		queueSample(t, "c", 0, QueueLevel{Depth: 40}),
		queueSample(t, "c", 1, QueueLevel{}),
	}
	rollup, point := Rollup{Width: time.Minute}, new(ChartPoint)
	for i, s := range samples {
		rollup.Add(uint64(i+1), s)
		var read ChartPoints
		data, err := SpanOf(0, s).ChartPoints().MarshalBinary()
		if err != nil || read.UnmarshalBinary(data) != nil {
			t.Fatal("a chart's point could not be stored and read:", err)
		}
		point.Merge(read.Points[0])
	}
	figures := rollup.Flush().Metrics.Summarize(2*time.Second, state.Declared{Queues: []string{"idle"}}).Queue
	got := figures["issues"]
	if *got.Age.Min != 1000 || *got.Age.Max != 2000 || *got.Wait.Max != 1 {
		t.Errorf("the ages are %v to %v, and the longest wait %v", *got.Age.Min, *got.Age.Max, *got.Wait.Max)
	}
	got.Age, got.Wait = Distribution{}, Distribution{}
	want := QueueFigures{
		Put: 60, Taken: 6, Dropped: 12, Lost: 18, Left: 37, Oldest: 2000, PutPerSecond: 30, TakenPerSecond: 3,
		Waits: 24, Waiting: 2,
	}
	if idle, listed := figures["idle"]; got != want || !listed || idle != (QueueFigures{}) {
		t.Errorf("got %+v, want %+v and an empty queue", figures, want)
	}
	charted := point.Queues["issues"]
	level, _ := charted.Level()
	if level != (QueueLevel{37, 2 * time.Second, 2}) || charted.Put != 60 || charted.Age.Percentile(100) != 2000 {
		t.Errorf("the chart has %+v at %+v", charted, level)
	}
}
