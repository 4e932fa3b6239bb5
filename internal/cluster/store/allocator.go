package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/load/pool"
)

// allocatorTimeout leaves the keeper time to load the largest pool before it answers.
const allocatorTimeout = time.Minute

// ErrNoAllocator is what a request to a pool fails with when there is no agent.
var ErrNoAllocator = errors.New("no agent is keeping the pools")

// remoteErrors are the errors that keep their identity across the connection, by position.
var remoteErrors = []error{pool.ErrUnknown, pool.ErrClosed, pool.ErrHalted, pool.ErrExhausted, pool.ErrNoLease, pool.ErrNoItem}

// PoolCall is a request as the allocator receives it.
type PoolCall struct {
	pool.Call
	message *nats.Msg
	store   *Store
}

type wireAnswer struct {
	pool.Answer
	Error *remoteError `json:"refusal,omitempty"`
}

// remoteError is an error as it is sent. Kind is its place in refusals, or -1.
type remoteError struct {
	Text string `json:"text"`
	Kind int    `json:"kind"`
}

func (r *remoteError) Error() string { return r.Text }

func (r *remoteError) Is(target error) bool {
	return r.Kind >= 0 && r.Kind == slices.Index(remoteErrors, target)
}

func (s *Store) allocatorSubject() string { return s.layout.Name + ".keeper" }

func (s *Store) callAllocator(ctx context.Context, c pool.Call) (pool.Answer, error) {
	data, err := json.Marshal(c)
	if err != nil {
		return pool.Answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, allocatorTimeout)
	defer cancel()
	secret, err := s.needsSealing(ctx, c)
	if err != nil {
		return pool.Answer{}, err
	}
	request, err := s.packSealed(s.allocatorSubject(), data, secret)
	if err != nil {
		return pool.Answer{}, err
	}
	message, err := s.sendCall(ctx, c.Verb, request)
	switch {
	case errors.Is(err, ErrNoAllocator):
		return pool.Answer{}, ErrNoAllocator
	case err != nil && s.Disconnected():
		return pool.Answer{}, errDisconnected
	case err != nil:
		return pool.Answer{}, fmt.Errorf("asking the agent about its pools: %w", err)
	}
	var sent wireAnswer
	if err := unpackSealed(s, message, &sent); err != nil {
		return pool.Answer{}, err
	}
	if sent.Error != nil {
		return pool.Answer{}, sent.Error
	}
	return sent.Answer, nil
}

// sendCall sends a call again, if it or its answer was lost, only where that changes nothing.
func (s *Store) sendCall(ctx context.Context, verb pool.Verb, m *nats.Msg) (answer *nats.Msg, err error) {
	if err := s.checkSize(m); err != nil {
		return nil, err
	}
	once := func(ctx context.Context) (err error) {
		if answer, err = s.conn.RequestMsgWithContext(ctx, m); errors.Is(err, nats.ErrNoResponders) {
			return ErrNoAllocator
		}
		return err
	}
	if verb == pool.VerbBorrow || verb == pool.VerbForfeit || verb == pool.VerbRenew {
		err = s.retry(ctx, len(m.Data), once)
	} else {
		err = s.conn.UnlessDenied(ctx, once)
	}
	return answer, err
}

// Borrow gives an agent's items back and asks for more, with one reply for each
// request. A holder's sequence numbers must rise; sending the last again gives
// the same replies and changes nothing. A pool that cannot serve grants nothing.
func (s *Store) Borrow(ctx context.Context, holder string, sequence uint64, requests []pool.Request) ([]pool.Reply, error) {
	a, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbBorrow, Holder: holder, Sequence: sequence, Requests: requests})
	return a.Replies, err
}

// Forfeit gives up, as used, all that a holder has borrowed. It is granted nothing afterwards.
func (s *Store) Forfeit(ctx context.Context, holder string) error {
	_, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbForfeit, Holder: holder})
	return err
}

// Acquire leases count items to another tool, or none. A d of 0 is the pool's own lease.
func (s *Store) Acquire(ctx context.Context, name string, count int, d time.Duration) ([]pool.Lease, error) {
	a, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbAcquire, Pool: name, Count: count, For: d})
	return a.Leases, err
}

