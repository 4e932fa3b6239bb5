package compile

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// compileOTLP compiles the `export "otlp"` block, or returns nil. Several folders may each have one, if they agree.
// The values are checked by package otlp, together with the environment variables that they override.
func (c *compiler) compileOTLP() (first *program.OTLP) {
	for _, b := range c.Config.OTLPExports() {
		export := c.compileOTLPBlock(b)
		if first == nil {
			first = export
		} else if !slices.Equal(export.Settings, first.Settings) {
			c.Errorf(b.Range, "Conflicting exports",
				"Another export is at %s. Make the two agree, or remove one.", syntax.Location(first.Range))
		}
	}
	return first
}

func (c *compiler) compileOTLPBlock(b *hclspec.Block) *program.OTLP {
	source := argumentBlock{block: b, scope: c.Scope(b.Address(), expr.Environment)}
	args := c.compileArguments("", c.ProviderFields(b), []argumentBlock{source}, true)
	c.secrets.MarkArguments(args)
	settings := c.describe("", b, nil)
	slices.SortFunc(settings, func(x, y program.Setting) int { return cmp.Compare(x.Name, y.Name) })
	secrets := redact.DropShort(args.Secrets(nil))
	for i, s := range settings {
		settings[i].Text = redact.Text(s.Text, secrets)
	}
	return &program.OTLP{Arguments: args, Settings: settings, Range: b.Range}
}
