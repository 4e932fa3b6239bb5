package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/termfmt"
	jsonvalue "github.com/simload/simload/internal/base/value"
)

const loopbackURL = "http://127.0.0.1:8080"

var ErrTooLarge = fmt.Errorf("the configuration would be over the limit of %d MiB for one file; import fewer requests", limit.SourceBytes>>20)

// write returns the configuration, unless it is too large to load.
func (d *Draft) write() (Result, error) {
	// Actions come first, since writing one may declare a variable.
	actions, head := hclwrite.NewEmptyFile(), hclwrite.NewEmptyFile()
	transports := d.transports()
	for _, r := range d.requests {
		d.writeAction(actions.Body(), r, r.transport.alias(transports[0]))
	}
	appendComment(head.Body(), d.redact(d.comment))
	d.writeVariables(head.Body())
	for _, t := range transports {
		d.writeProvider(head.Body(), t, t.alias(transports[0]))
	}
	d.writeClient(head.Body())
	if len(d.steps) > 0 {
		d.writeBehavior(head.Body())
		d.writeSimulation(actions.Body())
	}
	source := append(head.Bytes(), actions.Bytes()...)
	if len(source) <= limit.SourceBytes {
		source = hclwrite.Format([]byte(strings.TrimLeft(string(source), "\n")))
	}
	if len(source) > limit.SourceBytes {
		return Result{}, ErrTooLarge
	}
	return Result{HCL: source, Notes: d.finalNotes(), Files: d.files}, nil
}

// set passes the source as one token; the last formatting takes it apart.
func set(b *hclwrite.Body, name string, v Value) {
	b.SetAttributeRaw(name, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(v.HCL())}})
}

func appendComment(b *hclwrite.Body, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = strings.TrimSpace("# " + termfmt.Safe(strings.TrimRight(line, "\r\n")))
		b.AppendUnstructuredTokens(hclwrite.Tokens{{Type: hclsyntax.TokenComment, Bytes: []byte(line + "\n")}})
	}
}

// appendBlock appends a block after an empty line.
func appendBlock(b *hclwrite.Body, remark, kind string, labels ...string) *hclwrite.Body {
	b.AppendNewline()
	appendComment(b, remark)
	return b.AppendNewBlock(kind, labels).Body()
}

// URLVariable is a variable for a host's URL, which defaults to loopback wherever the input's requests went.
func URLVariable(name, origin, path string) variable {
	v := variable{name: name, description: "Where the requests go.", defaultValue: Text(loopbackURL + path)}
	v.source = "the address " + cmp.Or(Replace(origin, Mask)+path, "of a server")
	if origin != "" {
		v.comment = "Imported from " + termfmt.Safe(origin) + ". The default is this machine, so that nothing is sent there by accident."
	}
	return v
}

func (d *Draft) writeVariables(file *hclwrite.Body) {
	for _, v := range append([]variable{URLVariable("base_url", d.origin, d.basePath)}, d.variables...) {
		b := appendBlock(file, d.redact(v.comment), "variable", v.name)
		if v.description != "" {
			set(b, "description", Text(d.redact(v.description)))
		}
		set(b, "type", Expr("string"))
		if v.defaultValue != nil {
			set(b, "default", v.defaultValue)
		}
		if v.sensitive {
			set(b, "sensitive", Literal("true"))
		}
	}
}

func (d *Draft) writeClient(file *hclwrite.Body) {
	if len(d.state) == 0 {
		return
	}
	var state Object
	var sensitive List
	for _, s := range d.state {
		if state = append(state, Field{s.name, Literal("null")}); s.sensitive {
			sensitive = append(sensitive, Text(s.name))
		}
	}
	b := appendBlock(file, "What replies hand to later requests.", "client", "user")
	set(b, "state", state)
	if len(sensitive) > 0 {
		set(b, "sensitive", sensitive)
	}
}

