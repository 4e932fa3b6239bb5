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

// allocatorTimeout leaves the allocator enough time to load the largest pool before it answers.
const allocatorTimeout = time.Minute

// ErrNoAllocator is what a request about a pool fails with when no agent is running the allocator.
var ErrNoAllocator = errors.New("no agent is serving the pools")

// remoteErrors are the errors that errors.Is still matches after a round trip. They are sent by index, so only append.
var remoteErrors = []error{
	pool.ErrUnknown, pool.ErrClosed, pool.ErrHalted, pool.ErrExhausted, pool.ErrNoLease, pool.ErrNoItem,
}

// PoolCall is a request that the allocator has received, and must Respond to.
type PoolCall struct {
	pool.Call
	message *nats.Msg
	store   *Store
}

type wireAnswer struct {
	pool.Answer
	Error *remoteError `json:"refusal,omitempty"` // the key keeps the spelling of stored format 1
}

// remoteError is the wire form of an error. Kind is its index in remoteErrors, or -1.
type remoteError struct {
	Text string `json:"text"`
	Kind int    `json:"kind"`
}

func (r *remoteError) Error() string { return r.Text }

func (r *remoteError) Is(target error) bool {
	return r.Kind >= 0 && r.Kind == slices.Index(remoteErrors, target)
}

// allocatorSubject keeps the spelling of stored format 1, which called the allocator "keeper".
func (s *Store) allocatorSubject() string { return s.layout.Name + ".keeper" }

// CallAllocator sends a request to the allocator, which runs in the leader agent, and waits for its answer.
func (s *Store) CallAllocator(ctx context.Context, c pool.Call) (pool.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, allocatorTimeout)
	defer cancel()
	secret, err := s.needsSealing(ctx, c)
	if err != nil {
		return pool.Answer{}, err
	}
	request, err := encodePoolMessage(s, s.allocatorSubject(), c, secret)
	if err != nil {
		return pool.Answer{}, err
	}
	reply, err := s.sendCall(ctx, c.Verb, request)
	switch {
	case errors.Is(err, ErrNoAllocator):
		return pool.Answer{}, ErrNoAllocator
	case err != nil && s.Disconnected():
		return pool.Answer{}, errDisconnected
	case err != nil:
		return pool.Answer{}, fmt.Errorf("asking the agent about its pools: %w", err)
	}
	var answer wireAnswer
	if err := decodePoolMessage(s, reply, &answer); err != nil {
		return pool.Answer{}, err
	} else if answer.Error != nil {
		return pool.Answer{}, answer.Error
	}
	return answer.Answer, nil
}

// sendCall sends a request. After a lost request or reply, it retries only the idempotent verbs.
func (s *Store) sendCall(ctx context.Context, verb pool.Verb, m *nats.Msg) (answer *nats.Msg, err error) {
	if err := s.checkSize(m); err != nil {
		return nil, err
	}
	attempt := func(ctx context.Context) (err error) {
		answer, err = s.conn.RequestMsgWithContext(ctx, m)
		if errors.Is(err, nats.ErrNoResponders) {
			return ErrNoAllocator
		}
		return err
	}
	if verb == pool.VerbBorrow || verb == pool.VerbForfeit || verb == pool.VerbRenew {
		err = s.retry(ctx, len(m.Data), attempt)
	} else {
		err = s.conn.UnlessDenied(ctx, attempt)
	}
	return answer, err
}

// Acquire leases count items of a pool to an outside tool, all or nothing. A d of 0 means the pool's lease duration.
func (s *Store) Acquire(ctx context.Context, name string, count int, d time.Duration) ([]pool.Lease, error) {
	a, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbAcquire, Pool: name, Count: count, For: d})
	return a.Leases, err
}

// Renew extends a lease to d from now; d is as for Acquire. The lease must be in the named pool, unless name is empty.
func (s *Store) Renew(ctx context.Context, name, id string, d time.Duration) (pool.Lease, error) {
	a, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbRenew, Pool: name, Lease: id, For: d})
	if err != nil {
		return pool.Lease{}, err
	}
	return a.Leases[0], nil
}

// ReleaseLease ends a lease. The name is as for Renew.
func (s *Store) ReleaseLease(ctx context.Context, name, id string) error {
	_, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbRelease, Pool: name, Lease: id})
	return err
}

// Restore queues items to be checked again, and returns how many: those with the given keys, or else the quarantined
// items, plus the free items if all is set. It also restarts checks that the allocator had given up on.
func (s *Store) Restore(ctx context.Context, name string, keys []string, all bool) (int, error) {
	a, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbRestore, Pool: name, Keys: keys, All: all})
	return a.Count, err
}

// Unspend frees the given items, or all, that were marked spent only because the ledger was damaged. It counts them.
func (s *Store) Unspend(ctx context.Context, name string, keys []string, all bool) (int, error) {
	a, err := s.CallAllocator(ctx, pool.Call{Verb: pool.VerbUnspend, Pool: name, Keys: keys, All: all})
	return a.Count, err
}

// PoolCalls delivers the requests for the allocator until ctx ends. It buffers up to backlog of them, for batching.
func (s *Store) PoolCalls(ctx context.Context, backlog int) (<-chan *PoolCall, error) {
	calls := make(chan *PoolCall, backlog)
	subscription, err := s.conn.Subscribe(s.allocatorSubject(), func(message *nats.Msg) {
		c := &PoolCall{message: message, store: s}
		if err := decodePoolMessage(s, message, c); err != nil {
			c.Respond(pool.Answer{Err: err})
			return
		}
		_ = send(ctx, calls, c) // the caller times out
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
		_ = c.send(pool.Answer{Err: fmt.Errorf("the agent could not send its answer: %w", err)}) // or the caller times out
	}
}

func (c *PoolCall) send(a pool.Answer) error {
	answer := wireAnswer{Answer: a}
	if a.Err != nil {
		kind := slices.IndexFunc(remoteErrors, func(target error) bool { return errors.Is(a.Err, target) })
		answer.Error = &remoteError{Text: a.Err.Error(), Kind: kind}
	}
	m, err := encodePoolMessage(c.store, c.message.Reply, answer, a.Secret)
	if err != nil {
		return err
	}
	if err := c.store.checkSize(m); err != nil {
		return err
	}
	return c.message.RespondMsg(m)
}

// sealedMessageHeader marks a request or reply whose data is encrypted with age.
const sealedMessageHeader = "Simload-Sealed"

// needsSealing reports whether a request involves the items of a pool whose configuration is sealed, on a shared store.
// It fails if this process lacks the key, so that it never leases an item that it could not read.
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

// encodePoolMessage encodes a value as JSON, and encrypts it if it is secret and passes through a shared NATS server.
func encodePoolMessage[T pool.Call | wireAnswer](s *Store, subject string, value T, secret bool) (*nats.Msg, error) {
	data, err := json.Marshal(value)
	m := pack(subject, data)
	if err != nil || !secret || !s.shared {
		return m, err
	}
	keys, err := s.keys.Keys()
	if err != nil {
		return nil, err
	}
	m.Header.Set(sealedMessageHeader, "age")
	m.Data, err = keys.Seal(m.Data)
	return m, err
}

func decodePoolMessage[T any](s *Store, m *nats.Msg, into *T) (err error) {
	data := m.Data
	if m.Header.Get(sealedMessageHeader) != "" {
		data, err = s.keys.Open(data)
	}
	if err != nil {
		return fmt.Errorf("a pool's items are sealed, and %w", err)
	}
	return unpackInto(m.Header, data, into)
}
