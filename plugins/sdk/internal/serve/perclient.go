package serve

import (
	"context"
	"reflect"
)

// holding is one client's value of one type. Its fields are set, under
// Server.mu, before ready is closed.
type holding struct {
	ready chan struct{}
	value any
	err   error
	// abandoned says that the dial failed because its own call ended.
	abandoned bool
}

// PerClient returns the value of type T that c's client holds, dialling it if need be.
func PerClient[T any](ctx context.Context, c *Call, dial func(context.Context) (T, error)) (value T, err error) {
	key := reflect.TypeFor[T]()
	for {
		h, mine, err := c.server.claim(c, key)
		if err != nil {
			return value, err
		}
		if mine {
			err = guard(func() (err error) { value, err = dial(ctx); return err })
			c.server.fill(c.client, key, h, holding{value: value, err: err, abandoned: err != nil && ctx.Err() != nil})
			return value, err
		}
		if err := h.wait(ctx); err != nil {
			return value, err
		}
		if !h.abandoned {
			value, _ = h.value.(T)
			return value, h.err
		}
	}
}

// Held returns the value of type T that c's client holds, if it has been dialled.
func Held[T any](c *Call) (value T, ok bool) {
	s := c.server
	if !s.everHeld.Load() {
		return value, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.held[c.client][reflect.TypeFor[T]()]; h != nil {
		value, ok = h.value.(T)
	}
	return value, ok
}

func (h *holding) wait(ctx context.Context) error {
	select {
	case <-h.ready: // spares the usual case the cost of ctx.Done
		return nil
	default:
	}
	select {
	case <-h.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// claim finds a holding, or makes one for the caller to fill.
func (s *Server) claim(c *Call, key reflect.Type) (h *holding, mine bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// An ended client's calls are all cancelled, so nothing is made for it again.
	if err := c.Err(); err != nil {
		return nil, false, err
	}
	if h = s.held[c.client][key]; h != nil {
		return h, false, nil
	}
	if s.held[c.client] == nil {
		s.held[c.client] = map[reflect.Type]*holding{}
	}
	h = &holding{ready: make(chan struct{})}
	s.held[c.client][key] = h
	s.everHeld.Store(true)
	return h, true, nil
}

func (s *Server) fill(client uint64, key reflect.Type, h *holding, dialled holding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h.value, h.err, h.abandoned = dialled.value, dialled.err, dialled.abandoned
	close(h.ready)
	if h.err != nil {
		delete(s.held[client], key)
	} else if s.held[client][key] != h { // the client ended meanwhile
		s.discard(h.value)
	}
}

// dropHoldings needs s.mu.
func (s *Server) dropHoldings(client uint64) {
	for _, h := range s.held[client] {
		s.discard(h.value)
	}
	delete(s.held, client)
}
