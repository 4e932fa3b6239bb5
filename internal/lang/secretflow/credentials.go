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

// credentials says where the values come from that a configuration sends as credentials. It goes by names
// alone, across all clients and pools, so that a token is secret even in a run that never sends it.
type credentials struct {
	// state holds the paths to credentials in each state name. An empty path is the whole value.
	State map[string][]program.Path
	// results holds such paths in the result of each action or on_message block.
	Results         map[*hclspec.Block][]program.Path
	Columns, Params map[string]bool
	// texts are those that are known before a run.
	texts program.SecretSet
	// inConfiguration says that the files or the variables hold one.
	inConfiguration bool
}

// transparentFunctions give a result from which their arguments can be read.
var transparentFunctions = []string{
	"base64encode", "chomp", "coalesce", "format", "join", "jsonencode", "lower", "merge", "replace",
	"tostring", "trim", "trimprefix", "trimspace", "trimsuffix", "try", "upper", "urlencode",
}

// selectorFunctions give an element of their first argument.
var selectorFunctions = []string{"element", "lookup", "one", "pick"}

const (
	// maxPathLength ends the search in state that is set from a part of itself.
	maxPathLength = 8
	// maxListedSecrets is the most credentials in one constant that are masked in every text.
	maxListedSecrets = 64
)

// credentialFinder follows each credential back from where it is sent.
type credentialFinder struct {
	*decode.Decoder
	found credentials
	// writers holds what gives each state name a value.
	writers map[string][]blockExpr
	// visited keeps the search from going round in circles.
	visited map[visitKey]bool
}

type visitKey struct {
	at   hcl.Range
	path string
}

func (tr *Tracer) findCredentials() credentials {
	defer tr.UseConstants(tr.Global)()
	f := &credentialFinder{Decoder: tr.Decoder, writers: tr.stateWriters(), visited: map[visitKey]bool{}}
	f.found.State, f.found.Results = map[string][]program.Path{}, map[*hclspec.Block][]program.Path{}
	f.found.Columns, f.found.Params = map[string]bool{}, map[string]bool{}
	for _, b := range tr.Config.Blocks {
		f.searchBlock(b, b, nil)
	}
	for _, client := range tr.BlocksOfType("client") {
		f.traceSensitiveState(client)
	}
	f.found.texts = f.found.texts.Sorted()
	return f.found
}

// traceSensitiveState takes the state that a client lists as sensitive for credentials too.
func (f *credentialFinder) traceSensitiveState(client *hclspec.Block) {
	e := client.Expr("sensitive")
	if e == nil {
		return
	}
	elements, _ := f.SplitList(e)
	for _, element := range elements {
		if v, known := f.Fold(element); known && !v.IsNull() && !v.IsMarked() && v.Type() == cty.String {
			f.traceState(v.AsString(), nil)
		}
	}
}

// searchBlock looks for the places in a block that take a credential. fields are those that its parent's schema gives it.
func (f *credentialFinder) searchBlock(b, action *hclspec.Block, fields []schema.Field) {
	if own := f.ProviderFields(b); own != nil {
		fields = own
	}
	for name, attr := range b.Arguments {
		w := blockExpr{attr.Expr, b, action}
		switch field := argjson.FieldNamed(fields, name); {
		case field != nil:
			f.searchField(w, field)
		case name == "state" || name == "set" || name == "let":
			for _, en := range f.EntriesOf(attr.Expr) {
				f.search(w.with(en.Value), program.AnyJSON)
			}
		}
	}
	for _, inner := range b.Blocks {
		if inner.Type != "mock" {
			f.searchBlock(inner, action, decode.FieldsInside(argjson.FieldNamed(fields, inner.Type)))
		}
	}
}

func (f *credentialFinder) searchField(w blockExpr, field *schema.Field) {
	switch {
	case field.Sensitive && field.Type.Kind == schema.File:
		f.found.inConfiguration = f.found.inConfiguration || !f.IsNull(w.e)
	case field.Sensitive, redact.IsCredentialField(field.Name) && field.Type.Kind == schema.String:
		f.trace(w, nil)
	default:
		f.search(w, &field.Type)
	}
}

