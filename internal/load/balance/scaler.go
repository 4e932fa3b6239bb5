package balance

import (
	"math"
	"time"
)

const (
	// scaleInterval is the least time between two checks of the load.
	scaleInterval = 100 * time.Millisecond
	// maxBusyShare is the share of its time that a worker should be busy at most. A busier one keeps replies waiting.
	maxBusyShare = 0.4
	// callsPerWorker is how many calls in flight call for another worker. A client that holds a stream open cannot move,
	// so such clients must be spread before their messages make a worker busy.
	callsPerWorker = 1000
	// shrinkAfter is how long half of the workers must have been enough before the others get no more clients.
	shrinkAfter = 10 * time.Second
)

// Load is a sum over all workers: the time that they have ever been busy, and their calls in flight.
type Load struct {
	Busy     time.Duration
	InFlight int
}

// Scaler decides how many workers the load needs. Fewer workers have larger batches, which cost less CPU for each call.
type Scaler struct {
	// Workers is how many are in use.
	Workers, Most int
	checkedAt     time.Duration
	lastBusy      time.Duration
	// At most half of the workers have been needed since fewerSince, and at most fewerPeak. fewerPeak is 0 otherwise.
	fewerSince time.Duration
	fewerPeak  int
}

// NextCheck returns the earliest time for the next Update.
func (s *Scaler) NextCheck() time.Duration { return s.checkedAt + scaleInterval }

// Update returns the number of workers to use. The caller sets s.Workers once it has them.
func (s *Scaler) Update(now time.Duration, load Load) int {
	busyWorkers := float64(load.Busy-s.lastBusy) / float64(now-s.checkedAt)
	s.checkedAt, s.lastBusy = now, load.Busy
	needed := max(int(math.Ceil(busyWorkers/maxBusyShare)), load.InFlight/callsPerWorker+1)
	if 2*needed > s.Workers {
		s.fewerPeak = 0
		return min(max(needed, s.Workers), s.Most)
	}
	if s.fewerPeak == 0 {
		s.fewerSince = now
	}
	s.fewerPeak = max(s.fewerPeak, needed)
	if now-s.fewerSince < shrinkAfter {
		return s.Workers
	}
	needed, s.fewerPeak = s.fewerPeak, 0
	return needed
}
