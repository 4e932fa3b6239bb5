package serve

import (
	"context"
	"errors"
	"fmt"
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

// GetSchema implements proto.ProviderServer.
func (s *Server) GetSchema(context.Context, *proto.Empty) (*proto.Schema, error) {
	return s.definition.schema, nil
}

// Validate implements proto.ProviderServer.
func (s *Server) Validate(_ context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.check(b)
	if t != nil && b.GetSettings() != nil {
		refuse(report, s.checkFor(t, b.GetSettings()))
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
	var faults, doubts []error
	if err := guard(func() error { faults, doubts = t.decode(b, constants.Elem()); return nil }); err != nil {
		faults = []error{err}
	}
	for _, doubt := range doubts {
		d := diagnostic("Arguments may conflict", doubt)
		d.Warning, report.Diagnostics = true, append(report.Diagnostics, d)
	}
	if refuse(report, faults); faults != nil {
		return nil, report
	}
	t.constants, report.Targets = constants.Interface(), t.args.Targets(constants.Elem())
	return t, report
}

// decode sets constants, and which arguments vary. It runs the provider's Validate methods.
func (t *template) decode(b *proto.Block, constants reflect.Value) (faults, doubts []error) {
	var err error
	if t.varying, err = t.args.Select(b.GetVarying()); err != nil {
		return []error{err}, nil
	}
	faults = append(t.args.Decode(string(b.GetConstants()), constants, ^t.varying), t.args.Unsteady(t.varying)...)
	conflicts, doubts := t.args.Conflicts(constants, t.varying)
	if faults = append(faults, conflicts...); faults == nil && t.varying == 0 {
		if err := t.args.Validate(constants, codec.All); err != nil {
			faults = []error{err}
		}
	}
	return faults, doubts
}

func refuse(report *proto.Report, faults []error) {
	for _, fault := range faults {
		report.Diagnostics = append(report.Diagnostics, diagnostic("Invalid argument", fault))
	}
}

func diagnostic(summary string, err error) *proto.Diagnostic {
	d := &proto.Diagnostic{Summary: summary, Detail: excerpt(err.Error())}
	if located, ok := errors.AsType[*codec.Error](err); ok {
		d.At = &proto.Path{Keys: located.Path}
	}
	return d
}
