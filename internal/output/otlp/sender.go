package otlp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
)

// Load returns the settings of the applied block.
type Load func(context.Context) (*Settings, error)

// reloadPause is how long an error from a Load stands.
const reloadPause = 5 * time.Second

// source calls a Load when the settings are first needed, and keeps them.
type source struct {
	load Load
	warn func(string)

	mu       sync.Mutex
	settings *Settings
	err      error
	failedAt time.Time
}

func (s *source) get(ctx context.Context) (*Settings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settings != nil || time.Since(s.failedAt) < reloadPause {
		return s.settings, s.err
	}
	s.settings, s.err = s.load(ctx)
	if s.err != nil {
		s.failedAt = time.Now()
		return nil, s.err
	}
	for _, warning := range s.settings.Warnings {
		s.warn(warning)
	}
	return s.settings, nil
}

// sender makes the requests of one signal, one at a time, with a client of type C.
type sender[C any] struct {
	newClient func(*connection, context.Context) (C, error)
	// failure says why the last try of the request in progress failed. It is nil if none has.
	failure atomic.Pointer[string]

	// connection and client are for the destination of the last request.
	connection *connection
	client     C
}

// send calls request, and returns how many of its items were dropped, and why.
func (s *sender[C]) send(ctx context.Context, settings *Settings, d *destination, items int,
	request func(context.Context, C) error) (dropped int, cause string) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	defer s.failure.Store(nil)
	err := s.use(ctx, settings, d)
	if err == nil {
		err = request(ctx, s.client)
	}
	dropped = countRejected(err, items)
	partial, isPartial := errors.AsType[partialSuccess](err)
	deadline, _ := ctx.Deadline()
	switch {
	case dropped == 0:
		return 0, ""
	case isPartial:
		return dropped, describe(settings, partial)
	case s.failure.Load() != nil || !time.Now().Before(deadline):
		return dropped, s.whyUnconfirmed(d.timeout)
	}
	return dropped, describe(settings, err)
}

// use connects to a destination, unless the last request went there.
func (s *sender[C]) use(ctx context.Context, settings *Settings, d *destination) error {
	if s.connection != nil && s.connection.destination == d {
		return nil
	}
	s.close()
	c, err := connect(d, func(err error) { s.failure.Store(new(describe(settings, err))) })
	if err != nil {
		return err
	}
	if s.client, err = s.newClient(c, ctx); err != nil {
		c.close()
		return err
	}
	s.connection = c
	return nil
}

func (s *sender[C]) close() {
	if s.connection != nil {
		s.connection.close()
		s.connection = nil
	}
}

// whyUnconfirmed says why the request in progress has not succeeded after some time. Any goroutine may call it.
func (s *sender[C]) whyUnconfirmed(waited time.Duration) string {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return fmt.Sprintf("the collector gave no answer within %s", waited)
}

// maxCauseBytes bounds what is kept of an error, which may quote the collector.
const maxCauseBytes = 300

// describe returns an error's text for the log and the report. settings may be nil.
func describe(settings *Settings, err error) string {
	return termfmt.Safe(strings.ToValidUTF8(clip(settings.mask(err.Error()), maxCauseBytes), "?"))
}

// clip returns a copy of the start of a text, which keeps no larger buffer alive.
func clip(text string, maxBytes int) string { return strings.Clone(text[:min(len(text), maxBytes)]) }
