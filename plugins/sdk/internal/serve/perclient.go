package serve

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"
)

// clientShards is how many parts clientValues has, so that two workers seldom want the same lock.
const clientShards = 1024

// clientValues holds what sdk.PerClient keeps. All streams share it, because a client may move between workers.
type clientValues struct {
	// shards is nil until some client has a value, so a provider that keeps none takes no lock.
	shards  atomic.Pointer[[clientShards]clientShard]
	closers *closers
}

type clientShard struct {
	mu    sync.Mutex
	first map[uint64]*clientValue // the start of each client's list
	_     cpu.CacheLinePad
}

// clientValue is one client's value of one type, such as a connection. It is guarded by its shard's lock.
type clientValue struct {
	next  *clientValue
	key   reflect.Type
	value any
	dial  *dial // nil once the value is there
}

// dial is the creation of a client's value. Its fields are set before done is closed.
type dial struct {
	done        chan struct{}
	err         error
	interrupted bool // the dial failed because its call ended, so a waiting call dials again
}

// PerClient returns the value of type T that belongs to c's client, and dials it if needed.
func PerClient[T any](ctx context.Context, c *Call, create func(context.Context) (T, error)) (value T, err error) {
	clients, key := &c.stream.server.clients, reflect.TypeFor[T]()
	for {
		found, added, err := clients.findOrAdd(c, key)
		switch {
		case err != nil:
			return value, err
		case added != nil:
			err = catchPanic(func() (err error) { value, err = create(ctx); return err })
			added.dial.err, added.dial.interrupted = err, err != nil && ctx.Err() != nil
			clients.endDial(c.client, added, value)
			return value, err
		case found.dial == nil:
			value, _ = found.value.(T)
			return value, nil
		}
		if err := found.dial.wait(ctx); err != nil {
			return value, err
		}
	}
}

// wait returns nil when the dial has succeeded or was interrupted.
func (d *dial) wait(ctx context.Context) error {
	select {
	case <-d.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if d.interrupted {
		return nil
	}
	return d.err
}

// Held returns the value of type T that c's client holds, if it has been dialled.
func Held[T any](c *Call) (value T, ok bool) {
	shard := c.stream.server.clients.shard(c.client)
	if shard == nil {
		return value, false
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if v := shard.find(c.client, reflect.TypeFor[T]()); v != nil {
		value, ok = v.value.(T)
	}
	return value, ok
}

// shard returns the shard of a client, or nil if no client has had a value.
func (cv *clientValues) shard(client uint64) *clientShard {
	if shards := cv.shards.Load(); shards != nil {
		return &shards[spread(client, clientShards)]
	}
	return nil
}

func (s *clientShard) find(client uint64, key reflect.Type) *clientValue {
	v := s.first[client]
	for v != nil && v.key != key {
		v = v.next
	}
	return v
}

// remove takes v out of a client's list, which must hold it.
func (s *clientShard) remove(client uint64, v *clientValue) {
	first := s.first[client]
	link := &first
	for *link != v {
		link = &(*link).next
	}
	*link = v.next
	s.first[client] = first
	if first == nil {
		delete(s.first, client)
	}
}

// findOrAdd returns a copy of the client's value for key. If there is none, it adds an empty one, for the caller to
// dial.
func (cv *clientValues) findOrAdd(c *Call, key reflect.Type) (found clientValue, added *clientValue, err error) {
	if cv.shards.Load() == nil {
		cv.shards.CompareAndSwap(nil, new([clientShards]clientShard))
	}
	shard := cv.shard(c.client)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	// A client's calls are cancelled before its values are closed, so this check keeps it from getting new ones.
	if err := c.Err(); err != nil {
		return found, nil, err
	}
	if v := shard.find(c.client, key); v != nil {
		return *v, nil, nil
	}
	if shard.first == nil {
		shard.first = map[uint64]*clientValue{}
	}
	added = &clientValue{next: shard.first[c.client], key: key, dial: &dial{done: make(chan struct{})}}
	shard.first[c.client] = added
	return found, added, nil
}

// endDial keeps the value that was dialled for v, unless the dial failed or the client has ended meanwhile.
func (cv *clientValues) endDial(client uint64, v *clientValue, value any) {
	shard := cv.shard(client)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	close(v.dial.done)
	switch failed, ended := v.dial.err != nil, shard.find(client, v.key) != v; {
	case !failed && !ended:
		v.value, v.dial = value, nil
	case !failed:
		cv.closers.closeAsync(value)
	case !ended:
		shard.remove(client, v)
	}
}

// close closes and removes a client's values. Its calls must have been cancelled.
func (cv *clientValues) close(client uint64) {
	if shard := cv.shard(client); shard != nil {
		shard.mu.Lock()
		defer shard.mu.Unlock()
		cv.closeList(shard.first[client])
		delete(shard.first, client)
	}
}

// closeAll is close for every client.
func (cv *clientValues) closeAll() {
	shards := cv.shards.Load()
	if shards == nil {
		return
	}
	for i := range shards {
		shard := &shards[i]
		shard.mu.Lock()
		for _, first := range shard.first {
			cv.closeList(first)
		}
		shard.first = nil
		shard.mu.Unlock()
	}
}

func (cv *clientValues) closeList(first *clientValue) {
	for v := first; v != nil; v = v.next {
		cv.closers.closeAsync(v.value)
	}
}
