package prometheus

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/simload/simload/internal/metrics"
)

var (
	queuePutDesc     = newDesc("queue_put_total", "Values that were put, including the dropped ones.", "queue")
	queueTakenDesc   = newDesc("queue_taken_total", "Values that were taken.", "queue")
	queueDroppedDesc = newDesc("queue_dropped_total", "Values for which the queue had no room.", "queue")
	queueWaitsDesc   = newDesc("queue_waits_total", "Takes that found the queue empty.", "queue")
	queueAgeDesc     = newDesc("queue_age_seconds", "Time from when a value was put to when it was taken.", "queue")
	queueWaitDesc    = newDesc("queue_wait_seconds", "Time for which a taker waited for a value.", "queue")
	queueDepthDesc   = newDesc("queue_depth", "Values that are in the queue.", "queue")
	queueOldestDesc  = newDesc("queue_oldest_seconds", "The age of the oldest value in the queue.", "queue")
	queueWaitingDesc = newDesc("queue_waiting", "Clients that are waiting for a value.", "queue")

	queueDescs = []*prometheus.Desc{
		queuePutDesc, queueTakenDesc, queueDroppedDesc, queueWaitsDesc, queueAgeDesc, queueWaitDesc,
		queueDepthDesc, queueOldestDesc, queueWaitingDesc,
	}
)

// queue holds this agent's totals of one simulation's use of a queue, and the level in its latest sample.
type queue struct {
	put, taken, dropped, waits int64
	age, wait                  histogram
	level                      metrics.QueueLevel
}

func (q queue) plus(from *metrics.Queue) queue {
	q.put, q.taken, q.dropped, q.waits = q.put+from.Put, q.taken+from.Taken, q.dropped+from.Dropped, q.waits+from.Waits
	q.age.add(&from.Age)
	q.wait.add(&from.Wait)
	if level, observed := from.Level(); observed {
		q.level = level
	}
	return q
}

func (q *queue) collectTotals(to emitter) {
	to.counter(queuePutDesc, q.put)
	to.counter(queueTakenDesc, q.taken)
	to.counter(queueDroppedDesc, q.dropped)
	to.counter(queueWaitsDesc, q.waits)
	to.histogram(queueAgeDesc, &q.age)
	to.histogram(queueWaitDesc, &q.wait)
}

func (q *queue) collectLevel(to emitter) {
	to.value(queueDepthDesc, prometheus.GaugeValue, float64(q.level.Depth))
	to.value(queueOldestDesc, prometheus.GaugeValue, q.level.Oldest.Seconds())
	to.value(queueWaitingDesc, prometheus.GaugeValue, float64(q.level.Waiting))
}
