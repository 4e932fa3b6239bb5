package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

// Validate asks the provider to check a block of the configuration. The provider does not contact its target.
func (p *Process) Validate(ctx context.Context, b schema.Block) (schema.Report, error) {
	return p.reportFromProto(p.rpc.Validate(ctx, blockToProto(b)))
}

// Configure applies settings, a JSON object, to the calls that begin afterwards.
func (p *Process) Configure(ctx context.Context, settings []byte) (schema.Report, error) {
	return p.reportFromProto(p.rpc.Configure(ctx, blockToProto(schema.Block{Constants: settings})))
}

// Prepare stores a template (an action with its constant arguments) in the provider. Calls refer to it by id.
func (p *Process) Prepare(ctx context.Context, id uint32, t schema.Template) (schema.Report, error) {
	template := &proto.Template{
		Id: id, Block: blockToProto(t.Block), Run: t.Run,
		Reads: wire.Paths(t.Reads), Streaming: t.Streaming, MessageReads: wire.Paths(t.MessageReads),
	}
	return p.reportFromProto(p.rpc.Prepare(ctx, template))
}

var opsByRole = map[schema.Role]proto.Op{
	schema.RoleAction: proto.Op_ACTION, schema.RoleCheck: proto.Op_CHECK, schema.RoleFix: proto.Op_FIX,
}

func blockToProto(b schema.Block) *proto.Block {
	op := opsByRole[b.Role]
	if b.Action == "" {
		op = proto.Op_SETTINGS
	}
	block := &proto.Block{Op: op, Name: b.Action, Constants: b.Constants, Varying: b.Varying}
	if b.Settings != nil {
		block.Settings = blockToProto(*b.Settings)
	}
	return block
}

func (p *Process) reportFromProto(r *proto.Report, err error) (schema.Report, error) {
	if err != nil {
		return schema.Report{}, p.requestError(err)
	}
	report := schema.Report{Targets: r.GetTargets()}
	for _, d := range r.GetDiagnostics() {
		report.Diagnostics = append(report.Diagnostics, schema.Diagnostic{
			Warning: d.GetWarning(), Summary: d.GetSummary(), Detail: d.GetDetail(), At: d.GetAt().GetKeys(),
		})
	}
	return report, nil
}

// requestError wraps a request's error with the provider's last output and, if it is exiting, its exit status.
func (p *Process) requestError(err error) error {
	if IsUnreachable(err) {
		select {
		case <-p.exited:
			err = fmt.Errorf("it has ended (%s): %w", p.cmd.ProcessState, err)
		case <-time.After(killAfter):
		}
	}
	return p.log.annotate(fmt.Errorf("provider %q did not answer: %w", p.name, err))
}

// Schema describes the provider. It must not be changed.
func (p *Process) Schema() *schema.Provider { return p.schema }

func providerFromProto(s *proto.Schema) (*schema.Provider, error) {
	p := &schema.Provider{
		Name: s.GetName(), Version: s.GetVersion(), Minor: s.GetMinor(),
		Actions: map[string]schema.Operation{}, Checks: map[string]schema.Operation{},
	}
	for _, o := range s.GetOperations() {
		op, err := operationFromProto(o)
		if err != nil {
			return nil, fmt.Errorf("provider %q is declared wrongly, which is for its author to fix: %w", p.Name, err)
		}
		switch o.GetOp() {
		case proto.Op_SETTINGS:
			p.Settings = op
		case proto.Op_ACTION:
			p.Actions[op.Name] = op
		case proto.Op_CHECK:
			op.Fixes = slices.ContainsFunc(s.GetOperations(), func(fix *proto.Operation) bool {
				return fix.GetOp() == proto.Op_FIX && fix.GetName() == op.Name
			})
			p.Checks[op.Name] = op
		}
	}
	return p, nil
}

func operationFromProto(o *proto.Operation) (schema.Operation, error) {
	op := schema.Operation{
		Name: o.GetName(), Doc: o.GetDoc(), Timings: o.GetTimings(), Counters: o.GetCounters(), Streams: o.GetStreams(),
	}
	var argsErr, resultErr, messageErr error
	op.Args, argsErr = fieldsFromProto(o.GetArgs())
	op.Result, resultErr = fieldsFromProto(o.GetResult())
	op.Message, messageErr = fieldsFromProto(o.GetMessage())
	return op, errors.Join(argsErr, resultErr, messageErr, wire.ValidateNames(o))
}

func fieldsFromProto(described []*proto.Field) ([]schema.Field, error) {
	var fields []schema.Field
	for _, f := range described {
		t, err := typeFromProto(f.GetType(), f.GetFields())
		if err != nil {
			return nil, fmt.Errorf("field %q of its schema: %w", f.GetName(), err)
		}
		has := func(option string) bool { return slices.Contains(f.GetOptions(), option) }
		fields = append(fields, schema.Field{
			Name: f.GetName(), Doc: f.GetDoc(), Type: t, Default: string(f.GetDefaultValue()),
			Required: has("required"), Sensitive: has("sensitive"), Block: has("block"),
			Segments: has("segments"), Target: has("target"), Item: has("item"),
		})
	}
	return fields, nil
}

var (
	scalarKinds = map[string]schema.Kind{
		"string": schema.String, "int": schema.Int, "number": schema.Number, "bool": schema.Bool,
		"duration": schema.Duration, "bytes": schema.Bytes, "file": schema.File, "json": schema.JSON,
	}
	collectionKinds = map[string]schema.Kind{"list": schema.List, "map": schema.Map}
)

// typeFromProto parses a type such as "list(object)".
func typeFromProto(name string, fields []*proto.Field) (schema.Type, error) {
	if kind, ok := scalarKinds[name]; ok {
		return schema.Type{Kind: kind}, nil
	}
	if name == "object" {
		inner, err := fieldsFromProto(fields)
		return schema.Type{Kind: schema.Object, Fields: inner}, err
	}
	outer, rest, _ := strings.Cut(name, "(")
	inner, balanced := strings.CutSuffix(rest, ")")
	kind, ok := collectionKinds[outer]
	if !ok || !balanced {
		return schema.Type{}, fmt.Errorf("unknown type %q", name)
	}
	elem, err := typeFromProto(inner, fields)
	return schema.Type{Kind: kind, Elem: &elem}, err
}

// JoinErrors joins err with the errors among a provider's diagnostics.
func JoinErrors(report schema.Report, err error) error {
	for _, d := range report.Diagnostics {
		if !d.Warning {
			err = errors.Join(err, errors.New(strings.TrimSpace(d.Summary+": "+d.Detail)))
		}
	}
	return err
}
