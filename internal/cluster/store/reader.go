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
	// How often a feed asks for the latest message, to learn whether it has missed any.
	sharedPollInterval   = 250 * time.Millisecond
	embeddedPollInterval = 500 * time.Millisecond
	// fallbackPollInterval replaces sharedPollInterval while the server refuses a consumer, as at an account's max_consumers.
	fallbackPollInterval = 50 * time.Millisecond
	// stallTimeout is how long a consumer may keep back a message that is known to be there.
	stallTimeout = 200 * time.Millisecond
	// minConsumerAge is how long a new consumer has before it can be replaced.
	minConsumerAge = 2 * time.Second
	// consumerIdleTimeout is how long the server keeps a consumer that nobody reads.
	consumerIdleTimeout = 10 * time.Second
	// consumerBatch bounds the messages that wait in memory.
	consumerBatch = 64
)

// reader gives the messages that match a filter to visit, in order and once each. A consumer
// brings them quickly, but lives on one node and may die without a word. So the stream's
// leader is asked what there is, and for the messages themselves while the consumer lags.
type reader struct {
	stream
	filter string
	// after is the last sequence number that was visited.
	after uint64
	visit func(*message) error
	// continuity, if set, must be confirmed by a check for the feed to count as current.
	continuity *continuity

	deliveries   chan delivery
	subscribedAt time.Time
	cancel       context.CancelFunc
	// consumerRefused is set while the server refuses to make a consumer.
	consumerRefused atomic.Bool
	// drained says that the last message had none waiting behind it.
	drained bool
}

// delivery has no message if it only wakes the feed, to say that it has no consumer.
type delivery struct {
	*message
	pending uint64
}

// subscribe replaces the consumer. It does not wait, for making one takes a
// leader of the whole cluster, and may pick a node that has died.
func (f *reader) subscribe(ctx context.Context) {
	f.close()
	ctx, f.cancel = context.WithCancel(ctx)
	f.deliveries, f.subscribedAt = make(chan delivery), time.Now()
	go f.consume(ctx, f.after, f.deliveries)
}

func (f *reader) consume(ctx context.Context, after uint64, pushed chan<- delivery) {
	consumer, err := f.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{f.filter}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq: after + 1, InactiveThreshold: consumerIdleTimeout, MaxResetAttempts: 1,
	})
	refused := errorCode(err) != 0 && !passing(err)
	if ctx.Err() == nil {
		f.consumerRefused.Store(refused)
	}
	if refused {
		_ = send(ctx, pushed, delivery{}) // the feed may have closed
	}
	if err != nil {
		return // the feed stalls, and tries another
	}
	batch := min(consumerBatch, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, consumerBatch))
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		if err != nil {
			return
		}
		stored := &message{Subject: m.Subject(), Sequence: meta.Sequence.Stream, Header: m.Headers(), Data: m.Data(), Time: meta.Timestamp}
		select {
		case pushed <- delivery{stored, meta.NumPending}:
		case <-ctx.Done():
		}
	}, jetstream.PullMaxMessages(batch))
	if err == nil {
		context.AfterFunc(ctx, consuming.Stop)
	}
}

func (f *reader) close() {
	if f.cancel != nil {
		f.cancel()
	}
}

func (f *reader) handle(d delivery) error {
	if revisionOf(d.message) <= f.after {
		return nil
	}
	if err := f.visit(d.message); err != nil {
		f.close() // the consumer is now ahead, and must not skip this message
		f.deliveries = nil
		return err
	}
	f.after, f.drained = d.Sequence, d.pending == 0
	return nil
}

