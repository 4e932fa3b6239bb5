package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync/atomic"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/internal/codec"
)

// template is an operation whose constant arguments are decoded.
type template struct {
	*operation
	constants any // a pointer to the arguments' struct
	varying   codec.Set
	reads     *codec.Reads
	run       string
	reused    atomic.Pointer[reusable]

	streaming    bool
	messageReads *codec.Reads
}

// instance is what one Configure made. It is closed when nothing holds it.
type instance struct {
	value   any
	holders int // the calls that are out, and the server while the instance is current
}

// GetSchema implements proto.ProviderServer.
func (s *Server) GetSchema(context.Context, *proto.Empty) (*proto.Schema, error) {
	return s.definition.schema, nil
}

// Validate implements proto.ProviderServer.
func (s *Server) Validate(_ context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.check(b)
	if t != nil && b.GetSettings() != nil {
		for _, fault := range s.checkFor(t, b.GetSettings()) {
			report.Diagnostics = append(report.Diagnostics, diagnostic("Invalid argument", fault))
		}
	}
	return report, nil
}

// checkFor holds a template's constants to its provider's settings. Faults in those are reported with their own block.
func (s *Server) checkFor(t *template, b *proto.Block) []error {
	settings, _ := s.check(&proto.Block{Op: proto.Op_SETTINGS, Constants: b.GetConstants(), Varying: b.GetVarying()})
	if settings == nil {
		return nil
	}
	return t.args.Inspect(reflect.ValueOf(t.constants).Elem(), func(argument reflect.Value) error {
		return guard(func() error { return s.definition.validateFor(argument, reflect.ValueOf(settings.constants).Elem()) })
	})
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

// Prepare implements proto.ProviderServer.
func (s *Server) Prepare(_ context.Context, from *proto.Template) (*proto.Report, error) {
	if from.GetBlock().GetOp() == proto.Op_SETTINGS {
		return nil, errors.New("a template must be of an action, a check or a fix")
	}
	t, report := s.check(from.GetBlock())
	if t == nil {
		return report, nil
	}
	t.reads, t.run = readsFrom(from.GetReads()), from.GetRun()
	if from.GetBlock().GetOp() == proto.Op_CHECK {
		t.reads = codec.NewReads([][]string{{}})
	}
	if t.streaming = from.GetStreaming() && t.message != nil; t.streaming {
		t.messageReads = readsFrom(from.GetMessageReads())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.templates[from.GetId()] = t
	return report, nil
}

func readsFrom(paths []*proto.Path) *codec.Reads {
	var keys [][]string
	for _, path := range paths {
		keys = append(keys, path.GetKeys())
	}
	return codec.NewReads(keys)
}

// check decodes a block's constants. The template is nil if they are at fault.
func (s *Server) check(b *proto.Block) (*template, *proto.Report) {
	t, report := &template{operation: s.definition.settings}, &proto.Report{}
	key := operationKey{b.GetOp(), b.GetName()}
	if key.op != proto.Op_SETTINGS {
		t.operation = s.definition.operations[key]
	}
	if t.operation == nil {
		err := fmt.Errorf("provider %q has no %s", s.definition.schema.Name, key)
		report.Diagnostics = append(report.Diagnostics, diagnostic("Unknown operation", err))
		return nil, report
	}
	constants := reflect.New(t.argsType)
	var faults []error
	err := guard(func() (err error) {
		if t.varying, err = t.args.Select(b.GetVarying()); err != nil {
			return err
		}
		faults = t.args.Decode(string(b.GetConstants()), constants.Elem(), ^t.varying)
		faults = append(faults, t.args.Unsteady(t.varying)...)
		conflicts, doubts := t.args.Conflicts(constants.Elem(), t.varying)
		for _, doubt := range doubts {
			d := diagnostic("Arguments may conflict", doubt)
			d.Warning, report.Diagnostics = true, append(report.Diagnostics, d)
		}
		if faults = append(faults, conflicts...); faults != nil || t.varying != 0 {
			return nil
		}
		return t.args.Validate(constants.Elem())
	})
	if err != nil {
		faults = append(faults, err)
	}
	for _, fault := range faults {
		report.Diagnostics = append(report.Diagnostics, diagnostic("Invalid argument", fault))
	}
	if faults != nil {
		return nil, report
	}
	t.constants, report.Targets = constants.Interface(), t.args.Targets(constants.Elem())
	return t, report
}

func diagnostic(summary string, err error) *proto.Diagnostic {
	d := &proto.Diagnostic{Summary: summary, Detail: excerpt(err.Error())}
	if located, ok := errors.AsType[*codec.Error](err); ok {
		d.At = &proto.Path{Keys: located.Path}
	}
	return d
}
