package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/base/environ"
	"github.com/simload/simload/internal/cluster/keyring"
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

// EnvironmentRequest asks the embedded agent how an environment differs from the one that it uses for
// some sources. It travels over the private socket on a subject that no stream records.
type EnvironmentRequest struct {
	// Config is the digest of the sources.
	Config      string
	Environment environ.Environment
	// Adopt has the agent use this environment for the sources, unless it already uses one for them.
	Adopt bool
}

// environmentReply has names alone: the agent gives no value back.
type environmentReply struct{ Differences []string }

func (s *Store) environmentSubject() string { return s.layout.Name + ".environment" }

// ServeEnvironments answers CompareEnvironment for as long as the store is open.
func (s *Store) ServeEnvironments(compare func(EnvironmentRequest) (differences []string)) error {
	_, err := s.conn.Subscribe(s.environmentSubject(), func(m *nats.Msg) {
		var request EnvironmentRequest
		var reply bytes.Buffer
		// An empty reply is an error to the command.
		if gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&request) == nil {
			_ = gob.NewEncoder(&reply).Encode(environmentReply{compare(request)}) // it holds nothing that could fail
		}
		_ = m.Respond(reply.Bytes()) // the command says so if it gets no answer
	})
	if err != nil {
		return err
	}
	return s.conn.Flush()
}

// CompareEnvironment returns the names of the variables for which the embedded agent has other values.
func (s *Store) CompareEnvironment(ctx context.Context, request EnvironmentRequest) ([]string, error) {
	if s.shared {
		return nil, errors.New("the values of env() are never sent to a shared store")
	}
	// JSON would change a value that is not UTF-8.
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(request); err != nil {
		return nil, err
	}
	m, err := s.conn.RequestWithContext(ctx, s.environmentSubject(), data.Bytes())
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errors.New("the running agent is another version of simload, and cannot take the values of env(); " +
			"end it with `simload destroy`, and apply again")
	}
	var reply environmentReply
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(m.Data)).Decode(&reply)
	}
	if err != nil {
		return nil, fmt.Errorf("asking the agent about the values of env(): %w", err)
	}
	return reply.Differences, nil
}

func (s *Store) keysSubject() string { return s.layout.Name + ".keys" }

// ServeKeys has the embedded agent take the keys that commands offer, for as long as the store is open.
func (s *Store) ServeKeys() error {
	_, err := s.conn.Subscribe(s.keysSubject(), func(m *nats.Msg) {
		if keys, err := keyring.Parse(string(m.Data)); err == nil {
			s.keys.Adopt(keys)
		}
		_ = m.Respond(nil) // the command says so if it gets no answer
	})
	return err
}

// SendKeys hands the keys to the embedded agent, which may have been started with others. They travel over the
// private socket, on a subject that no stream records. It does nothing without such an agent, or without keys.
func (s *Store) SendKeys(ctx context.Context) error {
	if s.shared || s.OwnsServer() {
		return nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil //nolint:nilerr // whatever needs a key says so
	}
	_, err = s.conn.RequestWithContext(ctx, s.keysSubject(), []byte(keys.Text()))
	if errors.Is(err, nats.ErrNoResponders) {
		return errors.New("the running agent is another version of simload, and cannot open sealed secrets; " +
			"end it with `simload destroy`, and apply again")
	} else if err != nil {
		return fmt.Errorf("handing the key to the agent: %w", err)
	}
	return nil
}