// readThrough visits messages up to a sequence number, or until there are no more.
func (f *reader) readThrough(ctx context.Context, mark uint64) (err error) {
	if f.after < mark && f.deliveries == nil {
		f.subscribe(ctx)
	}
	denied := f.store.conn.Denial()
	for wait := stallTimeout; err == nil && f.after < mark; {
		if f.consumerRefused.Load() {
			wait = 0
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-f.store.conn.Done():
			return errDisconnected
		case d := <-f.deliveries:
			err, wait = f.handle(d), stallTimeout
		case <-time.After(wait):
			m, unread := f.next(ctx, f.filter, f.after)
			if m == nil {
				return unread
			}
			if err, wait = f.handle(delivery{m, 1}), 0; err == nil && time.Since(f.subscribedAt) > minConsumerAge {
				f.subscribe(ctx)
			}
		}
	}
	return err
}

// catchUp visits all that there is. It goes round again, because a value that was
// replaced during the reading is in neither its old place nor, so far, its new one.
func (f *reader) catchUp(ctx context.Context) error {
	for round := 0; round < 2 || !f.drained; round++ {
		last, err := f.latest(ctx, f.filter)
		if revisionOf(last) <= f.after {
			return err
		}
		if err := f.readThrough(ctx, last.Sequence); err != nil {
			return err
		}
	}
	return nil
}

// each visits all the messages that match a filter.
func (st stream) each(ctx context.Context, filter string, visit func(*message) error) error {
	f := &reader{stream: st, filter: filter, visit: visit}
	defer f.close()
	return f.catchUp(ctx)
}

// poll is what the stream's leader had at some time after asked.
type poll struct {
	startedAt time.Time
	// sequence is the number of the latest message.
	sequence uint64
	// workspace is the workspace record, or nil. It was read before sequence.
	workspace  *message
	streamGone bool
}

// follow visits messages until ctx or the connection ends, or a visit fails.
// It tells current of times before which everything has been visited.
func (f *reader) follow(ctx context.Context, current func(time.Time) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.close()
	if f.deliveries == nil {
		f.subscribe(ctx)
	}
	checks := make(chan poll)
	go f.pollLoop(ctx, checks)
	denied := f.store.conn.Denial()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-f.store.conn.Done():
			return errDisconnected
		case d := <-f.deliveries:
			err = f.handle(d)
		case c := <-checks:
			err = f.handlePoll(ctx, c, current)
		}
		if passing(err) && ctx.Err() == nil {
			err = nil // the next check takes it up
		}
	}
	return err
}

func (f *reader) handlePoll(ctx context.Context, c poll, current func(time.Time) error) error {
	if err := f.readThrough(ctx, c.sequence); err != nil {
		return err
	}
	if f.continuity != nil {
		confirmed, err := f.continuity.verify(c)
		if !confirmed {
			return err
		}
	}
	return current(c.startedAt)
}

func (f *reader) pollInterval() time.Duration {
	switch {
	case !f.store.shared:
		return embeddedPollInterval
	case f.consumerRefused.Load():
		return fallbackPollInterval
	}
	return sharedPollInterval
}

func (f *reader) pollLoop(ctx context.Context, checks chan<- poll) {
	var wait time.Duration
	if !f.store.shared {
		wait = embeddedPollInterval
	}
	for answered := time.Now(); f.store.pause(ctx, wait) == nil; wait = f.pollInterval() {
		try, cancel := context.WithTimeout(ctx, tryLimit(answered))
		c, err := f.poll(try, f.filter, f.continuity != nil)
		cancel()
		if err != nil {
			continue
		}
		answered = time.Now()
		_ = send(ctx, checks, c) // the pause ends the loop
	}
}

func (st stream) poll(ctx context.Context, filter string, withWorkspace bool) (c poll, err error) {
	c.startedAt = time.Now()
	if withWorkspace {
		c.workspace, err = ignoreNotFound(st.GetLastMsgForSubject(ctx, st.prefix+workspaceKey))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return poll{startedAt: c.startedAt, streamGone: true}, nil
		} else if err != nil {
			return c, err
		}
	}
	last, err := ignoreNotFound(st.GetLastMsgForSubject(ctx, filter))
	c.sequence = revisionOf(last)
	return c, err
}

// send gives up when ctx ends.
func send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
