package otlp

import (
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

var (
	queuePutCounter     = &instrument{"simload.queue.put", "{value}", "Values that were put, including the dropped ones."}
	queueTakenCounter   = &instrument{"simload.queue.taken", "{value}", "Values that were taken."}
	queueDroppedCounter = &instrument{"simload.queue.dropped", "{value}", "Values for which the queue had no room."}
	queueWaitsCounter   = &instrument{"simload.queue.waits", "{take}", "Takes that found the queue empty."}

	queueAgeHistogram  = &instrument{"simload.queue.age", "s", "Time from when a value was put to when it was taken."}
	queueWaitHistogram = &instrument{"simload.queue.wait", "s", "Time for which a taker waited for a value."}

	queueDepthGauge   = &instrument{"simload.queue.depth", "{value}", "Values that are in the queue."}
	queueWaitingGauge = &instrument{"simload.queue.waiting", "{client}", "Clients that are waiting for a value."}
	queueOldestGauge  = &instrument{"simload.queue.oldest", "s", "The age of the oldest value in the queue."}
)

func (t *totals) addQueues(s metrics.Sample) {
	for name, q := range s.Metrics.EachQueue() {
		point := func(of *instrument) pointKey { return pointKey{instrument: of, label: queueKey.String(name)} }
		t.counter(point(queuePutCounter)).total += q.Put
		t.counter(point(queueTakenCounter)).total += q.Taken
		t.counter(point(queueDroppedCounter)).total += q.Dropped
		t.counter(point(queueWaitsCounter)).total += q.Waits
		t.addHistogram(point(queueAgeHistogram), &q.Age)
		t.addHistogram(point(queueWaitHistogram), &q.Wait)
		if level, observed := q.Level(); observed {
			t.queueLevels[name] = level
		}
	}
	if s.Stage == state.StageDone { // a backend goes on showing a gauge's last value
		for name := range t.queueLevels {
			t.queueLevels[name] = metrics.QueueLevel{}
		}
	}
}

func (t *totals) collectQueueLevels(c *collection) {
	for name, level := range t.queueLevels {
		labels := t.attributes(pointKey{label: queueKey.String(name)})
		for of, n := range map[*instrument]int64{queueDepthGauge: level.Depth, queueWaitingGauge: level.Waiting} {
			c.gauges[of] = append(c.gauges[of], metricdata.DataPoint[int64]{Attributes: labels, Time: c.now, Value: n})
		}
		oldest := metricdata.DataPoint[float64]{Attributes: labels, Time: c.now, Value: level.Oldest.Seconds()}
		c.oldestValues = append(c.oldestValues, oldest)
	}
}
