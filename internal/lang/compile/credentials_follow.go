package compile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/program"
)

// follow notes where the credential at a path in a writer's value comes from.
func (f *credentialFinder) follow(w writer, path program.Path) {
	if len(path) > longestPath {
		return
	}
	if v, known := f.constantValue(w.e); known {
		f.addTexts(path.TextsAt(v))
		return
	}
	switch e := syntax.Unwrap(w.e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		f.followReference(w, e.Traversal.RootName(), slices.Concat(program.PathOf(e.Traversal[1:]), path))
	case *hclsyntax.RelativeTraversalExpr:
		f.follow(w.with(e.Source), slices.Concat(program.PathOf(e.Traversal), path))
	case *hclsyntax.IndexExpr:
		f.follow(w.with(e.Collection), slices.Concat(program.Path{program.AnyStep}, path))
	case *hclsyntax.ConditionalExpr:
		f.follow(w.with(e.TrueResult), path)
		f.follow(w.with(e.FalseResult), path)
	case *hclsyntax.TemplateWrapExpr:
		f.follow(w.with(e.Wrapped), path)
	case *hclsyntax.TemplateExpr:
		f.followTemplate(w, e)
	case *hclsyntax.ObjectConsExpr:
		for _, en := range f.entriesOf(e) {
			f.followElement(w.with(en.value), en.name, path)
		}
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			f.followElement(w.with(element), strconv.Itoa(i), path)
		}
	case *hclsyntax.FunctionCallExpr:
		f.followCall(w, e, path)
	default:
		f.noteComputed(e)
	}
}

func (f *credentialFinder) followElement(w writer, name string, path program.Path) {
	if rest, leads := path.DescendToCredential(name); leads {
		f.follow(w, rest)
	}
}

// followTemplate takes the written parts for such words as "Bearer", unless they hold a password themselves.
func (f *credentialFinder) followTemplate(w writer, e *hclsyntax.TemplateExpr) {
	for _, part := range e.Parts {
		if text, written := literalText(part); written {
			f.addTexts(redact.CredentialValues(text))
			f.found.configured = f.found.configured || strings.Contains(text, ":") && strings.Contains(text, "@tcp(")
		} else {
			f.follow(w.with(part), nil)
		}
	}
}

func (f *credentialFinder) followCall(w writer, e *hclsyntax.FunctionCallExpr, path program.Path) {
	switch {
	case len(e.Args) == 0, e.Name == "env":
	case slices.Contains(pickingFunctions, e.Name):
		f.follow(w.with(e.Args[0]), slices.Concat(program.Path{program.AnyStep}, path))
	case slices.Contains(passingFunctions, e.Name):
		for i, arg := range e.Args {
			// Another constant is a format or a separator, unless it is a fallback.
			isFallback := i > 0 && (e.Name == "try" || e.Name == "coalesce")
			if _, written := literalText(arg); !written || isFallback {
				f.follow(w.with(arg), path)
			}
		}
	default:
		f.noteComputed(e)
	}
}

// noteComputed is for a credential that is worked out, as a signature is. What is configured may be its key.
func (f *credentialFinder) noteComputed(e hcl.Expression) {
	readsConfigured := len(f.constantsRead(e)) > 0 || syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, isCall := n.(*hclsyntax.FunctionCallExpr)
		return isCall && (slices.Contains(syntax.FileFunctions, call.Name) || isSignedWithLiteral(call))
	})
	f.found.configured = f.found.configured || readsConfigured
}

func isSignedWithLiteral(call *hclsyntax.FunctionCallExpr) bool {
	if call.Name != "hmac_sha256" || len(call.Args) == 0 {
		return false
	}
	_, written := literalText(call.Args[0])
	return written
}

func (f *credentialFinder) followReference(w writer, root string, path program.Path) {
	key := followKey{w.e.Range(), strings.Join(path, "\x00")}
	if f.followed[key] {
		return
	}
	f.followed[key] = true
	switch {
	case root == "result":
		f.found.results[w.block] = append(f.found.results[w.block], path)
	case len(path) == 0:
	case root == "state":
		f.followState(path[0], path[1:])
	case root == "client" && len(path) > 2:
		f.followState(path[2], path[3:])
	case root == "param":
		f.found.params[path[0]], f.found.configured = true, true
	case root == "self" && path[0] == "item":
		f.followItem(path[1:])
	case root == "each" && path[0] == "value" && w.action.Expr("for_each") != nil:
		f.follow(w.with(w.action.Expr("for_each")), slices.Concat(program.Path{program.AnyStep}, path[1:]))
	case root == "each":
		f.found.configured = true // it is of a simulation's for_each
	case root == "let":
		f.followLet(w, path[0], path[1:])
	}
}

func (f *credentialFinder) followState(name string, path program.Path) {
	if slices.ContainsFunc(f.found.state[name], func(known program.Path) bool { return slices.Equal(known, path) }) {
		return
	}
	f.found.state[name] = append(f.found.state[name], path)
	for _, w := range f.writers[name] {
		f.follow(w, path)
	}
}

func (f *credentialFinder) followItem(path program.Path) {
	if len(path) > 0 && path[0] != program.AnyStep && !redact.IsUserName(path[0]) {
		f.found.columns[path[0]] = true
	}
}

func (f *credentialFinder) followLet(w writer, name string, path program.Path) {
	for _, en := range f.entriesOf(w.action.Expr("take")) {
		if en.name == name {
			f.followItem(path)
		}
	}
	for _, en := range f.entriesOf(w.action.Expr("let")) {
		if en.name == name {
			f.follow(w.with(en.value), path)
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
