package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/cluster/sharedqueue"
)

// queueSubject comes between the workspace's name and the id of the agent that a batch is for. No stream records it.
const queueSubject = ".queues."

// queueReply is an agent's answer to a batch, or why it has none. It holds no value, and so is never encrypted.
type queueReply struct {
	sharedqueue.Answer
	Error string `json:"error,omitempty"`
}

// CallQueue sends a batch to another agent, once, and waits for its answer.
func (s *Store) CallQueue(ctx context.Context, b sharedqueue.Batch) (sharedqueue.Answer, error) {
	request, err := s.encodeBatch(b)
	if err != nil {
		return sharedqueue.Answer{}, err
	}
	response, err := s.conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return sharedqueue.Answer{}, err
	}
	var reply queueReply
	switch err := json.Unmarshal(response.Data, &reply); {
	case err != nil:
		return sharedqueue.Answer{}, err
	case reply.Error != "":
		return sharedqueue.Answer{}, errors.New(reply.Error)
	}
	return reply.Answer, reply.Check(b)
}

// ServeQueues calls deliver for each batch to an agent, until ctx ends. deliver must not block.
func (s *Store) ServeQueues(
	ctx context.Context, agent string, deliver func(sharedqueue.Batch, func(sharedqueue.Answer, error)),
) error {
	subscription, err := s.conn.Subscribe(s.layout.Name+queueSubject+agent, func(request *nats.Msg) {
		respond := func(answer sharedqueue.Answer, err error) {
			reply := queueReply{Answer: answer}
			if err != nil {
				reply.Error = err.Error()
			}
			data, _ := json.Marshal(reply) // it holds nothing that could fail
			_ = request.Respond(data)      // the sender tries again
		}
		b, err := s.decodeBatch(request)
		if err != nil {
			respond(sharedqueue.Answer{}, err)
			return
		}
		deliver(b, respond)
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // it fails only once the connection has ended
	return nil
}

// encodeBatch encrypts a sealed batch, unless it has no values.
func (s *Store) encodeBatch(b sharedqueue.Batch) (*nats.Msg, error) {
	m := nats.NewMsg(s.layout.Name + queueSubject + b.To)
	m.Data = b.Encode()
	if b.Sealed && len(b.Items) > 0 {
		keys, err := s.keys.Keys()
		if err != nil {
			return nil, err
		}
		m.Header.Set(sealedMessageHeader, "age")
		if m.Data, err = keys.Seal(m.Data); err != nil {
			return nil, err
		}
	}
	return m, s.checkSize(m)
}

func (s *Store) decodeBatch(m *nats.Msg) (b sharedqueue.Batch, err error) {
	data := m.Data
	if m.Header.Get(sealedMessageHeader) != "" {
		data, err = s.keys.Open(data)
	}
	if err != nil {
		return b, fmt.Errorf("a queue's values are sealed, and %w", err)
	}
	return sharedqueue.Decode(data)
}
