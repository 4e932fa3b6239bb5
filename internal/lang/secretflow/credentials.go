package secretflow

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// Credentials holds the sources of the values that a configuration sends as credentials. Sources are identified by name
// alone, across all clients and pools, so that a token is secret even in a run that never sends it.
type Credentials struct {
	// State and Queues hold the paths to the credentials in each state name, and in the values of each queue.
	State, Queues map[string][]program.Path
	// Results holds the paths to the credentials in the result of each action or on_message block.
	Results         map[*hclspec.Block][]program.Path
	Columns, Params map[string]bool
	// texts holds the credentials that are known before a run.
	texts program.SecretSet
	// inConfiguration is set if the files or the variables contain a credential.
	inConfiguration bool
}

// transparentFunctions return a value from which their arguments can be recovered.
var transparentFunctions = []string{
	"base64encode", "chomp", "coalesce", "format", "join", "jsonencode", "lower", "merge", "replace",
	"tostring", "trim", "trimprefix", "trimspace", "trimsuffix", "try", "upper", "urlencode",
}

// selectorFunctions return an element of their first argument.
var selectorFunctions = []string{"element", "lookup", "one", "pick"}

const (
	// maxPathLength stops the tracing of state that is set from a part of itself, as in a = state.a.next.
	maxPathLength = 8
	// maxListedSecrets is the most credentials that one constant may hold for them to be masked in all output.
	maxListedSecrets = 64
)

// credentialFinder works in two phases. Its search methods find the expressions that are sent as credentials, and its
// trace methods follow each of those back to its sources.
type credentialFinder struct {
	*decode.Decoder
	found Credentials
	// writers holds the expressions that are assigned to each state name, and puts those that are put to each queue.
	writers, puts map[string][]blockExpr
	// visited stops the trace at a cycle.
	visited map[visitKey]bool
}

type visitKey struct {
	at   hcl.Range
	path string
}

func (tr *Tracer) findCredentials() Credentials {
	defer tr.UseConstants(tr.Global)()
	f := &credentialFinder{Decoder: tr.Decoder, writers: tr.stateWriters(), visited: map[visitKey]bool{}}
	f.found.State, f.found.Results = map[string][]program.Path{}, map[*hclspec.Block][]program.Path{}
	f.puts, f.found.Queues = tr.queueWriters(), map[string][]program.Path{}
	f.found.Columns, f.found.Params = map[string]bool{}, map[string]bool{}
	for _, b := range tr.Config.OTLPExports() {
		f.searchBlock(b, b, nil)
	}
	// Every header of an export is secret, but a tenant's name such as "shop" must not be masked in every URL.
	f.found.texts = redact.DropShort(f.found.texts)
	for _, b := range tr.Config.Blocks {
		f.searchBlock(b, b, nil)
	}
	for _, client := range tr.BlocksOfType("client") {
		f.traceSensitiveState(client)
	}
	f.found.inConfiguration = f.found.inConfiguration || f.switchedOffMayHoldSecrets()
	f.found.texts = f.found.texts.Sorted()
	return f.found
}

// traceSensitiveState treats the state that a client lists as sensitive as credentials too.
func (f *credentialFinder) traceSensitiveState(client *hclspec.Block) {
	e := client.Expr("sensitive")
	if e == nil {
		return
	}
	elements, _ := f.SplitList(e)
	for _, element := range elements {
		if name, ok := f.FoldString(element); ok {
			f.traceState(name, nil)
		}
	}
}

// searchBlock searches b and its nested blocks. top is the top-level block around b, and fields b's schema, if any.
func (f *credentialFinder) searchBlock(b, top *hclspec.Block, fields []schema.Field) {
	if providerFields := f.ProviderFields(b); providerFields != nil {
		fields = providerFields
	}
	for name, attr := range b.Arguments {
		x := blockExpr{attr.Expr, b, top}
		switch field := argjson.FieldNamed(fields, name); {
		case field != nil:
			f.searchField(x, field)
		case name == "state" || name == "set" || name == "let" || name == "put":
			for _, entry := range f.LenientEntries(attr.Expr) {
				f.search(x.with(entry.Value), program.AnyJSON)
			}
		}
	}
	for _, inner := range b.Blocks {
		if inner.Type != "mock" {
			f.searchBlock(inner, top, decode.FieldsInside(argjson.FieldNamed(fields, inner.Type)))
		}
	}
}

func (f *credentialFinder) searchField(x blockExpr, field *schema.Field) {
	switch {
	case field.Sensitive && field.Type.Kind == schema.File:
		f.found.inConfiguration = f.found.inConfiguration || !f.IsNull(x.e)
	case field.Sensitive, redact.IsCredentialField(field.Name) && field.Type.Kind == schema.String:
		f.trace(x, nil)
	default:
		f.search(x, &field.Type)
	}
}

