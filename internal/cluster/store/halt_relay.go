package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/cluster/store/streams"
	"github.com/simload/simload/internal/state"
)

// A command that cannot write a workspace's format asks the agents to halt it. So that any
// simload can stop any later one's load, the subject and these two messages never change.
type (
	haltRequest struct {
		By     string `json:"by"`
		Reason string `json:"reason"`
	}
	haltReply struct {
		// Confirmed is set once all traffic has stopped, and Error if the halt was not recorded.
		Confirmed bool   `json:"confirmed"`
		Error     string `json:"error,omitempty"`
	}
)

// ErrNoAnswer is what RelayHalt fails with when no agent is known to have heard it.
var ErrNoAnswer = errors.New("no agent answered")

func (s *Store) haltSubject() string { return s.layout.Name + ".halt" }

// ServeHalts answers RelayHalt for as long as the store is open. Every agent hears each
// request, so that one that is frozen cannot swallow it.
func (s *Store) ServeHalts(halt func(by, reason string) (confirmed bool, err error)) error {
	_, err := s.conn.Subscribe(s.haltSubject(), func(m *nats.Msg) {
		var request haltRequest
		_ = json.Unmarshal(m.Data, &request) // a halt needs no name and no reason
		confirmed, err := halt(request.By, request.Reason)
		reply := haltReply{Confirmed: confirmed}
		if err != nil {
			reply.Error = err.Error()
		}
		data, _ := json.Marshal(reply) // it holds nothing that could fail
		_ = m.Respond(data)            // the command says so if it gets no answer
	})
	return err
}

// RelayHalt has a shared workspace's agents set its latch, and touches no record
// itself. It reports whether they have seen all traffic stop.
func RelayHalt(ctx context.Context, b state.Backend, by, reason string) (confirmed bool, err error) {
	conn, err := natsconn.DialShared(b)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	s := newStore(conn, streams.NewLayout(b.Workspace), true)
	defer s.Close()
	data, _ := json.Marshal(haltRequest{by, reason}) // as above
	var m *nats.Msg
	err = s.conn.UnlessDenied(ctx, func(ctx context.Context) (err error) {
		m, err = s.conn.RequestWithContext(ctx, s.haltSubject(), data)
		return err
	})
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	var reply haltReply
	if err := json.Unmarshal(m.Data, &reply); err != nil {
		return false, err
	} else if reply.Error != "" {
		return false, errors.New(reply.Error)
	}
	return reply.Confirmed, nil
}
