package store

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/base/environ"
)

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
