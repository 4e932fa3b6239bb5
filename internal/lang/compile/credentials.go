package compile

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// credentials says where the values come from that a configuration sends as credentials. It goes by names
// alone, across all clients and pools, so that a token is secret even in a run that never sends it.
type credentials struct {
	// state holds the paths to credentials in each state name. An empty path is the whole value.
	state map[string][]program.Path
	// results holds such paths in the result of each action or on_message block.
	results         map[*hclspec.Block][]program.Path
	columns, params map[string]bool
	// texts are those that are known before a run.
	texts program.SecretSet
	// configured says that the files or the variables hold one.
	configured bool
}

// passingFunctions give a result from which their arguments can be read.
var passingFunctions = []string{
	"base64encode", "chomp", "coalesce", "format", "join", "jsonencode", "lower", "merge", "replace",
	"tostring", "trim", "trimprefix", "trimspace", "trimsuffix", "try", "upper", "urlencode",
}

// pickingFunctions give an element of their first argument.
var pickingFunctions = []string{"element", "lookup", "one", "pick"}

const (
	// longestPath ends the search in state that is set from a part of itself.
	longestPath = 8
	// longestList is the most credentials in one constant that are masked in every text.
	longestList = 64
)

// credentialFinder follows each credential back from where it is sent.
type credentialFinder struct {
	*compiler
	found credentials
	// writers holds what gives each state name a value.
	writers map[string][]writer
	// followed keeps the search from going round in circles.
	followed map[followKey]bool
}

type followKey struct {
	at   hcl.Range
	path string
}

func (c *compiler) findCredentials() credentials {
	defer c.using(c.global)()
	f := &credentialFinder{compiler: c, writers: c.stateWriters(), followed: map[followKey]bool{}}
	f.found.state, f.found.results = map[string][]program.Path{}, map[*hclspec.Block][]program.Path{}
	f.found.columns, f.found.params = map[string]bool{}, map[string]bool{}
	for _, b := range c.cfg.Blocks {
		f.searchBlock(b, b, nil)
	}
	for _, client := range c.all("client") {
		f.followListed(client)
	}
	f.found.texts = f.found.texts.Sorted()
	return f.found
}

// followListed takes the state that a client lists as sensitive for credentials too.
func (f *credentialFinder) followListed(client *hclspec.Block) {
	e := client.Expr("sensitive")
	if e == nil {
		return
	}
	elements, _ := f.splitList(e)
	for _, element := range elements {
		if v, known := f.fold(element); known && !v.IsNull() && !v.IsMarked() && v.Type() == cty.String {
			f.followState(v.AsString(), nil)
		}
	}
}

// searchBlock looks for the places in a block that take a credential. fields are those that its parent's schema gives it.
func (f *credentialFinder) searchBlock(b, action *hclspec.Block, fields []schema.Field) {
	if own := f.fieldsOfBlock(b); own != nil {
		fields = own
	}
	for name, attr := range b.Arguments {
		w := writer{attr.Expr, b, action}
		switch field := argjson.FieldNamed(fields, name); {
		case field != nil:
			f.searchField(w, field)
		case name == "state" || name == "set" || name == "let":
			for _, en := range f.entriesOf(attr.Expr) {
				f.search(w.with(en.value), program.AnyJSON)
			}
		}
	}
	for _, inner := range b.Blocks {
		if inner.Type != "mock" {
			f.searchBlock(inner, action, fieldsInside(argjson.FieldNamed(fields, inner.Type)))
		}
	}
}

// fieldsOfBlock returns the arguments that a block hands to a provider or a webhook, or nil.
func (f *credentialFinder) fieldsOfBlock(b *hclspec.Block) []schema.Field {
	switch {
	case b.Type == "notify":
		return notifyFields
	case b.Type == "check" && b.Uses != "":
		return f.withField(b)
	case len(b.Labels) == 0:
	case b.Type == "provider" && f.schemas[b.Labels[0]] != nil:
		return f.schemas[b.Labels[0]].Settings.Args
	case b.Type == "action" || b.Type == "defaults":
		if name, kind, _ := strings.Cut(b.Labels[0], "_"); f.schemas[name] != nil {
			return f.schemas[name].Actions[kind].Args
		}
	}
	return nil
}

func (f *credentialFinder) searchField(w writer, field *schema.Field) {
	switch {
	case field.Sensitive && field.Type.Kind == schema.File:
		f.found.configured = f.found.configured || !f.isNull(w.e)
	case field.Sensitive, redact.IsCredentialField(field.Name) && field.Type.Kind == schema.String:
		f.follow(w, nil)
	default:
		f.search(w, &field.Type)
	}
}

// search looks for credentials under their names, in a value of a type.
func (f *credentialFinder) search(w writer, t *schema.Type) {
	switch e := syntax.Unwrap(w.e).(type) {
	case *hclsyntax.ObjectConsExpr:
		for _, en := range f.entriesOf(e) {
			f.searchEntry(w.with(en.value), en.name, t)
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

func (f *credentialFinder) searchEntry(w writer, name string, t *schema.Type) {
	switch field := argjson.FieldNamed(t.Fields, name); {
	case field != nil:
		f.searchField(w, field)
	case program.IsCredentialEntry(name, t):
		f.follow(w, nil)
	default:
		f.search(w, program.ElementType(t))
	}
}

// searchTemplate finds what follows a credential's name, as in "/items?api_key=${var.key}".
func (f *credentialFinder) searchTemplate(w writer, e *hclsyntax.TemplateExpr) {
	before := ""
	for _, part := range e.Parts {
		text, written := literalText(part)
		if written {
			f.addTexts(redact.CredentialValues(text))
		} else if redact.EndsInCredentialName(before) {
			f.follow(w.with(part), nil)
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
	f.found.configured = f.found.configured || len(found) > 0
	if len(found) <= longestList {
		f.found.texts = append(f.found.texts, program.Maskable(found)...)
	}
}

func (f *credentialFinder) constantValue(e hcl.Expression) (value.Value, bool) {
	scope := f.scope("", 0)
	x, diags := expr.Compile(e, &scope)
	v, known := x.Constant()
	return v, known && !diags.HasErrors()
}
