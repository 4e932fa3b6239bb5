package metrics

import (
	"errors"
	"iter"
	"maps"
	"time"

	"github.com/simload/simload/internal/state"
)

// Queue holds what one run did with a queue, and the queue's level as the run's agents last saw it.
type Queue struct {
	// Put includes the Dropped values, for which the queue had no room. Lost values vanished with an agent.
	Put, Taken, Dropped, Lost int64
	// Waits counts the takes that found the queue empty, when they begin to wait.
	Waits int64
	// Age runs from a value's put to its take. Wait has the waits that have ended, with or without a value.
	Age, Wait Histogram

	levels queueLevels
	takers map[TakerKey]*Taker
}

// QueueLevel is the state of a queue, or of one agent's part of it, at one moment.
type QueueLevel struct {
	// Depth counts the values, and Oldest is the age of the oldest one.
	Depth  int64         `cbor:"1,keyasint,omitempty"`
	Oldest time.Duration `cbor:"2,keyasint,omitempty"`
	// Waiting counts the run's clients that are waiting for a value.
	Waiting int64 `cbor:"3,keyasint,omitempty"`
}

// queueLevels has the latest level that each holder of a queue has reported.
type queueLevels map[string]timedLevel

type timedLevel struct {
	At    time.Duration `cbor:"1,keyasint,omitempty"`
	Level QueueLevel    `cbor:"2,keyasint,omitzero"`
}

// merge keeps the later level of each holder. Of two at the same time, it keeps other's.
func (l *queueLevels) merge(other queueLevels) {
	if *l == nil && len(other) > 0 {
		*l = queueLevels{}
	}
	for holder, level := range other {
		if known, ok := (*l)[holder]; !ok || level.At >= known.At {
			(*l)[holder] = level
		}
	}
}

func (l queueLevels) total() (sum QueueLevel) {
	for _, part := range l {
		sum.Depth, sum.Waiting = sum.Depth+part.Level.Depth, sum.Waiting+part.Level.Waiting
		sum.Oldest = max(sum.Oldest, part.Level.Oldest)
	}
	return sum
}

// Queue returns the metrics of a queue.
func (set *Set) Queue(name string) *Queue { return paddedEntry(&set.queues, name, set.padded) }

// EachQueue yields the metrics of every queue, in no particular order.
func (set *Set) EachQueue() iter.Seq2[string, *Queue] { return maps.All(set.queues) }

// Observe records the level of one holder's part of the queue, at a time on the run's clock. A holder is an agent.
// Its level counts until a later one is observed for it, or until WithAccounts replaces all of them.
func (q *Queue) Observe(holder string, at time.Duration, level QueueLevel) {
	q.levels.merge(queueLevels{holder: {at, level}})
}

// Level returns the sum of the holders' latest levels. observed is false if there are none.
func (q *Queue) Level() (level QueueLevel, observed bool) { return q.levels.total(), len(q.levels) > 0 }

// WithAccounts returns a read-only view of a run's metrics, in which the coordinator's accounts of queues have the
// last word.
func (set *Set) WithAccounts(accounts map[string]state.QueueAccount) *Set {
	if len(accounts) == 0 {
		return set
	}
	view := *set
	view.queues = maps.Clone(set.queues)
	for name, account := range accounts {
		q := new(Queue)
		q.merge(view.Queue(name))
		level := q.levels.total()
		level.Depth = account.Left
		if level.Depth == 0 {
			level.Oldest = 0
		}
		q.Put, q.Lost, q.levels = q.Put+account.Unreported, account.Lost, queueLevels{"": {Level: level}}
		view.queues[name] = q
	}
	return &view
}

// LiveQueues returns the figures that a progress line shows of each queue, or nil if there is no queue.
func (set *Set) LiveQueues() map[string]state.LiveQueue {
	if len(set.queues) == 0 {
		return nil
	}
	return mapValues(set.queues, func(q *Queue) state.LiveQueue {
		level := q.levels.total()
		return state.LiveQueue{
			Put: q.Put, Taken: q.Taken, Dropped: q.Dropped,
			Left: level.Depth, OldestMillis: *millis(level.Oldest), Waiting: level.Waiting,
		}
	})
}

func (q *Queue) merge(other *Queue) {
	q.Put += other.Put
	q.Taken += other.Taken
	q.Dropped += other.Dropped
	q.Lost += other.Lost
	q.Waits += other.Waits
	q.Age.Merge(&other.Age)
	q.Wait.Merge(&other.Wait)
	q.levels.merge(other.levels)
	q.mergeTakers(other)
}

func (q *Queue) isEmpty() bool {
	return q.Put|q.Taken|q.Dropped|q.Lost|q.Waits|q.Age.count|q.Wait.count == 0 && len(q.levels) == 0 &&
		!q.hasTakers()
}

