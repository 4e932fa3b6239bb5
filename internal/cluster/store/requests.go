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

// The subjects, after the workspace's name, of the requests that commands send to agents. No stream records them.
const (
	haltSubject        = ".halt"
	environmentSubject = ".environment"
	keysSubject        = ".keys"
)

// serve answers the requests on a subject until the store is closed.
func (s *Store) serve(subject string, handle func(request []byte) (reply []byte)) error {
	_, err := s.conn.Subscribe(s.layout.Name+subject, func(m *nats.Msg) {
		_ = m.Respond(handle(m.Data)) // the command reports a missing reply
	})
	return err
}

// A command that is too old to write a workspace's format asks the agents to halt it. So that any release can stop the
// load of any later one, the subject and these two messages must never change.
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

// ErrNoAnswer is what RelayHalt fails with if no agent is known to have received the request.
var ErrNoAnswer = errors.New("no agent answered")

// ServeHalts answers RelayHalt until the store is closed. Every agent gets each request, in case one is frozen.
func (s *Store) ServeHalts(halt func(by, reason string) (confirmed bool, err error)) error {
	return s.serve(haltSubject, func(data []byte) []byte {
		var request haltRequest
		_ = json.Unmarshal(data, &request) // a halt needs no name and no reason
		confirmed, err := halt(request.By, request.Reason)
		reply := haltReply{Confirmed: confirmed}
		if err != nil {
			reply.Error = err.Error()
		}
		data, _ = json.Marshal(reply) // it holds nothing that could fail
		return data
	})
}

// RelayHalt asks the agents of a shared workspace to halt it, and reports whether they saw all traffic stop.
func RelayHalt(ctx context.Context, b state.Backend, by, reason string) (confirmed bool, err error) {
	conn, err := natsconn.DialShared(b)
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer conn.Close()
	data, _ := json.Marshal(haltRequest{by, reason}) // it holds nothing that could fail
	var m *nats.Msg
	err = conn.UnlessDenied(ctx, func(ctx context.Context) (err error) {
		m, err = conn.RequestWithContext(ctx, streams.NewLayout(b.Workspace).Name+haltSubject, data)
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

// EnvironmentRequest asks the embedded agent how some env() values differ from those that it uses for a configuration.
// It is only sent over the private socket.
type EnvironmentRequest struct {
	// Config is the digest of the sources.
	Config      string
	Environment environ.Environment
	// Adopt makes the agent use this environment for the sources, unless it already has one for them.
	Adopt bool
}

// environmentReply holds only names, since the agent never reveals a value.
type environmentReply struct{ Differences []string }

// ServeEnvironments answers CompareEnvironment until the store is closed.
func (s *Store) ServeEnvironments(compare func(EnvironmentRequest) (differences []string)) error {
	err := s.serve(environmentSubject, func(data []byte) []byte {
		var request EnvironmentRequest
		var reply bytes.Buffer // the command takes an empty reply as an error
		if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&request); err == nil {
			_ = gob.NewEncoder(&reply).Encode(environmentReply{compare(request)}) // it holds nothing that could fail
		}
		return reply.Bytes()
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
	// This uses gob, because JSON would change a value that is not valid UTF-8.
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(request); err != nil {
		return nil, err
	}
	m, err := s.conn.RequestWithContext(ctx, s.layout.Name+environmentSubject, data.Bytes())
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

// ServeKeys makes the embedded agent adopt the keys from SendKeys, until the store is closed.
func (s *Store) ServeKeys() error {
	return s.serve(keysSubject, func(data []byte) []byte {
		if keys, err := keyring.Parse(string(data)); err == nil {
			s.keys.Adopt(keys)
		}
		return nil
	})
}

// SendKeys sends this process's keys, over the private socket, to the embedded agent, which may have been started with
// other keys. It does nothing if there is no such agent, or no key.
func (s *Store) SendKeys(ctx context.Context) error {
	if s.shared || s.OwnsServer() {
		return nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil //nolint:nilerr // whatever needs a key says so
	}
	_, err = s.conn.RequestWithContext(ctx, s.layout.Name+keysSubject, []byte(keys.Text()))
	if errors.Is(err, nats.ErrNoResponders) {
		return errors.New("the running agent is another version of simload, and cannot open sealed secrets; " +
			"end it with `simload destroy`, and apply again")
	} else if err != nil {
		return fmt.Errorf("sending the key to the agent: %w", err)
	}
	return nil
}
