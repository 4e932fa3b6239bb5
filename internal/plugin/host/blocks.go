package host

import (
	"context"
	"fmt"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/plugins/proto"
)

// Validate has the provider check a block. Nothing is contacted.
func (p *Process) Validate(ctx context.Context, b schema.Block) (schema.Report, error) {
	return p.report(p.rpc.Validate(ctx, blockTo(b)))
}

// Configure applies settings, a JSON object, to the calls that begin afterwards.
func (p *Process) Configure(ctx context.Context, settings []byte) (schema.Report, error) {
	return p.report(p.rpc.Configure(ctx, blockTo(schema.Block{Constants: settings})))
}

// Prepare stores a template under id, for calls to name.
func (p *Process) Prepare(ctx context.Context, id uint32, t schema.Template) (schema.Report, error) {
	template := &proto.Template{
		Id: id, Block: blockTo(t.Block), Run: t.Run,
		Reads: pathsTo(t.Reads), Streaming: t.Streaming, MessageReads: pathsTo(t.MessageReads),
	}
	return p.report(p.rpc.Prepare(ctx, template))
}

func pathsTo(reads [][]string) []*proto.Path {
	var paths []*proto.Path
	for _, keys := range reads {
		paths = append(paths, &proto.Path{Keys: keys})
	}
	return paths
}

var ops = map[schema.Role]proto.Op{schema.RoleAction: proto.Op_ACTION, schema.RoleCheck: proto.Op_CHECK, schema.RoleFix: proto.Op_FIX}

func blockTo(b schema.Block) *proto.Block {
	op := ops[b.Role]
	if b.Action == "" {
		op = proto.Op_SETTINGS
	}
	block := &proto.Block{Op: op, Name: b.Action, Constants: b.Constants, Varying: b.Varying}
	if b.Settings != nil {
		block.Settings = blockTo(*b.Settings)
	}
	return block
}

func (p *Process) report(r *proto.Report, err error) (schema.Report, error) {
	if err != nil {
		return schema.Report{}, p.failed(err)
	}
	report := schema.Report{Targets: r.GetTargets()}
	for _, d := range r.GetDiagnostics() {
		report.Diagnostics = append(report.Diagnostics, schema.Diagnostic{
			Warning: d.GetWarning(), Summary: d.GetSummary(), Detail: d.GetDetail(), At: d.GetAt().GetKeys(),
		})
	}
	return report, nil
}

// failed explains an error of a request. If the provider is dying, its exit and last words say more.
func (p *Process) failed(err error) error {
	if IsUnreachable(err) {
		select {
		case <-p.exited:
			err = fmt.Errorf("it has ended (%s): %w", p.cmd.ProcessState, err)
		case <-time.After(killAfter):
		}
	}
	return p.log.explain(fmt.Errorf("provider %q did not answer: %w", p.name, err))
}