func (q *Queue) reset() {
	q.Age.reset()
	q.Wait.reset()
	for _, t := range q.takers {
		*t = Taker{}
	}
	*q = Queue{Age: q.Age, Wait: q.Wait, takers: q.takers}
}

// QueueFigures describe a run's use of a queue.
type QueueFigures struct {
	// Put includes Dropped.
	Put     int64 `json:"put"`
	Taken   int64 `json:"taken"`
	Dropped int64 `json:"dropped"`
	Lost    int64 `json:"lost"`
	// Left is the queue's depth at the end of the time that the figures cover. Oldest is the age of its oldest value
	// then, or 0 if it was empty.
	Left   int64   `json:"left"`
	Oldest float64 `json:"oldest_ms"`

	PutPerSecond   float64      `json:"put_per_second"`
	TakenPerSecond float64      `json:"taken_per_second"`
	Age            Distribution `json:"age_ms"`

	// Waits counts the takes that found the queue empty, and Waiting those that were still waiting at the end.
	Waits   int64        `json:"waits"`
	Waiting int64        `json:"waiting"`
	Wait    Distribution `json:"wait_ms"`

	// Unserved is the first action that waited and never got a value, or is zero. Only the verdict reads it.
	Unserved TakerKey `json:"-"`
}

func (z *summarizer) queue(q *Queue) QueueFigures {
	level := q.levels.total()
	return QueueFigures{
		Put: q.Put, Taken: q.Taken, Dropped: q.Dropped, Lost: q.Lost, Left: level.Depth, Oldest: *millis(level.Oldest),
		PutPerSecond: z.rate(float64(q.Put), time.Second), TakenPerSecond: z.rate(float64(q.Taken), time.Second),
		Age: q.Age.Distribution(), Waits: q.Waits, Waiting: level.Waiting, Wait: q.Wait.Distribution(),
		Unserved: q.unserved(),
	}
}

// QueuePoint is one queue in a ChartPoint.
type QueuePoint struct {
	Put     int64       `cbor:"1,keyasint,omitempty"`
	Taken   int64       `cbor:"2,keyasint,omitempty"`
	Dropped int64       `cbor:"3,keyasint,omitempty"`
	Lost    int64       `cbor:"4,keyasint,omitempty"`
	Age     Sketch      `cbor:"5,keyasint"`
	Levels  queueLevels `cbor:"6,keyasint,omitempty"`
}

// Level returns the queue's level at the end of the point. observed is false if no agent reported one.
func (p *QueuePoint) Level() (level QueueLevel, observed bool) {
	return p.Levels.total(), len(p.Levels) > 0
}

func (p *QueuePoint) add(q *Queue) {
	p.merge(&QueuePoint{Put: q.Put, Taken: q.Taken, Dropped: q.Dropped, Lost: q.Lost, Levels: q.levels})
	p.Age.add(&q.Age, coarseShift)
}

func (p *QueuePoint) merge(other *QueuePoint) {
	p.Put, p.Taken = p.Put+other.Put, p.Taken+other.Taken
	p.Dropped, p.Lost = p.Dropped+other.Dropped, p.Lost+other.Lost
	p.Age.merge(&other.Age)
	p.Levels.merge(other.Levels)
}

type storedQueue struct {
	Put     int64            `cbor:"1,keyasint,omitempty"`
	Taken   int64            `cbor:"2,keyasint,omitempty"`
	Dropped int64            `cbor:"3,keyasint,omitempty"`
	Lost    int64            `cbor:"4,keyasint,omitempty"`
	Waits   int64            `cbor:"5,keyasint,omitempty"`
	Age     *storedHistogram `cbor:"6,keyasint,omitempty"`
	Wait    *storedHistogram `cbor:"7,keyasint,omitempty"`
	Levels  queueLevels      `cbor:"8,keyasint,omitempty"`
	Takers  []storedTaker    `cbor:"9,keyasint,omitempty"`
}

func (q *Queue) stored() storedQueue {
	return storedQueue{
		q.Put, q.Taken, q.Dropped, q.Lost, q.Waits, q.Age.stored(), q.Wait.stored(), q.levels, q.storedTakers(),
	}
}

func (q *Queue) load(stored storedQueue) error {
	*q = Queue{
		Put: stored.Put, Taken: stored.Taken, Dropped: stored.Dropped, Lost: stored.Lost, Waits: stored.Waits,
		levels: stored.Levels,
	}
	for _, t := range stored.Takers {
		*entry(&q.takers, TakerKey{t.Population, t.Action}) = Taker{t.Taken, t.Unmet}
	}
	return errors.Join(q.Age.load(stored.Age), q.Wait.load(stored.Wait))
}