// search looks for entries with the names of credentials in a value of type t.
func (f *credentialFinder) search(x blockExpr, t *schema.Type) {
	switch e := syntax.Unwrap(x.e).(type) {
	case *hclsyntax.ObjectConsExpr:
		for _, entry := range f.LenientEntries(e) {
			f.searchEntry(x.with(entry.Value), entry.Name, t)
		}
	case *hclsyntax.TupleConsExpr:
		for _, element := range e.Exprs {
			f.search(x.with(element), program.ElementType(t))
		}
	case *hclsyntax.ConditionalExpr:
		f.search(x.with(e.TrueResult), t)
		f.search(x.with(e.FalseResult), t)
	case *hclsyntax.TemplateExpr:
		f.searchTemplate(x, e)
	case *hclsyntax.FunctionCallExpr:
		for _, arg := range e.Args {
			f.search(x.with(arg), t)
		}
	case *hclsyntax.ScopeTraversalExpr:
		f.searchConstant(e, t)
	}
}

func (f *credentialFinder) searchEntry(x blockExpr, name string, t *schema.Type) {
	switch field := argjson.FieldNamed(t.Fields, name); {
	case field != nil:
		f.searchField(x, field)
	case program.IsCredentialEntry(name, t):
		f.trace(x, nil)
	default:
		f.search(x, program.ElementType(t))
	}
}

// searchTemplate finds the interpolation that follows a credential's name, as in "/items?api_key=${var.key}".
func (f *credentialFinder) searchTemplate(x blockExpr, e *hclsyntax.TemplateExpr) {
	before := ""
	for _, part := range e.Parts {
		text, isLiteral := literalText(part)
		if isLiteral {
			f.addTexts(redact.CredentialValues(text))
		} else if redact.EndsInCredentialName(before) {
			f.trace(x.with(part), nil)
		}
		before = text
	}
}

// searchConstant searches a variable or a local, which may hold a whole body or all the headers.
func (f *credentialFinder) searchConstant(e hcl.Expression, t *schema.Type) {
	if v, known := f.constantValue(e); known {
		var found program.SecretSet
		found.AddTainted(v, t, program.Taint{})
		f.addTexts(found)
	}
}

// addTexts records constant credentials. It skips a long list, whose elements are masked only once a client uses them.
func (f *credentialFinder) addTexts(found []string) {
	f.found.inConfiguration = f.found.inConfiguration || len(found) > 0
	if len(found) <= maxListedSecrets {
		f.found.texts = append(f.found.texts, program.Maskable(found)...)
	}
}

func (f *credentialFinder) constantValue(e hcl.Expression) (value.Value, bool) {
	scope := f.ConstantScope()
	x, diags := expr.Compile(e, &scope)
	v, known := x.Constant()
	return v, known && !diags.HasErrors()
}

// trace records the sources of the credential at a path in the value of x.
func (f *credentialFinder) trace(x blockExpr, path program.Path) {
	if len(path) > maxPathLength {
		return
	}
	if v, known := f.constantValue(x.e); known {
		f.addTexts(path.TextsAt(v))
		return
	}
	switch e := syntax.Unwrap(x.e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		f.traceReference(x, e.Traversal.RootName(), slices.Concat(program.PathOf(e.Traversal[1:]), path))
	case *hclsyntax.RelativeTraversalExpr:
		f.trace(x.with(e.Source), slices.Concat(program.PathOf(e.Traversal), path))
	case *hclsyntax.IndexExpr:
		f.trace(x.with(e.Collection), slices.Concat(program.Path{program.AnyStep}, path))
	case *hclsyntax.ConditionalExpr:
		f.trace(x.with(e.TrueResult), path)
		f.trace(x.with(e.FalseResult), path)
	case *hclsyntax.TemplateWrapExpr:
		f.trace(x.with(e.Wrapped), path)
	case *hclsyntax.TemplateExpr:
		f.traceTemplate(x, e)
	case *hclsyntax.ObjectConsExpr:
		for _, entry := range f.LenientEntries(e) {
			f.traceElement(x.with(entry.Value), entry.Name, path)
		}
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			f.traceElement(x.with(element), strconv.Itoa(i), path)
		}
	case *hclsyntax.FunctionCallExpr:
		f.traceCall(x, e, path)
	default:
		f.traceComputed(e)
	}
}

func (f *credentialFinder) traceElement(x blockExpr, name string, path program.Path) {
	if rest, ok := path.DescendToCredential(name); ok {
		f.trace(x, rest)
	}
}

