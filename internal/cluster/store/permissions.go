package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// probeToken is used in subjects in place of a key, a run or a consumer. No real one has this name.
const probeToken = "probe"

// CheckPermissions fails with natsconn.ErrDenied unless this user has every permission that an agent needs. An agent
// would otherwise find out only while load is running. It stores and deletes nothing.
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

// probes returns a message for each kind of subject that an agent publishes to. None has any effect.
func (s *Store) probes() (probes []*nats.Msg) {
	const empty = "{}"
	write := func(subject string) {
		m := nats.NewMsg(subject)
		m.Header.Set(jetstream.ExpectedStreamHeader, probeToken)
		probes = append(probes, m)
	}
	callAPI := func(body string, tokens ...string) {
		subject := jetstream.DefaultAPIPrefix + strings.Join(tokens, ".")
		probes = append(probes, &nats.Msg{Subject: subject, Data: []byte(body)})
	}
	tiers := []stream{s.seconds.stream, s.minutes.stream, s.hours.stream}
	write(s.layout.ObjectChunkPrefix + probeToken)
	write(s.layout.ObjectMetaPrefix + probeToken)
	for _, st := range append([]stream{s.control, s.ledgers}, tiers...) {
		write(st.prefix + probeToken)
	}
	callAPI(empty, "STREAM.MSG.DELETE", s.objects.name())
	for _, st := range append([]stream{s.control, s.objects}, tiers...) {
		// A server may treat an invalid body as empty, and purge everything, so this is a filter that matches nothing.
		callAPI(fmt.Sprintf(`{"filter":%q}`, st.prefix+"C."+probeToken), "STREAM.PURGE", st.name())
	}
	for _, st := range append([]stream{s.control, s.ledgers, s.objects}, tiers...) {
		callAPI(empty, "STREAM.MSG.GET", st.name())
	}
	for _, st := range []stream{s.control, s.ledgers, s.objects, s.seconds.stream} {
		callAPI(empty, "CONSUMER.CREATE", st.name(), probeToken, st.prefix+probeToken)
		callAPI(empty, "CONSUMER.MSG.NEXT", st.name(), probeToken)
		callAPI(empty, "CONSUMER.DELETE", st.name(), probeToken)
	}
	// The allocator cannot act on an empty request.
	return append(probes, nats.NewMsg(s.allocatorSubject()))
}

// probeSubscriptions subscribes to the allocator's subject, and then answers a request from itself.
func (s *Store) probeSubscriptions(ctx context.Context) error {
	// Unsubscribe at once, or a caller would wait for an allocator that does not exist.
	subscription, err := s.conn.SubscribeSync(s.allocatorSubject())
	if err == nil {
		err = subscription.Unsubscribe()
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
