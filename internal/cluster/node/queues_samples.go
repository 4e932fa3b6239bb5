package node

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// This file adds to a run's samples what only the node knows of its queues.

const (
	// depthHolder names the queue's depth among the levels in a sample. It is the same for every owner, so that a new
	// owner's depth replaces that of a dead one.
	depthHolder = "owner"
	// endingInterval is how often a run whose last sample waits says that it is still draining.
	endingInterval = time.Second
)

// ending is a run's last sample, which waits until the owners have said whether they dropped the run's last puts.
type ending struct {
	sample metrics.Sample
	since  time.Time
	timer  *timer
	// collected is set once the run's last puts have been collected from the engine.
	collected bool
}

// addSample publishes a sample of a run, now or once the run's puts are confirmed. A halt never waits.
func (qs *queues) addSample(s metrics.Sample) {
	inc := qs.inc
	usesQueues := false
	for range s.Metrics.EachQueue() {
		usesQueues = true
	}
	if run := inc.records.Runs[s.Run]; run != nil && len(run.Queues) > 0 {
		usesQueues = true
	}
	if s.Stage != state.StageDone || !usesQueues || !inc.sharedStore() || inc.runner == nil || inc.ended() {
		qs.publish(s)
		return
	}
	end := &ending{sample: s, since: inc.now()}
	end.timer = inc.newTimer(func() { qs.keepWaiting(end) })
	end.timer.set(endingInterval)
	qs.endings = append(qs.endings, end)
	qs.noteTraffic(inc.runner)
}

// publish adds the run's drops to a sample, and the depth of each queue that this agent owns.
func (qs *queues) publish(s metrics.Sample) {
	inc := qs.inc
	for _, q := range s.Metrics.EachQueue() {
		if level, observed := q.Level(); observed && inc.sharedStore() { // the engine does not know the agent's id
			q.Observe("", s.Elapsed, metrics.QueueLevel{})
			q.Observe(inc.id, s.Elapsed, level)
		}
	}
	for name, part := range qs.parts {
		if run := inc.records.Runs[s.Run]; run == nil || run.Queues[name].ID != part.id {
			continue
		}
		dropped := part.TakeDrops(s.Run)
		s.Metrics.Queue(name).Dropped += dropped
		if !part.IsOwner() {
			continue
		}
		var level metrics.QueueLevel
		if depth, firstPutAt := part.Depth(); depth > 0 {
			level = metrics.QueueLevel{Depth: int64(depth), Oldest: max(inc.now().Sub(firstPutAt), 0)}
		}
		s.Metrics.Queue(name).Observe(depthHolder, s.Elapsed, level)
	}
	inc.publisher.add(s)
}

// unconfirmedQueue returns the name of a queue that may yet drop a put of a run, or "".
func (qs *queues) unconfirmedQueue(run string) string {
	for _, name := range qs.names() {
		if qs.parts[name].HasUnconfirmed(run) {
			return name
		}
	}
	for _, s := range qs.strays {
		if s.value.Run == run {
			return s.queue
		}
	}
	return ""
}

// keepWaiting publishes a waiting run's figures so far. After too long it ends the wait, with a gap.
func (qs *queues) keepWaiting(end *ending) {
	last := &end.sample
	if name := qs.unconfirmedQueue(last.Run); name != "" && qs.inc.now().Sub(end.since) >= qs.peerLimit() {
		reason := "agent " + qs.inc.id + " could not pass its last values to queue." + name
		last.Gaps = state.WithGap(slices.Clone(last.Gaps), state.Gap{At: last.Elapsed, Reason: reason})
		qs.publishEndings(func(other *ending) bool { return other == end })
		return
	}
	soFar := *last
	soFar.Stage, soFar.Export = state.StageDraining, state.ExportStatus{}
	qs.publish(soFar)
	last.Metrics, last.Exemplars, last.Probes = new(metrics.Set), nil, nil
	end.timer.set(endingInterval)
}

func (qs *queues) publishSettledEndings() {
	qs.publishEndings(func(end *ending) bool { return end.collected && qs.unconfirmedQueue(end.sample.Run) == "" })
}

func (qs *queues) publishAllEndings() { qs.publishEndings(func(*ending) bool { return true }) }

func (qs *queues) publishEndings(isOver func(*ending) bool) {
	var waiting []*ending
	for _, end := range qs.endings {
		if isOver(end) {
			end.timer.stop()
			qs.publish(end.sample)
		} else {
			waiting = append(waiting, end)
		}
	}
	qs.endings = waiting
}
