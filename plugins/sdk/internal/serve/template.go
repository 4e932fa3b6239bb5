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

// template is an action, check or fix as the configuration uses it: an operation with its constant arguments decoded.
// Each call names a template, and carries only the arguments that vary.
type template struct {
	*operation
	constants any // a pointer to the arguments' struct
	varying   codec.FieldSet
	reads     *codec.Reads // the parts of the result that the configuration reads
	runID     string
	baggage   string                   // the W3C baggage of calls that have a span
	reused    atomic.Pointer[reusable] // the value that sdk.Reuse has cached

	streaming    bool
	messageReads *codec.Reads
}

// GetSchema implements proto.ProviderServer.
func (s *Server) GetSchema(context.Context, *proto.Empty) (*proto.Schema, error) {
	return s.definition.schema, nil
}

// Validate implements proto.ProviderServer.
func (s *Server) Validate(_ context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.newTemplate(b)
	if t != nil && b.GetSettings() != nil {
		reportErrors(report, s.validateForSettings(t, b.GetSettings()))
	}
	return report, nil
}

// validateForSettings runs the ValidateFor methods of a template's constants. It does not report errors in the settings
// themselves, which are reported for their own block.
func (s *Server) validateForSettings(t *template, b *proto.Block) []error {
	settings, _ := s.newTemplate(&proto.Block{Op: proto.Op_SETTINGS, Constants: b.GetConstants(), Varying: b.GetVarying()})
	if settings == nil {
		return nil
	}
	return t.args.CheckFields(reflect.ValueOf(t.constants).Elem(), func(argument reflect.Value) error {
		return catchPanic(func() error {
			return s.definition.validateFor(argument, reflect.ValueOf(settings.constants).Elem())
		})
	})
}

// Prepare implements proto.ProviderServer.
func (s *Server) Prepare(_ context.Context, from *proto.Template) (*proto.Report, error) {
	if from.GetBlock().GetOp() == proto.Op_SETTINGS {
		return nil, errors.New("a template must be of an action, a check or a fix")
	}
	t, report := s.newTemplate(from.GetBlock())
	if t == nil {
		return report, nil
	}
	t.reads, t.runID = readsFromProto(from.GetReads()), from.GetRun()
	t.baggage = baggageOf(t.runID)
	if from.GetBlock().GetOp() == proto.Op_CHECK {
		t.reads = codec.NewReads([][]string{{}}) // one empty path: the whole result
	}
	t.streaming = from.GetStreaming() && t.message != nil
	if t.streaming {
		t.messageReads = readsFromProto(from.GetMessageReads())
	}
	s.templates.Store(from.GetId(), t)
	return report, nil
}

// template returns the template with an id, or nil.
func (s *Server) template(id uint32) *template {
	stored, _ := s.templates.Load(id)
	t, _ := stored.(*template)
	return t
}

func readsFromProto(paths []*proto.Path) *codec.Reads {
	var keys [][]string
	for _, path := range paths {
		keys = append(keys, path.GetKeys())
	}
	return codec.NewReads(keys)
}

// newTemplate decodes a block's constants. The template is nil if they are invalid.
func (s *Server) newTemplate(b *proto.Block) (*template, *proto.Report) {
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
	var errs, warnings []error
	err := catchPanic(func() error {
		errs, warnings = t.decode(b, constants.Elem())
		return nil
	})
	if err != nil {
		errs = []error{err}
	}
	for _, warning := range warnings {
		d := diagnostic("Arguments may conflict", warning)
		d.Warning = true
		report.Diagnostics = append(report.Diagnostics, d)
	}
	if errs != nil {
		reportErrors(report, errs)
		return nil, report
	}
	t.constants = constants.Interface()
	report.Targets = t.args.Targets(constants.Elem())
	return t, report
}

// decode fills in constants and t.varying. It runs the provider's Validate methods.
func (t *template) decode(b *proto.Block, constants reflect.Value) (errs, warnings []error) {
	var err error
	if t.varying, err = t.args.Select(b.GetVarying()); err != nil {
		return []error{err}, nil
	}
	errs = append(t.args.Decode(string(b.GetConstants()), constants, ^t.varying), t.args.ValidateConstants(t.varying)...)
	conflicts, warnings := t.args.Conflicts(constants, t.varying)
	errs = append(errs, conflicts...)
	if errs == nil && t.varying == 0 {
		if err := t.args.Validate(constants, codec.AllFields); err != nil {
			errs = []error{err}
		}
	}
	return errs, warnings
}

func reportErrors(report *proto.Report, errs []error) {
	for _, err := range errs {
		report.Diagnostics = append(report.Diagnostics, diagnostic("Invalid argument", err))
	}
}

func diagnostic(summary string, err error) *proto.Diagnostic {
	d := &proto.Diagnostic{Summary: summary, Detail: sanitize(err.Error())}
	if located, ok := errors.AsType[*codec.Error](err); ok {
		d.At = &proto.Path{Keys: located.Path}
	}
	return d
}

// Configure implements proto.ProviderServer. Bad settings leave the old ones in force.
func (s *Server) Configure(ctx context.Context, b *proto.Block) (*proto.Report, error) {
	t, report := s.newTemplate(&proto.Block{Op: proto.Op_SETTINGS, Constants: b.GetConstants()})
	if t == nil {
		return report, nil
	}
	var value any
	err := catchPanic(func() (err error) {
		value, err = s.definition.configure(ctx, reflect.ValueOf(t.constants).Elem())
		return err
	})
	if err != nil {
		return &proto.Report{Diagnostics: []*proto.Diagnostic{diagnostic("Provider could not be configured", err)}}, nil
	}
	s.configure(value)
	return report, nil
}
