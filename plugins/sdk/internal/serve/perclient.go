package serve

import (
	"context"
	"reflect"
)

// clientValue is what sdk.PerClient keeps for one client and one type, such as a connection. Its fields are set, under
// Server.mu, before ready is closed.
type clientValue struct {
	ready       chan struct{}
	value       any
	err         error
	interrupted bool // the dial failed because its call ended, so a waiting call dials again
}

// PerClient returns the value of type T that belongs to c's client, and dials it if needed.
func PerClient[T any](ctx context.Context, c *Call, dial func(context.Context) (T, error)) (value T, err error) {
	key := reflect.TypeFor[T]()
	for {
		v, mustDial, err := c.server.valueFor(c, key)
		if err != nil {
			return value, err
		}
		if mustDial {
			err = catchPanic(func() (err error) { value, err = dial(ctx); return err })
			c.server.endDial(c.client, key, v, clientValue{value: value, err: err, interrupted: err != nil && ctx.Err() != nil})
			return value, err
		}
		if err := v.wait(ctx); err != nil {
			return value, err
		}
		if !v.interrupted {
			value, _ = v.value.(T)
			return value, v.err
		}
	}
}

// Held returns the value of type T that c's client holds, if it has been dialled.
func Held[T any](c *Call) (value T, ok bool) {
	s := c.server
	if !s.hasClientValues.Load() {
		return value, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.clientValues[c.client][reflect.TypeFor[T]()]; v != nil {
		value, ok = v.value.(T)
	}
	return value, ok
}

func (v *clientValue) wait(ctx context.Context) error {
	select {
	case <-v.ready: // avoids the cost of ctx.Done in the usual case
		return nil
	default:
	}
	select {
	case <-v.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// valueFor returns the client's value for key. If there is none, it adds an empty one, for the caller to dial.
func (s *Server) valueFor(c *Call, key reflect.Type) (v *clientValue, mustDial bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// All calls of an ended client are cancelled, so this check keeps new values from being created for it.
	if err := c.Err(); err != nil {
		return nil, false, err
	}
	v = s.clientValues[c.client][key]
	if v != nil {
		return v, false, nil
	}
	if s.clientValues[c.client] == nil {
		s.clientValues[c.client] = map[reflect.Type]*clientValue{}
	}
	v = &clientValue{ready: make(chan struct{})}
	s.clientValues[c.client][key] = v
	s.hasClientValues.Store(true)
	return v, true, nil
}

func (s *Server) endDial(client uint64, key reflect.Type, v *clientValue, dialled clientValue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v.value, v.err, v.interrupted = dialled.value, dialled.err, dialled.interrupted
	close(v.ready)
	if v.err != nil {
		delete(s.clientValues[client], key)
	} else if s.clientValues[client][key] != v { // the client ended meanwhile
		s.closeAsync(v.value)
	}
}

// closeClientValues closes and removes a client's values. The caller must hold s.mu.
func (s *Server) closeClientValues(client uint64) {
	for _, v := range s.clientValues[client] {
		s.closeAsync(v.value)
	}
	delete(s.clientValues, client)
}
