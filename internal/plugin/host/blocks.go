package host

import (
	"context"
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/plugins/proto"
)

// Validate asks the provider to check a block. The provider does not contact its target.
func (p *Process) Validate(ctx context.Context, b schema.Block) (schema.Report, error) {
	return p.reportFromProto(p.rpc.Validate(ctx, blockToProto(b)))
}

// Configure applies settings, a JSON object, to the calls that begin afterwards.
func (p *Process) Configure(ctx context.Context, settings []byte) (schema.Report, error) {
	return p.reportFromProto(p.rpc.Configure(ctx, blockToProto(schema.Block{Constants: settings})))
}

// Prepare stores a template in the provider. Calls refer to it by id.
func (p *Process) Prepare(ctx context.Context, id uint32, t schema.Template) (schema.Report, error) {
	template := &proto.Template{
		Id: id, Block: blockToProto(t.Block), Run: t.Run,
		Reads: pathsToProto(t.Reads), Streaming: t.Streaming, MessageReads: pathsToProto(t.MessageReads),
	}
	return p.reportFromProto(p.rpc.Prepare(ctx, template))
}

func pathsToProto(reads [][]string) []*proto.Path {
	var paths []*proto.Path
	for _, keys := range reads {
		paths = append(paths, &proto.Path{Keys: keys})
	}
	return paths
}

var ops = map[schema.Role]proto.Op{schema.RoleAction: proto.Op_ACTION, schema.RoleCheck: proto.Op_CHECK, schema.RoleFix: proto.Op_FIX}

func blockToProto(b schema.Block) *proto.Block {
	op := ops[b.Role]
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

// requestError adds to the error of a request the provider's last output and, if it is exiting, its exit status.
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