// search looks for credentials under their names, in a value of a type.
func (f *credentialFinder) search(w blockExpr, t *schema.Type) {
	switch e := syntax.Unwrap(w.e).(type) {
	case *hclsyntax.ObjectConsExpr:
		for _, en := range f.EntriesOf(e) {
			f.searchEntry(w.with(en.Value), en.Name, t)
		}
	case *hclsyntax.TupleConsExpr:
		for _, element := range e.Exprs {
			f.search(w.with(element), program.ElementType(t))
		}
	case *hclsyntax.ConditionalExpr:
		f.search(w.with(e.TrueResult), t)
		f.search(w.with(e.FalseResult), t)
	case *hclsyntax.TemplateExpr:
		f.searchTemplate(w, e)
	case *hclsyntax.FunctionCallExpr:
		for _, arg := range e.Args {
			f.search(w.with(arg), t)
		}
	case *hclsyntax.ScopeTraversalExpr:
		f.searchConstant(e, t)
	}
}

func (f *credentialFinder) searchEntry(w blockExpr, name string, t *schema.Type) {
	switch field := argjson.FieldNamed(t.Fields, name); {
	case field != nil:
		f.searchField(w, field)
	case program.IsCredentialEntry(name, t):
		f.trace(w, nil)
	default:
		f.search(w, program.ElementType(t))
	}
}

// searchTemplate finds what follows a credential's name, as in "/items?api_key=${var.key}".
func (f *credentialFinder) searchTemplate(w blockExpr, e *hclsyntax.TemplateExpr) {
	before := ""
	for _, part := range e.Parts {
		text, written := literalText(part)
		if written {
			f.addTexts(redact.CredentialValues(text))
		} else if redact.EndsInCredentialName(before) {
			f.trace(w.with(part), nil)
		}
		before = text
	}
}

// searchConstant is for a variable or a local that holds a whole body, or all the headers.
func (f *credentialFinder) searchConstant(e hcl.Expression, t *schema.Type) {
	v, known := f.constantValue(e)
	if known {
		var found program.SecretSet
		found.AddTainted(v, t, program.Taint{})
		f.addTexts(found)
	}
}

// addTexts leaves out a whole list of credentials. Each of those is masked once a client has picked it.
func (f *credentialFinder) addTexts(found []string) {
	f.found.inConfiguration = f.found.inConfiguration || len(found) > 0
	if len(found) <= maxListedSecrets {
		f.found.texts = append(f.found.texts, program.Maskable(found)...)
	}
}

func (f *credentialFinder) constantValue(e hcl.Expression) (value.Value, bool) {
	scope := f.Scope("", 0)
	x, diags := expr.Compile(e, &scope)
	v, known := x.Constant()
	return v, known && !diags.HasErrors()
}

// trace notes where the credential at a path in a writer's value comes from.
func (f *credentialFinder) trace(w blockExpr, path program.Path) {
	if len(path) > maxPathLength {
		return
	}
	if v, known := f.constantValue(w.e); known {
		f.addTexts(path.TextsAt(v))
		return
	}
	switch e := syntax.Unwrap(w.e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		f.traceReference(w, e.Traversal.RootName(), slices.Concat(program.PathOf(e.Traversal[1:]), path))
	case *hclsyntax.RelativeTraversalExpr:
		f.trace(w.with(e.Source), slices.Concat(program.PathOf(e.Traversal), path))
	case *hclsyntax.IndexExpr:
		f.trace(w.with(e.Collection), slices.Concat(program.Path{program.AnyStep}, path))
	case *hclsyntax.ConditionalExpr:
		f.trace(w.with(e.TrueResult), path)
		f.trace(w.with(e.FalseResult), path)
	case *hclsyntax.TemplateWrapExpr:
		f.trace(w.with(e.Wrapped), path)
	case *hclsyntax.TemplateExpr:
		f.traceTemplate(w, e)
	case *hclsyntax.ObjectConsExpr:
		for _, en := range f.EntriesOf(e) {
			f.traceElement(w.with(en.Value), en.Name, path)
		}
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			f.traceElement(w.with(element), strconv.Itoa(i), path)
		}
	case *hclsyntax.FunctionCallExpr:
		f.traceCall(w, e, path)
	default:
		f.noteComputed(e)
	}
}

func (f *credentialFinder) traceElement(w blockExpr, name string, path program.Path) {
	if rest, leads := path.DescendToCredential(name); leads {
		f.trace(w, rest)
	}
}

