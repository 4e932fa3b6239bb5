package importer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/termfmt"
	jsonvalue "github.com/simload/simload/internal/base/value"
)

const loopback = "http://127.0.0.1:8080"

var errTooMuch = fmt.Errorf("the configuration would be over the limit of %d MiB for one file; import fewer requests", limit.SourceBytes>>20)

// write returns the configuration, unless it is too large to load.
func (d *draft) write() (Result, error) {
	// Actions come first, since writing one may declare a variable.
	actions, head := hclwrite.NewEmptyFile(), hclwrite.NewEmptyFile()
	transports := d.transports()
	for _, r := range d.requests {
		d.writeAction(actions.Body(), r, r.transport.alias(transports[0]))
	}
	comment(head.Body(), d.redact(d.comment))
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
		return Result{}, errTooMuch
	}
	return Result{HCL: source, Notes: d.finalNotes(), Files: d.files}, nil
}

// set passes the source as one token; the last formatting takes it apart.
func set(b *hclwrite.Body, name string, v value) {
	b.SetAttributeRaw(name, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(v.source())}})
}

func comment(b *hclwrite.Body, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = strings.TrimSpace("# " + termfmt.Safe(strings.TrimRight(line, "\r\n")))
		b.AppendUnstructuredTokens(hclwrite.Tokens{{Type: hclsyntax.TokenComment, Bytes: []byte(line + "\n")}})
	}
}

// block appends a block after an empty line.
func block(b *hclwrite.Body, remark, kind string, labels ...string) *hclwrite.Body {
	b.AppendNewline()
	comment(b, remark)
	return b.AppendNewBlock(kind, labels).Body()
}

// address is a variable for a host's URL, which defaults to loopback wherever the input's requests went.
func address(name, origin, path string) variable {
	v := variable{name: name, description: "Where the requests go.", defaultValue: text(loopback + path)}
	v.source = "the address " + cmp.Or(withoutSecrets(origin, redacted)+path, "of a server")
	if origin != "" {
		v.comment = "Imported from " + termfmt.Safe(origin) + ". The default is this machine, so that nothing is sent there by accident."
	}
	return v
}

func (d *draft) writeVariables(file *hclwrite.Body) {
	for _, v := range append([]variable{address("base_url", d.origin, d.basePath)}, d.variables...) {
		b := block(file, d.redact(v.comment), "variable", v.name)
		if v.description != "" {
			set(b, "description", text(d.redact(v.description)))
		}
		set(b, "type", expr("string"))
		if v.defaultValue != nil {
			set(b, "default", v.defaultValue)
		}
		if v.sensitive {
			set(b, "sensitive", literal("true"))
		}
	}
}

func (d *draft) writeClient(file *hclwrite.Body) {
	if len(d.state) == 0 {
		return
	}
	var state object
	var sensitive list
	for _, s := range d.state {
		if state = append(state, field{s.name, literal("null")}); s.sensitive {
			sensitive = append(sensitive, text(s.name))
		}
	}
	b := block(file, "What replies hand to later requests.", "client", "user")
	set(b, "state", state)
	if len(sensitive) > 0 {
		set(b, "sensitive", sensitive)
	}
}

func (d *draft) writeBehavior(file *hclwrite.Body) {
	b := block(file, "", "behavior", d.behavior)
	if len(d.state) > 0 {
		set(b, "client", expr("client.user"))
	}
	for i, s := range d.steps {
		if i > 0 || len(d.state) > 0 {
			b.AppendNewline()
		}
		comment(b, d.redact(s.comment))
		next := ""
		if i+1 < len(d.steps) {
			next = d.steps[i+1].name
		}
		s.write(b.AppendNewBlock("step", []string{s.name}).Body(), next)
	}
}

func (s step) write(b *hclwrite.Body, next string) {
	var do list
	for _, group := range s.do {
		var together list
		for _, r := range group {
			together = append(together, expr("action."+r.name))
		}
		if len(together) > 1 {
			together = list{together}
		}
		do = append(do, together...)
	}
	set(b, "do", do)
	if s.think > 0 {
		set(b, "think", text(jsonvalue.FormatDuration(s.think)))
	}
	if next != "" && s.carryOn {
		set(b, "on_failure", expr("step."+next))
	}
	if next != "" {
		set(b, "next", expr("step."+next))
	}
}

func (d *draft) writeSimulation(file *hclwrite.Body) {
	b := block(file, "One session, to see that it works. For load, raise clients and put a duration in place of total_sessions.", "simulation", d.behavior)
	b = b.AppendNewBlock("population", []string{"users"}).Body()
	set(b, "behaviors", object{{d.behavior, literal("1")}})
	for _, name := range []string{"clients", "sessions_per_client", "total_sessions"} {
		set(b, name, literal("1"))
	}
}
