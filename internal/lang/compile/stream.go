package compile

import (
	"slices"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// messageExtras are what the engine adds to each message.
var messageExtras = []schema.Field{
	{Name: "index", Type: schema.Type{Kind: schema.Int}},
	{Name: "elapsed_ms", Type: schema.Type{Kind: schema.Number}},
}

// compileStream compiles on_message, in a scope that may read a result.
func (b *binding) compileStream(a *program.Action, block *hclspec.Block, op *schema.Operation, scope expr.Scope) {
	for _, inner := range block.Nested("on_message") {
		if !op.Streams {
			b.Errorf(inner.Range, "Action does not stream", "%s gives one result and no messages. Remove on_message, and read the result in the action's own set.", block.Labels[0])
			return
		}
		a.OnMessage = b.onMessage(inner, slices.Concat(op.Message, messageExtras), decode.Subscope(scope, "on_message"))
	}
	if a.OnMessage != nil || a.HeldOpen && op.Streams {
		for _, impatience := range block.Nested("impatience") {
			b.Errorf(impatience.Range, "Impatience on a stream", "%s is a stream, whose messages would come twice if it were sent again while open. Remove impatience; timeout and retry do apply.", block.Address())
		}
	}
}

func (b *binding) onMessage(block *hclspec.Block, fields []schema.Field, scope expr.Scope) *program.OnMessage {
	scope.Result = fields
	m := &program.OnMessage{
		When:          b.Argument(block, "when", scope, rule.Bool),
		Until:         b.Argument(block, "until", scope, rule.Bool),
		Effects:       b.effects(block, scope),
		MessageFields: fields,
	}
	m.Reads = slices.DeleteFunc(unionOfReads(m.Expressions()), func(path []string) bool {
		return len(path) > 0 && argjson.FieldNamed(messageExtras, path[0]) != nil
	})
	return m
}

// mayStream is true too of an action whose type is not known, which is reported elsewhere.
func (c *compiler) mayStream(action *hclspec.Block) bool {
	if action.Labels[0] == hclspec.SetAction {
		return false
	}
	op := c.operation(action)
	return op == nil || op.Streams
}

// background binds a background block: a poll, or without every, a stream held open.
func (b *binding) background(block *hclspec.Block) *program.Background {
	every, do := block.Expr("every"), block.Expr("do")
	items, ok := b.doEntries("do", do, []string{"action"}, every == nil && !block.Incomplete)
	if do != nil && ok && len(items) == 0 {
		b.Errorf(do.Range(), "Nothing to do", "A background block needs at least one action.")
	}
	return &program.Background{
		Name:  block.Name(),
		Every: b.CheckedExpr("every", every, b.scopeAt(b.block.Address()+"."+block.Address()), rule.PositiveDuration),
		Do:    oneStep(items...),
	}
}
