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
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/secrets"
)

const loopbackURL = "http://127.0.0.1:8080"

// ErrTooLarge means that the configuration would exceed the size limit of a source file.
var ErrTooLarge = fmt.Errorf("the configuration would be over the limit of %d MiB for one file; import fewer requests",
	limit.SourceBytes>>20)

// Write renders the configuration. It fails with ErrTooLarge if simload could not load the result.
func (d *Draft) Write() (Result, error) {
	// Actions come first, since writing one may declare a variable.
	actions, head := hclwrite.NewEmptyFile(), hclwrite.NewEmptyFile()
	transports := d.transports()
	for _, r := range d.Requests {
		d.writeAction(actions.Body(), r, r.Transport.alias(transports[0]))
	}
	appendComment(head.Body(), d.redact(d.Comment))
	d.writeVariables(head.Body())
	for _, t := range transports {
		d.writeProvider(head.Body(), t, t.alias(transports[0]))
	}
	d.writeClient(head.Body())
	if len(d.Steps) > 0 {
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

// setArgument writes an argument as one raw token. The final hclwrite.Format tokenizes it properly.
func setArgument(b *hclwrite.Body, name string, v ast.Value) {
	b.SetAttributeRaw(name, hclwrite.Tokens{{Type: hclsyntax.TokenIdent, Bytes: []byte(v.HCL())}})
}

func appendComment(b *hclwrite.Body, text string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		line = strings.TrimSpace("# " + termfmt.Safe(strings.TrimRight(line, "\r\n")))
		b.AppendUnstructuredTokens(hclwrite.Tokens{{Type: hclsyntax.TokenComment, Bytes: []byte(line + "\n")}})
	}
}

// appendBlock appends an empty line, a comment and a block, and returns the block's body.
func appendBlock(b *hclwrite.Body, comment, kind string, labels ...string) *hclwrite.Body {
	b.AppendNewline()
	appendComment(b, comment)
	return b.AppendNewBlock(kind, labels).Body()
}

// URLVariable returns a variable for a host's URL. It defaults to loopback, and not to the imported address.
func URLVariable(name, origin, path string) Variable {
	v := Variable{name: name, description: "Where the requests go.", defaultValue: ast.Text(loopbackURL + path)}
	v.source = "the address " + cmp.Or(secrets.Replace(origin, secrets.Mask)+path, "of a server")
	if origin != "" {
		v.comment = "Imported from " + termfmt.Safe(origin) +
			". The default is this machine, so that nothing is sent there by accident."
	}
	return v
}

func (d *Draft) writeVariables(file *hclwrite.Body) {
	for _, v := range append([]Variable{URLVariable("base_url", d.Origin, d.BasePath)}, d.variables...) {
		b := appendBlock(file, d.redact(v.comment), "variable", v.name)
		setArgument(b, "description", ast.Text(d.redact(v.description)))
		setArgument(b, "type", ast.Expr("string"))
		if v.defaultValue != nil {
			setArgument(b, "default", v.defaultValue)
		}
		if v.sensitive {
			setArgument(b, "sensitive", ast.True)
		}
	}
}

func (d *Draft) writeClient(file *hclwrite.Body) {
	if len(d.State) == 0 {
		return
	}
	var fields ast.Object
	var sensitive ast.List
	for _, s := range d.State {
		fields.Add(s.Name, ast.Null)
		if s.Sensitive {
			sensitive = append(sensitive, ast.Text(s.Name))
		}
	}
	b := appendBlock(file, "Values from replies that later requests use.", "client", "user")
	setArgument(b, "state", fields)
	if len(sensitive) > 0 {
		setArgument(b, "sensitive", sensitive)
	}
}

func (d *Draft) writeBehavior(file *hclwrite.Body) {
	b := appendBlock(file, "", "behavior", d.Behavior)
	if len(d.State) > 0 {
		setArgument(b, "client", ast.Expr("client.user"))
	}
	for i, s := range d.Steps {
		if i > 0 || len(d.State) > 0 {
			b.AppendNewline()
		}
		appendComment(b, d.redact(s.Comment))
		next := ""
		if i+1 < len(d.Steps) {
			next = d.Steps[i+1].Name
		}
		s.write(b.AppendNewBlock("step", []string{s.Name}).Body(), next)
	}
}

func (s Step) write(b *hclwrite.Body, next string) {
	var do ast.List
	for _, group := range s.Do {
		var concurrent ast.List
		for _, r := range group {
			concurrent = append(concurrent, ast.Expr("action."+r.Name))
		}
		if len(concurrent) > 1 {
			concurrent = ast.List{concurrent}
		}
		do = append(do, concurrent...)
	}
	setArgument(b, "do", do)
	if s.Think > 0 {
		setArgument(b, "think", ast.Text(jsonvalue.FormatDuration(s.Think)))
	}
	if next != "" && s.ContinueOnFailure {
		setArgument(b, "on_failure", ast.Expr("step."+next))
	}
	if next != "" {
		setArgument(b, "next", ast.Expr("step."+next))
	}
}

func (d *Draft) writeSimulation(file *hclwrite.Body) {
	const comment = "One session, to see that it works. " +
		"For load, raise clients and put a duration in place of total_sessions."
	b := appendBlock(file, comment, "simulation", d.Behavior)
	b = b.AppendNewBlock("population", []string{"users"}).Body()
	setArgument(b, "behaviors", ast.Object{{Name: d.Behavior, Value: ast.Literal("1")}})
	for _, name := range []string{"clients", "sessions_per_client", "total_sessions"} {
		setArgument(b, name, ast.Literal("1"))
	}
}

// Transport holds the options that only a provider block can set. Each distinct Transport gets its own block.
type Transport struct{ Insecure, NoRedirects bool }

// transports lists the transports in use, with the insecure last. The first is for the provider block with no alias.
func (d *Draft) transports() []Transport {
	var verified, insecure []Transport
	for _, r := range d.Requests {
		switch t := r.Transport; {
		case t.Insecure && !slices.Contains(insecure, t):
			insecure = append(insecure, t)
		case !t.Insecure && !slices.Contains(verified, t):
			verified = append(verified, t)
		}
	}
	return append(verified, insecure...)
}

// alias names t by how it differs from the first transport. It returns "" for the first itself.
func (t Transport) alias(first Transport) string {
	var words []string
	if t.Insecure != first.Insecure {
		words = append(words, "insecure")
	}
	switch {
	case t.NoRedirects && !first.NoRedirects:
		words = append(words, "no_redirects")
	case !t.NoRedirects && first.NoRedirects:
		words = append(words, "redirects")
	}
	return strings.Join(words, "_")
}

// allowedHosts lists the variables of the hosts that t's provider block may send to, with "" for base_url. An insecure
// block gets only its own hosts, so that no redirect leads it to a host whose certificate must be checked.
func (d *Draft) allowedHosts(t Transport) []ast.Expr {
	hosts := append([]ast.Expr{""}, d.Hosts...)
	if !t.Insecure {
		return hosts
	}
	insecure := map[ast.Expr]bool{}
	for _, r := range d.Requests {
		insecure[r.Host] = insecure[r.Host] || r.Transport.Insecure
	}
	return slices.DeleteFunc(hosts, func(host ast.Expr) bool { return !insecure[host] })
}

func (d *Draft) writeProvider(file *hclwrite.Body, t Transport, alias string) {
	b := appendBlock(file, "", "provider", "http")
	if alias != "" {
		setArgument(b, "alias", ast.Text(alias))
	}
	hosts := d.allowedHosts(t)
	var urls ast.List
	for _, host := range hosts {
		if host == "" {
			host = "var.base_url"
			setArgument(b, "base_url", host)
		}
		urls = append(urls, host)
	}
	if !slices.Equal(hosts, []ast.Expr{""}) {
		setArgument(b, "allowed_hosts", ast.Expr(`[for url in `+urls.HCL()+` : split("/", url)[2]]`))
	}
	if t.NoRedirects {
		setArgument(b, "follow_redirects", ast.False)
	}
	if headers := d.sendableHeaders(d.headers); len(headers) > 0 {
		setArgument(b, "headers", headers)
	}
	if t.Insecure {
		setArgument(appendBlock(b, "", "tls"), "insecure", ast.True)
	}
}
