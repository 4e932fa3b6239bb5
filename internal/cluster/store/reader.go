package store

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// How often a reader asks for the latest message, to detect any that it has missed.
	sharedPollInterval   = 250 * time.Millisecond
	embeddedPollInterval = 500 * time.Millisecond
	// fallbackPollInterval applies while a shared server refuses to create a consumer, as at max_consumers.
	fallbackPollInterval = 50 * time.Millisecond
	// maxBeaconSilence is how long a reader relies on a beacon that is not being written.
	maxBeaconSilence = 1500 * time.Millisecond
	// stallTimeout is how long to wait for the consumer to deliver a message that is known to exist.
	stallTimeout = 200 * time.Millisecond
	// minConsumerAge is how old a stalled consumer must be before it is replaced.
	minConsumerAge = 2 * time.Second
	// consumerIdleTimeout is how long the server keeps an unused consumer.
	consumerIdleTimeout = 10 * time.Second
	// consumerBatch limits the messages buffered in memory.
	consumerBatch = 64
)

// reader passes the messages that match a filter to visit, in order and exactly once. A JetStream consumer delivers
// them quickly, but runs on one node and may die silently. So the reader also polls the stream's leader for the latest
// sequence number, and fetches messages directly while the consumer lags.
type reader struct {
	stream
	filter      string
	lastVisited uint64 // a sequence number
	visit       func(*message) error
	// detector, if set, must confirm that the store has lost no data before the reader reports that it is up to date.
	detector *rollbackDetector
	// headersOnly leaves the data out of the messages that come through the consumer.
	headersOnly bool
	// beacon, if set, is polled in place of filter while there is a consumer.
	beacon *beacon

	deliveries      chan delivery
	subscribedAt    time.Time
	cancel          context.CancelFunc
	consumerRefused atomic.Bool // the server currently refuses to create a consumer
	caughtUp        bool        // no messages were pending after the last visit
}

// delivery is a message and the number pending after it. A nil message only signals that the consumer was refused.
type delivery struct {
	*message
	pending uint64
}

// subscribe replaces the consumer in the background, since that needs the NATS cluster's leader, and may hang.
func (r *reader) subscribe(ctx context.Context) {
	r.close()
	ctx, r.cancel = context.WithCancel(ctx)
	r.deliveries, r.subscribedAt = make(chan delivery), time.Now()
	go r.consume(ctx, r.lastVisited, r.deliveries)
}

// consume creates a consumer, and forwards its messages to deliveries until ctx ends.
func (r *reader) consume(ctx context.Context, after uint64, deliveries chan<- delivery) {
	consumer, err := r.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{r.filter}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq: after + 1, InactiveThreshold: consumerIdleTimeout, MaxResetAttempts: 1, HeadersOnly: r.headersOnly,
	})
	refused := errorCode(err) != 0 && !isTransient(err)
	if ctx.Err() == nil {
		r.consumerRefused.Store(refused)
	}
	if refused {
		_ = send(ctx, deliveries, delivery{}) // the reader may have closed
	}
	if err != nil {
		return // the reader stalls, and then creates another consumer
	}
	batch := min(consumerBatch, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, consumerBatch))
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		if err != nil {
			return
		}
		stored := &message{Subject: m.Subject(), Header: m.Headers(), Data: m.Data()}
		stored.Sequence, stored.Time = meta.Sequence.Stream, meta.Timestamp
		_ = send(ctx, deliveries, delivery{stored, meta.NumPending}) // the reader may have closed
	}, jetstream.PullMaxMessages(batch))
	if err == nil {
		context.AfterFunc(ctx, consuming.Stop)
	}
}

func (r *reader) close() {
	if r.cancel != nil {
		r.cancel()
	}
}

// handle visits a message, unless it has already been visited.
func (r *reader) handle(d delivery) error {
	if revisionOf(d.message) <= r.lastVisited {
		return nil
	}
	if err := r.visit(d.message); err != nil {
		r.close() // the consumer is now ahead, and must not skip this message
		r.deliveries = nil
		return err
	}
	r.lastVisited, r.caughtUp = d.Sequence, d.pending == 0
	return nil
}

// readThrough visits messages up to a sequence number, or until there are no more.
func (r *reader) readThrough(ctx context.Context, sequence uint64) (err error) {
	if r.lastVisited < sequence && r.deliveries == nil {
		r.subscribe(ctx)
	}
	denied := r.store.conn.Denial()
	for wait := stallTimeout; err == nil && r.lastVisited < sequence; {
		if r.consumerRefused.Load() {
			wait = 0
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-r.store.conn.Done():
			return errDisconnected
		case d := <-r.deliveries:
			err = r.handle(d)
			wait = stallTimeout
		case <-time.After(wait):
			m, readErr := r.next(ctx, r.filter, r.lastVisited)
			if m == nil {
				return readErr
			}
			err = r.handle(delivery{m, 1})
			wait = 0
			if err == nil && time.Since(r.subscribedAt) > minConsumerAge {
				r.subscribe(ctx)
			}
		}
	}
	return err
}

