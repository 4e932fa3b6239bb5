package compile

import (
	"cmp"
	"errors"
	"net/url"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// notify compiles a simulation's webhooks, sorted by kind.
func (c *compiler) notify(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range nested(source, "notify") {
		n := &program.Notify{Kind: b.Name(), Mention: c.posted("mention", argument(b, "mention"), isString)}
		if n.Kind != "slack" && n.Kind != "webhook" {
			c.errorf(b.LabelRanges[0], "Unknown kind of notice", `Write "slack" for a Slack-compatible message or "webhook" for plain JSON, not %q.`, n.Kind)
		}
		n.URL = c.expression("url", argument(b, "url"), c.scope(address(source)+"."+address(b), expr.Environment), isWebAddress)
		if n.URL != nil {
			if v, ok := n.URL.Constant(); ok {
				(*program.Texts)(&sim.Secrets).Add(v)
			}
		}
		if attr := c.written(b, "links"); attr != nil {
			n.Links = map[string]string{}
			links, _ := c.entries("links", attr.Expr, c.scope("", 0))
			for _, en := range links {
				if link := c.posted("links."+en.name, en.value, isWebAddress); link != "" {
					n.Links[en.name] = link
				}
			}
		}
		sim.Notify = append(sim.Notify, n)
	}
	slices.SortFunc(sim.Notify, func(x, y *program.Notify) int { return cmp.Compare(x.Kind, y.Kind) })
}

// posted returns a constant text that goes into every notice, or "".
func (c *compiler) posted(name string, e hcl.Expression, check program.Rule) string {
	return c.public(name, e, orNull(check), "Sensitive value in a notice", "is posted for all to read, so it cannot be sensitive.")
}

// isWebAddress never quotes the value, which may be a secret.
func isWebAddress(v value.Value) error {
	text, _ := v.AsString()
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("it must be a whole address that starts with https:// or http://")
	}
	return nil
}