// traceTemplate takes the written parts for such words as "Bearer", unless they hold a password themselves.
func (f *credentialFinder) traceTemplate(w blockExpr, e *hclsyntax.TemplateExpr) {
	for _, part := range e.Parts {
		if text, written := literalText(part); written {
			f.addTexts(redact.CredentialValues(text))
			f.found.inConfiguration = f.found.inConfiguration || strings.Contains(text, ":") && strings.Contains(text, "@tcp(")
		} else {
			f.trace(w.with(part), nil)
		}
	}
}

func (f *credentialFinder) traceCall(w blockExpr, e *hclsyntax.FunctionCallExpr, path program.Path) {
	switch {
	case len(e.Args) == 0, e.Name == "env":
	case slices.Contains(selectorFunctions, e.Name):
		f.trace(w.with(e.Args[0]), slices.Concat(program.Path{program.AnyStep}, path))
	case slices.Contains(transparentFunctions, e.Name):
		for i, arg := range e.Args {
			// Another constant is a format or a separator, unless it is a fallback.
			isFallback := i > 0 && (e.Name == "try" || e.Name == "coalesce")
			if _, written := literalText(arg); !written || isFallback {
				f.trace(w.with(arg), path)
			}
		}
	default:
		f.noteComputed(e)
	}
}

// noteComputed is for a credential that is worked out, as a signature is. What is configured may be its key.
func (f *credentialFinder) noteComputed(e hcl.Expression) {
	readsConfigured := len(f.ConstantsRead(e)) > 0 || syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, isCall := n.(*hclsyntax.FunctionCallExpr)
		return isCall && (slices.Contains(syntax.FileFunctions, call.Name) || isSignedWithLiteral(call))
	})
	f.found.inConfiguration = f.found.inConfiguration || readsConfigured
}

func isSignedWithLiteral(call *hclsyntax.FunctionCallExpr) bool {
	if call.Name != "hmac_sha256" || len(call.Args) == 0 {
		return false
	}
	_, written := literalText(call.Args[0])
	return written
}

func (f *credentialFinder) traceReference(w blockExpr, root string, path program.Path) {
	key := visitKey{w.e.Range(), strings.Join(path, "\x00")}
	if f.visited[key] {
		return
	}
	f.visited[key] = true
	switch {
	case root == "result":
		f.found.Results[w.block] = append(f.found.Results[w.block], path)
	case len(path) == 0:
	case root == "state":
		f.traceState(path[0], path[1:])
	case root == "client" && len(path) > 2:
		f.traceState(path[2], path[3:])
	case root == "param":
		f.found.Params[path[0]], f.found.inConfiguration = true, true
	case root == "self" && path[0] == "item":
		f.traceItem(path[1:])
	case root == "each" && path[0] == "value" && w.action.Expr("for_each") != nil:
		f.trace(w.with(w.action.Expr("for_each")), slices.Concat(program.Path{program.AnyStep}, path[1:]))
	case root == "each":
		f.found.inConfiguration = true // it is of a simulation's for_each
	case root == "let":
		f.traceLet(w, path[0], path[1:])
	}
}

func (f *credentialFinder) traceState(name string, path program.Path) {
	if slices.ContainsFunc(f.found.State[name], func(known program.Path) bool { return slices.Equal(known, path) }) {
		return
	}
	f.found.State[name] = append(f.found.State[name], path)
	for _, w := range f.writers[name] {
		f.trace(w, path)
	}
}

func (f *credentialFinder) traceItem(path program.Path) {
	if len(path) > 0 && path[0] != program.AnyStep && !redact.IsUserName(path[0]) {
		f.found.Columns[path[0]] = true
	}
}

func (f *credentialFinder) traceLet(w blockExpr, name string, path program.Path) {
	for _, en := range f.EntriesOf(w.action.Expr("take")) {
		if en.Name == name {
			f.traceItem(path)
		}
	}
	for _, en := range f.EntriesOf(w.action.Expr("let")) {
		if en.Name == name {
			f.trace(w.with(en.Value), path)
		}
	}
}

// literalText returns a string, or a part of a template, that is written out.
func literalText(e hcl.Expression) (string, bool) {
	if template, is := e.(*hclsyntax.TemplateExpr); is && len(template.Parts) == 1 {
		e = template.Parts[0]
	}
	literal, is := e.(*hclsyntax.LiteralValueExpr)
	if !is || literal.Val.IsMarked() || literal.Val.Type() != cty.String || literal.Val.IsNull() {
		return "", false
	}
	return literal.Val.AsString(), true
}
