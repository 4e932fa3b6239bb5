package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// probeToken stands in a subject for a key, a run or a consumer. None has this name.
const probeToken = "probe"

// CheckPermissions fails with ErrDenied unless this user may do all that an agent does.
// An agent would otherwise find out only with load running. It stores and removes nothing.
func (s *Store) CheckPermissions(ctx context.Context) error {
	err := s.retry(ctx, 0, func(ctx context.Context) error {
		for _, m := range s.probes() {
			if err := s.conn.PublishMsg(m); err != nil {
				return err
			}
		}
		return s.probeSubscriptions(ctx)
	})
	if err != nil {
		return err
	}
	return s.conn.CheckDenied() // the server reports any denials before it delivers the reply
}

// probes has a message for each kind of subject that an agent publishes to. None has any effect.
func (s *Store) probes() (probes []*nats.Msg) {
	const empty = "{}"
	write := func(subject string) {
		m := nats.NewMsg(subject)
		m.Header.Set(jetstream.ExpectedStreamHeader, probeToken)
		probes = append(probes, m)
	}
	call := func(body string, tokens ...string) {
		probes = append(probes, &nats.Msg{Subject: jetstream.DefaultAPIPrefix + strings.Join(tokens, "."), Data: []byte(body)})
	}
	tiers := []stream{s.seconds.stream, s.minutes.stream, s.hours.stream}
	write(s.layout.ObjectChunkPrefix + probeToken)
	write(s.layout.ObjectMetaPrefix + probeToken)
	for _, st := range append([]stream{s.control, s.ledgers}, tiers...) {
		write(st.prefix + probeToken)
	}
	call(empty, "STREAM.MSG.DELETE", s.objects.name())
	for _, st := range append([]stream{s.control, s.objects}, tiers...) {
		// A server may take a body that it cannot read for none, and purge everything. This filter matches nothing.
		call(fmt.Sprintf(`{"filter":%q}`, st.prefix+"C."+probeToken), "STREAM.PURGE", st.name())
	}
	for _, st := range append([]stream{s.control, s.ledgers, s.objects}, tiers...) {
		call(empty, "STREAM.MSG.GET", st.name())
	}
	for _, st := range []stream{s.control, s.ledgers, s.objects, s.seconds.stream} {
		call(empty, "CONSUMER.CREATE", st.name(), probeToken, st.prefix+probeToken)
		call(empty, "CONSUMER.MSG.NEXT", st.name(), probeToken)
		call(empty, "CONSUMER.DELETE", st.name(), probeToken)
	}
	// Without data it is no call that a keeper could act on.
	return append(probes, nats.NewMsg(s.allocatorSubject()))
}

// probeSubscriptions subscribes as the keeper does, and answers a request of its own.
func (s *Store) probeSubscriptions(ctx context.Context) error {
	// It is gone again at once, or a caller would wait for a keeper that is not there.
	keeper, err := s.conn.SubscribeSync(s.allocatorSubject())
	if err == nil {
		err = keeper.Unsubscribe()
	}
	if err != nil {
		return err
	}
	subject := s.layout.Name + "." + probeToken + "." + newID()
	echo, err := s.conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(nil) }) // the request fails without it
	if err != nil {
		return err
	}
	defer echo.Unsubscribe() //nolint:errcheck // it fails only once the connection has ended
	_, err = s.conn.RequestWithContext(ctx, subject, nil)
	return err
}