// Renew makes a lease last for d from now. A d of 0 is the pool's own lease.
// A lease of another pool than the one named is not found; an empty name is any pool.
func (s *Store) Renew(ctx context.Context, name, id string, d time.Duration) (pool.Lease, error) {
	a, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbRenew, Pool: name, Lease: id, For: d})
	if err != nil {
		return pool.Lease{}, err
	}
	return a.Leases[0], nil
}

// ReleaseLease gives a lease's item back. The name is as for Renew.
func (s *Store) ReleaseLease(ctx context.Context, name, id string) error {
	_, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbRelease, Pool: name, Lease: id})
	return err
}

// Restore has items checked again and says how many: the quarantined, or those
// named, or with all the free ones too. Restoring that was given up starts again.
func (s *Store) Restore(ctx context.Context, name string, keys []string, all bool) (int, error) {
	a, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbRestore, Pool: name, Keys: keys, All: all})
	return a.Count, err
}

// Unspend frees the items, of those that are only possibly spent, that are named, or all of them. It says how many.
func (s *Store) Unspend(ctx context.Context, name string, keys []string, all bool) (int, error) {
	a, err := s.callAllocator(ctx, pool.Call{Verb: pool.VerbUnspend, Pool: name, Keys: keys, All: all})
	return a.Count, err
}

// PoolCalls delivers the requests to the keeper until ctx ends. Up to backlog of
// them wait in the channel, so that they can be taken together.
func (s *Store) PoolCalls(ctx context.Context, backlog int) (<-chan *PoolCall, error) {
	calls := make(chan *PoolCall, backlog)
	subscription, err := s.conn.Subscribe(s.allocatorSubject(), func(message *nats.Msg) {
		c := &PoolCall{message: message, store: s}
		if err := unpackSealed(s, message, c); err != nil {
			c.Respond(pool.Answer{Err: err})
			return
		}
		select {
		case calls <- c:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // it fails only once the connection has ended
	return calls, s.conn.Flush()
}

// Respond replies to a call. If the answer cannot be sent, the caller is told why.
func (c *PoolCall) Respond(a pool.Answer) {
	if err := c.send(a); err != nil {
		_ = c.send(pool.Answer{Err: fmt.Errorf("the agent could not send its answer: %w", err)}) // or else it times out
	}
}

func (c *PoolCall) send(a pool.Answer) error {
	sent := wireAnswer{Answer: a}
	if a.Err != nil {
		sent.Error = &remoteError{a.Err.Error(), slices.IndexFunc(remoteErrors, func(kind error) bool { return errors.Is(a.Err, kind) })}
	}
	data, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	m, err := c.store.packSealed(c.message.Reply, data, a.Secret)
	if err != nil {
		return err
	}
	if err := c.store.checkSize(m); err != nil {
		return err
	}
	return c.message.RespondMsg(m)
}

// sealedMessageHeader is the header of a request or an answer whose data is an age file.
const sealedMessageHeader = "Simload-Sealed"

// needsSealing reports whether a command's call names a pool on a shared store whose configuration is sealed.
// It fails if this process has no key for that, so that no item is leased which could not be read.
func (s *Store) needsSealing(ctx context.Context, c pool.Call) (bool, error) {
	if !s.shared || c.Verb != pool.VerbAcquire && len(c.Keys) == 0 {
		return false, nil
	}
	w, err := s.Workspace(ctx)
	if err != nil {
		return false, err
	}
	ids, err := s.blobKeyIDs(ctx, w.Pools[c.Pool].Config)
	if err != nil || len(ids) == 0 {
		return false, err
	}
	if err := s.keys.Require(ids); err != nil {
		return false, sealedError(err)
	}
	return true, nil
}

// packSealed is pack, and seals a secret that is to pass through a NATS server.
func (s *Store) packSealed(subject string, data []byte, secret bool) (*nats.Msg, error) {
	m := pack(subject, data)
	if !secret || !s.shared {
		return m, nil
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	m.Header.Set(sealedMessageHeader, "age")
	m.Data, err = keys.Seal(m.Data)
	return m, err
}

func unpackSealed[T any](s *Store, m *nats.Msg, into *T) (err error) {
	data := m.Data
	if m.Header.Get(sealedMessageHeader) != "" {
		data, err = s.keys.Open(data)
	}
	if err != nil {
		return fmt.Errorf("a pool's items are sealed, and %w", err)
	}
	return unpackJSON(m.Header, data, into)
}