// traceTemplate traces the interpolations. A literal part, such as "Bearer", is secret only if it has a password.
func (f *credentialFinder) traceTemplate(x blockExpr, e *hclsyntax.TemplateExpr) {
	for _, part := range e.Parts {
		if text, isLiteral := literalText(part); isLiteral {
			f.addTexts(redact.CredentialValues(text))
			mayBeDSNWithPassword := strings.Contains(text, ":") && strings.Contains(text, "@tcp(")
			f.found.inConfiguration = f.found.inConfiguration || mayBeDSNWithPassword
		} else {
			f.trace(x.with(part), nil)
		}
	}
}

func (f *credentialFinder) traceCall(x blockExpr, e *hclsyntax.FunctionCallExpr, path program.Path) {
	switch {
	case len(e.Args) == 0, e.Name == "env":
	case slices.Contains(selectorFunctions, e.Name):
		f.trace(x.with(e.Args[0]), slices.Concat(program.Path{program.AnyStep}, path))
	case slices.Contains(transparentFunctions, e.Name):
		for i, arg := range e.Args {
			// A literal argument is a format or a separator rather than the credential, unless it is a fallback.
			isFallback := i > 0 && (e.Name == "try" || e.Name == "coalesce")
			if _, isLiteral := literalText(arg); !isLiteral || isFallback {
				f.trace(x.with(arg), path)
			}
		}
	default:
		f.traceComputed(e)
	}
}

// traceComputed handles a computed credential, such as a signature, whose key may be in a constant or a file.
func (f *credentialFinder) traceComputed(e hcl.Expression) {
	readsConfigured := len(f.ConstantsRead(e)) > 0 || len(syntax.Calls(e, syntax.FileFunctions...)) > 0 ||
		slices.ContainsFunc(syntax.Calls(e, "hmac_sha256"), hasLiteralKey)
	f.found.inConfiguration = f.found.inConfiguration || readsConfigured
}

func hasLiteralKey(call *hclsyntax.FunctionCallExpr) bool {
	if len(call.Args) == 0 {
		return false
	}
	_, isLiteral := literalText(call.Args[0])
	return isLiteral
}

func (f *credentialFinder) traceReference(x blockExpr, root string, path program.Path) {
	key := visitKey{x.e.Range(), strings.Join(path, "\x00")}
	if f.visited[key] {
		return
	}
	f.visited[key] = true
	switch {
	case root == "result":
		f.found.Results[x.block] = append(f.found.Results[x.block], path)
	case len(path) == 0:
	case root == "state":
		f.traceState(path[0], path[1:])
	case root == "client" && len(path) > 2:
		f.traceState(path[2], path[3:])
	case root == "param":
		f.found.Params[path[0]], f.found.inConfiguration = true, true
	case root == "self" && path[0] == "item":
		f.traceItem(path[1:])
	case root == "each" && path[0] == "value" && x.top.Expr("for_each") != nil:
		f.trace(x.with(x.top.Expr("for_each")), slices.Concat(program.Path{program.AnyStep}, path[1:]))
	case root == "each":
		f.found.inConfiguration = true // the each of a simulation's for_each, which is a constant
	case root == "let":
		f.traceLet(x, path[0], path[1:])
	}
}

func (f *credentialFinder) traceState(name string, path program.Path) {
	f.traceWriters(f.found.State, f.writers, name, path)
}

// traceWriters records in found that a state name or a queue has a credential at a path, and traces what writes to it.
func (f *credentialFinder) traceWriters(found map[string][]program.Path, writers map[string][]blockExpr, name string,
	path program.Path) {
	if slices.ContainsFunc(found[name], func(known program.Path) bool { return slices.Equal(known, path) }) {
		return
	}
	found[name] = append(found[name], path)
	for _, x := range writers[name] {
		f.trace(x, path)
	}
}

func (f *credentialFinder) traceItem(path program.Path) {
	if len(path) > 0 && path[0] != program.AnyStep && !redact.IsUserName(path[0]) {
		f.found.Columns[path[0]] = true
	}
}

func (f *credentialFinder) traceLet(x blockExpr, name string, path program.Path) {
	for _, entry := range f.LenientEntries(x.top.Expr("take")) {
		switch queue, isQueue := f.QueueName("take", entry); {
		case entry.Name != name:
		case isQueue:
			f.traceWriters(f.found.Queues, f.puts, queue, path)
		default:
			f.traceItem(path)
		}
	}
	for _, entry := range f.LenientEntries(x.top.Expr("let")) {
		if entry.Name == name {
			f.trace(x.with(entry.Value), path)
		}
	}
}

// literalText returns the text of a string literal, or of a literal part of a template.
func literalText(e hcl.Expression) (string, bool) {
	if template, ok := e.(*hclsyntax.TemplateExpr); ok && len(template.Parts) == 1 {
		e = template.Parts[0]
	}
	literal, ok := e.(*hclsyntax.LiteralValueExpr)
	if !ok || literal.Val.IsMarked() || literal.Val.Type() != cty.String || literal.Val.IsNull() {
		return "", false
	}
	return literal.Val.AsString(), true
}