func (d *Draft) writeBehavior(file *hclwrite.Body) {
	b := appendBlock(file, "", "behavior", d.behavior)
	if len(d.state) > 0 {
		set(b, "client", Expr("client.user"))
	}
	for i, s := range d.steps {
		if i > 0 || len(d.state) > 0 {
			b.AppendNewline()
		}
		appendComment(b, d.redact(s.comment))
		next := ""
		if i+1 < len(d.steps) {
			next = d.steps[i+1].name
		}
		s.write(b.AppendNewBlock("step", []string{s.name}).Body(), next)
	}
}

func (s step) write(b *hclwrite.Body, next string) {
	var do List
	for _, group := range s.do {
		var together List
		for _, r := range group {
			together = append(together, Expr("action."+r.name))
		}
		if len(together) > 1 {
			together = List{together}
		}
		do = append(do, together...)
	}
	set(b, "do", do)
	if s.think > 0 {
		set(b, "think", Text(jsonvalue.FormatDuration(s.think)))
	}
	if next != "" && s.ContinueOnFailure {
		set(b, "on_failure", Expr("step."+next))
	}
	if next != "" {
		set(b, "next", Expr("step."+next))
	}
}

func (d *Draft) writeSimulation(file *hclwrite.Body) {
	b := appendBlock(file, "One session, to see that it works. For load, raise clients and put a duration in place of total_sessions.", "simulation", d.behavior)
	b = b.AppendNewBlock("population", []string{"users"}).Body()
	set(b, "behaviors", Object{{d.behavior, Literal("1")}})
	for _, name := range []string{"clients", "sessions_per_client", "total_sessions"} {
		set(b, name, Literal("1"))
	}
}

// transport holds the options that only a provider block can set.
// Requests that differ in them go through different blocks.
type transport struct{ insecure, noRedirects bool }

// transports lists those in use. The first is for the block with no alias, and checks certificates if any does.
func (d *Draft) transports() []transport {
	var verified, insecure []transport
	for _, r := range d.requests {
		switch t := r.transport; {
		case t.insecure && !slices.Contains(insecure, t):
			insecure = append(insecure, t)
		case !t.insecure && !slices.Contains(verified, t):
			verified = append(verified, t)
		}
	}
	return append(verified, insecure...)
}

// alias names t by how it differs from the first transport. It is empty for that one.
func (t transport) alias(first transport) string {
	var words []string
	if t.insecure != first.insecure {
		words = append(words, "insecure")
	}
	switch {
	case t.noRedirects && !first.noRedirects:
		words = append(words, "no_redirects")
	case !t.noRedirects && first.noRedirects:
		words = append(words, "redirects")
	}
	return strings.Join(words, "_")
}

// allowedHosts lists the variables of the hosts that t's block may send to, with "" for base_url.
// An insecure block has only its own, so that no redirect takes it to a host that must be verified.
func (d *Draft) allowedHosts(t transport) []Expr {
	hosts := append([]Expr{""}, d.hosts...)
	if !t.insecure {
		return hosts
	}
	insecure := map[Expr]bool{}
	for _, r := range d.requests {
		insecure[r.host] = insecure[r.host] || r.transport.insecure
	}
	return slices.DeleteFunc(hosts, func(host Expr) bool { return !insecure[host] })
}

func (d *Draft) writeProvider(file *hclwrite.Body, t transport, alias string) {
	b := appendBlock(file, "", "provider", "http")
	if alias != "" {
		set(b, "alias", Text(alias))
	}
	hosts := d.allowedHosts(t)
	var urls List
	for _, host := range hosts {
		if host == "" {
			host = "var.base_url"
			set(b, "base_url", host)
		}
		urls = append(urls, host)
	}
	if !slices.Equal(hosts, []Expr{""}) {
		set(b, "allowed_hosts", Expr(`[for url in `+urls.HCL()+` : split("/", url)[2]]`))
	}
	if t.noRedirects {
		set(b, "follow_redirects", Literal("false"))
	}
	if headers := d.sendableHeaders(d.headers); len(headers) > 0 {
		set(b, "headers", headers)
	}
	if t.insecure {
		set(appendBlock(b, "", "tls"), "insecure", Literal("true"))
	}
}
