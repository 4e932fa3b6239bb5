package compile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

const defaultTracingPercent = 1

func (c *compiler) compileTracing(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range source.Nested("tracing") {
		sim.Tracing = &program.Tracing{Percent: defaultTracingPercent}
		if percent, ok := c.NumberArgument(b, "percent", rule.OrNull(rule.Between(0, 100))); ok {
			sim.Tracing.Percent = percent
		}
		sim.Tracing.Link = c.PublicText("link", b.Expr("link"), rule.OrNull(checkTraceLink), "Sensitive value in a link",
			"is shown with each sample, so it cannot be sensitive.")
	}
}

func checkTraceLink(v value.Value) error {
	link, err := v.AsString()
	if err != nil {
		return err
	}
	if !strings.Contains(link, state.TraceIDPlaceholder) {
		return fmt.Errorf(`it must have %s where the trace's id goes, as in "http://127.0.0.1:16686/trace/%[1]s"`,
			state.TraceIDPlaceholder)
	}
	if redact.HoldsSecret([]byte(link)) {
		return errors.New("it is shown with each sample, so it cannot have a password")
	}
	return rule.URL(value.String(strings.ReplaceAll(link, state.TraceIDPlaceholder, "0")))
}
