package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// compileMock compiles an action's mock, in a scope that has no result.
func (b *binding) compileMock(a *program.Action, block *hclspec.Block, op *schema.Operation, scope expr.Scope) {
	for _, mock := range block.Nested("mock") {
		scope := decode.Subscope(scope, "mock")
		a.Mock = program.Mock{
			Latency:     b.Argument(mock, "latency", scope, rule.NotTooLong(rule.Duration)),
			Result:      b.Argument(mock, "result", scope, rule.Object),
			FailPercent: b.Argument(mock, "fail_percent", scope, rule.Between(0, 100)),
			Messages:    b.Argument(mock, "messages", scope, rule.Objects),
			Every:       b.Argument(mock, "every", scope, rule.NotTooLong(rule.PositiveDuration)),
		}
		if len(block.Nested("on_message")) == 0 {
			b.RejectArguments(mock, "Missing block", "%s is for a stream, and this action has no on_message to take its messages.", "messages", "every")
		}
		if a.Mock.Result != nil && len(op.Result) > 0 {
			b.checkMockResult(mock.Expr("result"), block.Labels[0], op.Result)
			a.Mock.ActionType = block.Labels[0]
			a.Mock.MayReject = block.Labels[0] == "http_request" && b.mayReject(mock.Expr("result"))
		}
	}
}

func (c *compiler) checkMockResult(e hcl.Expression, actionType string, fields []schema.Field) {
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	entries, _ := c.SplitObject(e)
	for _, en := range entries {
		if !slices.Contains(names, en.Name) {
			c.Errorf(en.Range, "Unknown result name", "The result of %s has nothing named %q.%s", actionType, en.Name, suggest.Hint(en.Name, names))
		}
	}
}

func (c *compiler) mayReject(result hcl.Expression) bool {
	entries, ok := c.SplitObject(result)
	return !ok || slices.ContainsFunc(entries, func(en decode.Entry) bool {
		if en.Name != "status" {
			return false
		}
		status, ok := c.Fold(en.Value)
		status, _ = status.Unmark()
		return !ok || status.IsNull() || !status.IsKnown() || status.Type() != cty.Number || status.LessThan(cty.NumberIntVal(400)).False()
	})
}