// catchUp visits all existing messages. It takes at least two rounds, because a value that is replaced during a round
// is missing from its old position, and its new position is beyond that round's end.
func (r *reader) catchUp(ctx context.Context) error {
	for round := 0; round < 2 || !r.caughtUp; round++ {
		last, err := r.latest(ctx, r.filter)
		if revisionOf(last) <= r.lastVisited {
			return err
		}
		if err := r.readThrough(ctx, last.Sequence); err != nil {
			return err
		}
	}
	return nil
}

// each visits all existing messages that match a filter.
func (st stream) each(ctx context.Context, filter string, visit func(*message) error) error {
	r := &reader{stream: st, filter: filter, visit: visit}
	defer r.close()
	return r.catchUp(ctx)
}

// poll is the state of the stream's leader at some time after startedAt.
type poll struct {
	startedAt  time.Time
	sequence   uint64   // of the latest polled message
	workspace  *message // the workspace record, or nil; read before sequence
	streamGone bool
}

// follow visits messages until ctx or the connection ends, or a visit fails. After each poll it calls upToDate with a
// time; every polled message written before that time has been visited, and so has every earlier message.
func (r *reader) follow(ctx context.Context, upToDate func(time.Time) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer r.close()
	if r.deliveries == nil {
		r.subscribe(ctx)
	}
	polls := make(chan poll)
	go r.pollLoop(ctx, polls)
	denied := r.store.conn.Denial()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-r.store.conn.Done():
			return errDisconnected
		case d := <-r.deliveries:
			err = r.handle(d)
		case p := <-polls:
			err = r.handlePoll(ctx, p, upToDate)
		}
		if isTransient(err) && ctx.Err() == nil {
			err = nil // the next poll retries
		}
	}
	return err
}

func (r *reader) handlePoll(ctx context.Context, p poll, upToDate func(time.Time) error) error {
	if err := r.readThrough(ctx, p.sequence); err != nil {
		return err
	}
	if r.detector != nil {
		confirmed, err := r.detector.verify(p)
		if !confirmed {
			return err
		}
	}
	return upToDate(p.startedAt)
}

func (r *reader) pollInterval() time.Duration {
	switch {
	case !r.store.shared:
		return embeddedPollInterval
	case r.consumerRefused.Load():
		return fallbackPollInterval
	}
	return sharedPollInterval
}

// beacon is a subject with a small message that is written every second. A poll downloads the message that it finds,
// so polling a beacon is cheap. The reader finds any message that it has missed by the beacon's next write.
type beacon struct {
	subject string
	// sequence is the highest that a poll has found, and writtenAt is when one last found the beacon to be newer.
	sequence  uint64
	writtenAt time.Time
}

func (r *reader) pollOnce(ctx context.Context) (poll, error) {
	b := r.beacon
	if b == nil || r.consumerRefused.Load() {
		return r.poll(ctx, r.filter, r.detector != nil)
	}
	p, err := r.poll(ctx, b.subject, r.detector != nil)
	if err != nil || p.streamGone {
		return p, err
	}
	if p.sequence > b.sequence {
		b.sequence, b.writtenAt = p.sequence, p.startedAt
	}
	for p.startedAt.Sub(b.writtenAt) > maxBeaconSilence {
		later, err := r.tryNext(ctx, r.filter, b.sequence)
		if later == nil {
			p.sequence = b.sequence
			return p, err
		}
		b.sequence = later.Sequence
	}
	return p, nil
}

func (r *reader) pollLoop(ctx context.Context, polls chan<- poll) {
	var wait time.Duration
	if !r.store.shared {
		wait = embeddedPollInterval
	}
	for lastAnswerAt := time.Now(); r.store.sleep(ctx, wait) == nil; wait = r.pollInterval() {
		pollCtx, cancel := context.WithTimeout(ctx, attemptTimeout(lastAnswerAt))
		p, err := r.pollOnce(pollCtx)
		cancel()
		if err == nil {
			lastAnswerAt = time.Now()
			_ = send(ctx, polls, p) // if ctx has ended, the next pause ends the loop
		}
	}
}

func (st stream) poll(ctx context.Context, filter string, withWorkspace bool) (p poll, err error) {
	p.startedAt = time.Now()
	if withWorkspace {
		p.workspace, err = st.tryLatest(ctx, st.prefix+workspaceKey)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return poll{startedAt: p.startedAt, streamGone: true}, nil
		} else if err != nil {
			return p, err
		}
	}
	last, err := st.tryLatest(ctx, filter)
	p.sequence = max(revisionOf(last), revisionOf(p.workspace))
	return p, err
}

// send sends a value on a channel, unless ctx ends first.
func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
