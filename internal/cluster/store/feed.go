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
	sharedCheck   = 250 * time.Millisecond
	embeddedCheck = 500 * time.Millisecond
	// pollCheck replaces sharedCheck while the server refuses a consumer, as at an account's max_consumers.
	pollCheck = 50 * time.Millisecond
	// stall is how long a consumer may keep back a message that is known to be there.
	stall = 200 * time.Millisecond
	// consumerTrial is how long a new consumer has before it can be replaced.
	consumerTrial = 2 * time.Second
	// consumerLinger is how long the server keeps a consumer that nobody reads.
	consumerLinger = 10 * time.Second
	// consumerBatch bounds the messages that wait in memory.
	consumerBatch = 64
)

// feed gives the messages that match a filter to visit, in order and once each. A consumer
// brings them quickly, but lives on one node and may die without a word. So the stream's
// leader is asked what there is, and for the messages themselves while the consumer lags.
type feed struct {
	stream
	filter string
	// after is the last sequence number that was visited.
	after uint64
	visit func(*message) error
	// workspace, if set, must be confirmed by a check for the feed to count as current.
	workspace *confirmation

	pushed     chan delivery
	subscribed time.Time
	cancel     context.CancelFunc
	// refused is set while the server refuses to make a consumer.
	refused atomic.Bool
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
func (f *feed) subscribe(ctx context.Context) {
	f.close()
	ctx, f.cancel = context.WithCancel(ctx)
	f.pushed, f.subscribed = make(chan delivery), time.Now()
	go f.consume(ctx, f.after, f.pushed)
}

func (f *feed) consume(ctx context.Context, after uint64, pushed chan<- delivery) {
	consumer, err := f.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{f.filter}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy,
		OptStartSeq: after + 1, InactiveThreshold: consumerLinger, MaxResetAttempts: 1,
	})
	refused := codeOf(err) != 0 && !passing(err)
	if ctx.Err() == nil {
		f.refused.Store(refused)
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

func (f *feed) close() {
	if f.cancel != nil {
		f.cancel()
	}
}

func (f *feed) take(d delivery) error {
	if revisionOf(d.message) <= f.after {
		return nil
	}
	if err := f.visit(d.message); err != nil {
		f.close() // the consumer is now ahead, and must not skip this message
		f.pushed = nil
		return err
	}
	f.after, f.drained = d.Sequence, d.pending == 0
	return nil
}

// reach visits messages up to a sequence number, or until there are no more.
func (f *feed) reach(ctx context.Context, mark uint64) (err error) {
	if f.after < mark && f.pushed == nil {
		f.subscribe(ctx)
	}
	denied := f.store.serverErrors.denied()
	for wait := stall; err == nil && f.after < mark; {
		if f.refused.Load() {
			wait = 0
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-f.store.closed:
			return errLost
		case d := <-f.pushed:
			err, wait = f.take(d), stall
		case <-time.After(wait):
			m, unread := f.next(ctx, f.filter, f.after)
			if m == nil {
				return unread
			}
			if err, wait = f.take(delivery{m, 1}), 0; err == nil && time.Since(f.subscribed) > consumerTrial {
				f.subscribe(ctx)
			}
		}
	}
	return err
}

// catchUp visits all that there is. It goes round again, because a value that was
// replaced during the reading is in neither its old place nor, so far, its new one.
func (f *feed) catchUp(ctx context.Context) error {
	for round := 0; round < 2 || !f.drained; round++ {
		last, err := f.latest(ctx, f.filter)
		if revisionOf(last) <= f.after {
			return err
		}
		if err := f.reach(ctx, last.Sequence); err != nil {
			return err
		}
	}
	return nil
}

// each visits all the messages that match a filter.
func (st stream) each(ctx context.Context, filter string, visit func(*message) error) error {
	f := &feed{stream: st, filter: filter, visit: visit}
	defer f.close()
	return f.catchUp(ctx)
}

// check is what the stream's leader had at some time after asked.
type check struct {
	asked time.Time
	// sequence is the number of the latest message.
	sequence uint64
	// workspace is the workspace record, or nil. It was read before sequence.
	workspace  *message
	streamGone bool
}

// follow visits messages until ctx or the connection ends, or a visit fails.
// It tells current of times before which everything has been visited.
func (f *feed) follow(ctx context.Context, current func(time.Time) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.close()
	if f.pushed == nil {
		f.subscribe(ctx)
	}
	checks := make(chan check)
	go f.keepChecking(ctx, checks)
	denied := f.store.serverErrors.denied()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-denied.Done():
			return context.Cause(denied)
		case <-f.store.closed:
			return errLost
		case d := <-f.pushed:
			err = f.take(d)
		case c := <-checks:
			err = f.takeCheck(ctx, c, current)
		}
		if passing(err) && ctx.Err() == nil {
			err = nil // the next check takes it up
		}
	}
	return err
}

func (f *feed) takeCheck(ctx context.Context, c check, current func(time.Time) error) error {
	if err := f.reach(ctx, c.sequence); err != nil {
		return err
	}
	if f.workspace != nil {
		confirmed, err := f.workspace.confirm(c)
		if !confirmed {
			return err
		}
	}
	return current(c.asked)
}

func (f *feed) checkEvery() time.Duration {
	switch {
	case !f.store.shared:
		return embeddedCheck
	case f.refused.Load():
		return pollCheck
	}
	return sharedCheck
}

func (f *feed) keepChecking(ctx context.Context, checks chan<- check) {
	var wait time.Duration
	if !f.store.shared {
		wait = embeddedCheck
	}
	for answered := time.Now(); f.store.pause(ctx, wait) == nil; wait = f.checkEvery() {
		try, cancel := context.WithTimeout(ctx, tryLimit(answered))
		c, err := f.check(try, f.filter, f.workspace != nil)
		cancel()
		if err != nil {
			continue
		}
		answered = time.Now()
		_ = send(ctx, checks, c) // the pause ends the loop
	}
}

func (st stream) check(ctx context.Context, filter string, withWorkspace bool) (c check, err error) {
	c.asked = time.Now()
	if withWorkspace {
		c.workspace, err = ifFound(st.GetLastMsgForSubject(ctx, st.prefix+workspaceKey))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return check{asked: c.asked, streamGone: true}, nil
		} else if err != nil {
			return c, err
		}
	}
	last, err := ifFound(st.GetLastMsgForSubject(ctx, filter))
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
