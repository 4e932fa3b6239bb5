package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// otlpAddress is the address of the `export "otlp"` block.
const otlpAddress = "export.otlp"

// ChangesExports reports whether applying changes where or how the agents export. That leaves the load as it is.
func (p *Plan) ChangesExports() bool { return p.Prometheus.Changes() || len(p.OTLPChanges) > 0 }

// PutOTLP stores the settings of the plan's `export "otlp"` block, and returns its spec, which is zero without a block.
func (p *Plan) PutOTLP(ctx context.Context, s *store.Store, config string) (spec state.ExportSpec, err error) {
	export := p.Loaded.Program.OTLP
	if export == nil {
		return spec, nil
	}
	data, err := json.Marshal(export.Settings)
	switch {
	case err != nil:
	case p.Loaded.HasSecrets:
		spec.Applied, err = s.PutSealedBlob(ctx, data, []byte("[]"))
	default:
		spec.Applied, err = s.PutBlob(ctx, data)
	}
	spec.Config = config
	return spec, err
}

// compareOTLP sets OTLPChanges from the applied block, and from the environment that the embedded agent has for it.
func (p *Plan) compareOTLP(ctx context.Context, s *store.Store, applied state.ExportSpec) error {
	planned := p.Loaded.Program.OTLP
	if applied.Config == "" {
		return nil
	}
	if planned == nil {
		p.OTLPChanges = []string{"- " + otlpAddress}
		return nil
	}
	var old []program.Setting
	data, err := s.Blob(ctx, applied.Applied)
	if err == nil {
		err = json.Unmarshal(data, &old)
	}
	if err != nil {
		// Its key or the blob itself is lost. Applying the block again repairs that.
		p.OTLPChanges = []string{"~ " + otlpAddress + "  (what was applied cannot be read)"}
		return ctx.Err()
	}
	p.OTLPChanges = diffOTLP(old, planned.Settings)
	if s.Shared() || s.OwnsServer() {
		return nil
	}
	c := envComparison{store: s, changes: map[string][]string{}}
	c.compare(ctx, otlpAddress, planned.EnvReads(os.LookupEnv), applied.Config)
	for _, name := range c.changes[otlpAddress] {
		p.OTLPChanges = append(p.OTLPChanges, fmt.Sprintf("~ %s.env.%s  %s", otlpAddress, name, redact.Masked))
	}
	maps.Copy(c.changes, p.Desired.EnvChanges)
	p.Desired.EnvChanges = c.changes
	return c.err
}

// addedOTLP returns the lines of a plan for a block, which may be nil, where none was applied.
func addedOTLP(planned *program.OTLP) []string {
	if planned == nil {
		return nil
	}
	return append([]string{"+ " + otlpAddress}, diffOTLP(nil, planned.Settings)...)
}

func diffOTLP(old, planned []program.Setting) (lines []string) {
	byName := map[string][2]program.Setting{}
	for side, settings := range [][]program.Setting{old, planned} {
		for _, s := range settings {
			pair := byName[s.Name]
			pair[side] = s
			byName[s.Name] = pair
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		from, to := byName[name][0], byName[name][1]
		switch from.Digest {
		case to.Digest:
		case "":
			lines = append(lines, fmt.Sprintf("+ %s.%s  %s", otlpAddress, name, to.Text))
		default:
			lines = append(lines, fmt.Sprintf("~ %s.%s  %s -> %s", otlpAddress, name, from.Text, cmp.Or(to.Text, "none")))
		}
	}
	return lines
}
