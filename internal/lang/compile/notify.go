package compile

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// notify compiles a simulation's webhooks, sorted by kind.
func (c *compiler) notify(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range source.Nested("notify") {
		n := &program.Notify{Kind: b.Name(), Mention: c.noticeText("mention", b.Expr("mention"), rule.String)}
		if n.Kind != "slack" && n.Kind != "webhook" {
			c.Errorf(b.LabelRanges[0], "Unknown kind of notice", `Write "slack" for a Slack-compatible message or "webhook" for plain JSON, not %q.`, n.Kind)
		}
		n.URL = c.Argument(b, "url", c.Scope(source.Address()+"."+b.Address(), expr.Environment), rule.URL)
		if n.URL != nil {
			if v, ok := n.URL.Constant(); ok {
				(*program.SecretSet)(&sim.Secrets).Add(v)
			}
		}
		if attr := c.NonNull(b, "links"); attr != nil {
			n.Links = map[string]string{}
			links, _ := c.ObjectEntries("links", attr.Expr, c.Scope("", 0))
			for _, en := range links {
				if link := c.noticeText("links."+en.Name, en.Value, rule.URL); link != "" {
					n.Links[en.Name] = link
				}
			}
		}
		sim.Notify = append(sim.Notify, n)
	}
	slices.SortFunc(sim.Notify, func(x, y *program.Notify) int { return cmp.Compare(x.Kind, y.Kind) })
}

// noticeText returns a constant text that goes into every notice, or "".
func (c *compiler) noticeText(name string, e hcl.Expression, check rule.Func) string {
	return c.PublicText(name, e, rule.OrNull(check), "Sensitive value in a notice", "is posted for all to read, so it cannot be sensitive.")
}
