package hclspec

import (
	"net/url"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

var exportShape = &shape{labels: []string{"kind"}, required: []string{"listen"}}

// Prometheus returns the host:port at which agents serve their metrics, or "" if they do not.
func (c *Config) Prometheus() string { return c.prometheus }

// readExports reads those of the simload blocks. Several folders may each have one, if they agree.
func (l *loader) readExports(settings []*Block) {
	var first *Block
	for _, s := range settings {
		for _, b := range s.Blocks {
			if b.Type != "export" {
				continue
			}
			if b.Labels[0] != "prometheus" {
				l.errorf(&b.LabelRanges[0], "Unknown export", `The only export is "prometheus".`)
			} else if address := l.listenAddress(b.Arguments["listen"]); first == nil {
				first, l.prometheus = b, address
			} else if address != l.prometheus {
				l.errorf(&b.Range, "Conflicting exports", "Another export is at %s. Make the two agree, or remove one.", syntax.Location(first.Range))
			}
		}
	}
}

// listenAddress is "" for one that is null, unknown or wrong.
func (l *loader) listenAddress(attr *hcl.Attribute) string {
	if attr == nil {
		return ""
	}
	v := l.constant(attr.Expr, l.EvalContext())
	switch {
	case !v.IsWhollyKnown() || v.IsNull():
	case v.IsMarked():
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", "listen is shown in plans and logs, so it cannot be sensitive.")
	case v.Type() != cty.String || !isHostPort(v.AsString()):
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", `listen is a host and a port from 1 to 65535, such as "127.0.0.1:9464".`)
	default:
		return v.AsString()
	}
	return ""
}

func isHostPort(address string) bool {
	u, err := url.Parse("//" + address)
	if err != nil || u.Host != address {
		return false
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return err == nil && port > 0
}
