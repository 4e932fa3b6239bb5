package serve

import (
	"context"
	"io"
	"reflect"

	"github.com/simload/simload/plugins/proto"
)

// instance is what one Configure made. It is closed when nothing holds it.
type instance struct {
	value   any
	holders int // the calls that are out, and the server while the instance is current
}

// Configure implements proto.ProviderServer. Bad settings leave the old ones in force.
func (s *Server) Configure(ctx context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.check(&proto.Block{Op: proto.Op_SETTINGS, Constants: b.GetConstants()})
	if t == nil {
		return report, nil
	}
	next := &instance{holders: 1}
	err := guard(func() (err error) {
		next.value, err = s.definition.configure(ctx, reflect.ValueOf(t.constants).Elem())
		return err
	})
	if err != nil {
		return &proto.Report{Diagnostics: []*proto.Diagnostic{diagnostic("Provider could not be configured", err)}}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.halted {
		s.instance, next = next, s.instance
	}
	s.release(next)
	return report, nil
}

// release needs s.mu.
func (s *Server) release(i *instance) {
	if i == nil {
		return
	}
	if i.holders--; i.holders == 0 {
		s.discard(i.value)
	}
}

// discard closes a value that can be closed, without waiting for it.
func (s *Server) discard(value any) {
	if c, ok := value.(io.Closer); ok {
		s.closing++
		go func() {
			_ = guard(c.Close)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.closing--
			s.settled.Broadcast()
		}()
	}
}
