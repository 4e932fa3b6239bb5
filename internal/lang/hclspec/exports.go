package hclspec

import (
	"net/url"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

var exportShape = &shape{labels: []string{"kind"}, allowsOthers: true, kinds: map[string]*shape{
	"prometheus": {required: []string{"listen"}},
	"otlp": {
		optional: []string{"endpoint", "protocol", "headers"},
		blocks: map[string]*shape{
			"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name", "insecure"}},
		},
	},
}}

// OTLPExports returns the `export "otlp"` blocks, with their expressions unevaluated.
func (c *Config) OTLPExports() []*Block { return c.otlp }

// PrometheusAddress returns the host:port at which agents serve their metrics, or "" if they do not.
func (c *Config) PrometheusAddress() string { return c.prometheus }

// readExports reads the export blocks.
func (l *loader) readExports(blocks []*Block) {
	var prometheus []*Block
	for _, b := range blocks {
		switch b.Name() {
		case "prometheus":
			prometheus = append(prometheus, b)
		case "otlp":
			l.otlp = append(l.otlp, b)
		default:
			l.errorf(&b.LabelRanges[0], "Unknown export", `The exports are "prometheus" and "otlp".`)
		}
	}
	l.readPrometheus(prometheus)
}

// readPrometheus reads the `export "prometheus"` blocks. Several folders may each have one, if they agree.
func (l *loader) readPrometheus(blocks []*Block) {
	var first *Block
	for _, b := range blocks {
		address := l.listenAddress(b.Arguments["listen"])
		if first == nil {
			first, l.prometheus = b, address
		} else if address != l.prometheus {
			l.errorf(&b.Range, "Conflicting exports",
				"Another export is at %s. Make the two agree, or remove one.", syntax.Location(first.Range))
		}
	}
}

// listenAddress returns the `listen` of an export block, or "" if it is null, unknown or invalid.
func (l *loader) listenAddress(attr *hcl.Attribute) string {
	if attr == nil {
		return ""
	}
	v := l.evaluate(attr.Expr, cty.NilVal)
	switch {
	case !v.IsWhollyKnown() || v.IsNull():
	case v.IsMarked():
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", "listen is shown in plans and logs, so it cannot be sensitive.")
	case v.Type() != cty.String || !isHostPort(v.AsString()):
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value",
			`listen is a host and a port from 1 to 65535, such as "127.0.0.1:9464".`)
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
