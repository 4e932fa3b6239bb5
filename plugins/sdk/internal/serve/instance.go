package serve

import (
	"context"
	"io"
	"reflect"

	"github.com/simload/simload/plugins/proto"
)

// instance is the value that the provider's configure function returned. It is closed when refs reaches zero.
type instance struct {
	value any
	refs  int // one for each call in flight, and one while the instance is current
}

// Configure implements proto.ProviderServer. Bad settings leave the old ones in force.
func (s *Server) Configure(ctx context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.newTemplate(&proto.Block{Op: proto.Op_SETTINGS, Constants: b.GetConstants()})
	if t == nil {
		return report, nil
	}
	next := &instance{refs: 1}
	err := catchPanic(func() (err error) {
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

// release drops a reference to i, which may be nil. The caller must hold s.mu.
func (s *Server) release(i *instance) {
	if i == nil {
		return
	}
	i.refs--
	if i.refs == 0 {
		s.closeAsync(i.value)
	}
}

// closeAsync closes value in the background, if it is an io.Closer. The caller must hold s.mu.
func (s *Server) closeAsync(value any) {
	if c, ok := value.(io.Closer); ok {
		s.closing++
		go func() {
			_ = catchPanic(c.Close)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.closing--
			s.quiet.Broadcast()
		}()
	}
}
