package decode

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// Argument compiles an argument of b with CheckedExpr. It returns nil if the argument is missing or has an error.
func (d *Decoder) Argument(b *hclspec.Block, name string, scope expr.Scope, check rule.Func) *expr.Expr {
	return d.CheckedExpr(name, b.Expr(name), scope, check)
}

// ConstantArgument evaluates an argument of b before the run. It returns false if that is missing, invalid or unknown.
func (d *Decoder) ConstantArgument(b *hclspec.Block, name string, check rule.Func) (value.Value, bool) {
	return d.Constant(name, b.Expr(name), check)
}

// NumberArgument is ConstantArgument for a number.
func (d *Decoder) NumberArgument(b *hclspec.Block, name string, check rule.Func) (float64, bool) {
	return d.Number(name, b.Expr(name), check)
}

// NonNull returns a block's argument, or nil if it is missing or a constant null.
func (d *Decoder) NonNull(b *hclspec.Block, name string) *hcl.Attribute {
	if attr := b.Arguments[name]; attr != nil && !d.IsNull(attr.Expr) {
		return attr
	}
	return nil
}

// CountOr returns a block's constant whole number from 1 to maximum, or fallback if there is none.
func (d *Decoder) CountOr(b *hclspec.Block, name string, maximum float64, fallback int64) int64 {
	if n, ok := d.NumberArgument(b, name, rule.OrNull(rule.WholeBetween(1, maximum))); ok {
		return int64(n)
	}
	return fallback
}

// DurationOr returns a block's constant duration, or fallback if there is none.
func (d *Decoder) DurationOr(b *hclspec.Block, name string, check rule.Func, fallback time.Duration) time.Duration {
	v, _ := d.ConstantArgument(b, name, rule.OrNull(rule.NotTooLong(check)))
	if duration, err := v.AsDuration(); err == nil {
		return duration
	}
	return fallback
}

// Text returns a block's constant string, or "" if there is none.
func (d *Decoder) Text(b *hclspec.Block, name string, check rule.Func) string {
	v, _ := d.ConstantArgument(b, name, rule.OrNull(check))
	s, _ := v.AsString()
	return s
}

// Bool returns a block's constant bool, or false if there is none.
func (d *Decoder) Bool(b *hclspec.Block, name string) bool {
	v, _ := d.ConstantArgument(b, name, rule.OrNull(rule.Bool))
	set, _ := v.AsBool()
	return set
}

// Optional returns a block's constant, or null. It clears *known if the argument has an error or is unknown.
func (d *Decoder) Optional(b *hclspec.Block, name string, check rule.Func, known *bool) value.Value {
	e := b.Expr(name)
	v, ok := d.Constant(name, e, rule.OrNull(check))
	*known = *known && (ok || e == nil)
	return v
}

// PublicText returns a constant string that will be shown to others, or "". A sensitive one is an error with the given
// summary, whose detail is the name followed by reason.
func (d *Decoder) PublicText(name string, e hcl.Expression, check rule.Func, summary, reason string) string {
	x := d.CheckedExpr(name, e, d.ConstantScope(), check)
	if x == nil {
		return ""
	}
	if x.Sensitive() {
		d.Errorf(e.Range(), summary, "%s %s", name, reason)
		return ""
	}
	v, _ := x.Constant()
	text, _ := v.AsString()
	return text
}

// ReportConflicts reports each argument of b that is a key of reasons, with the detail "NAME REASON".
func (d *Decoder) ReportConflicts(b *hclspec.Block, reasons map[string]string) {
	for name, reason := range reasons {
		if attr := d.NonNull(b, name); attr != nil {
			d.Errorf(attr.NameRange, "Conflicting arguments", "%s %s", name, reason)
		}
	}
}

// RejectArguments reports each named argument that the block has, even as null, and returns whether it had any. format
// takes the argument's name.
func (d *Decoder) RejectArguments(block *hclspec.Block, summary, format string, names ...string) (found bool) {
	for _, name := range names {
		if attr := block.Arguments[name]; attr != nil {
			d.Errorf(attr.NameRange, summary, format, name)
			found = true
		}
	}
	return found
}

// Entries returns the entries of an object argument whose names must be known before the run. It returns false if they
// are not: after an error, or because a variable is unknown.
func (d *Decoder) Entries(b *hclspec.Block, name string, scope expr.Scope) ([]Entry, bool) {
	return d.objectEntries(name, b.Expr(name), scope)
}

// SensitiveNames returns the known names in a block's `sensitive` list. want describes such a list, for an error.
func (d *Decoder) SensitiveNames(b *hclspec.Block, check rule.Func, want string) (names []Entry) {
	attr := d.NonNull(b, "sensitive")
	if attr == nil {
		return nil
	}
	elements, ok := d.SplitList(attr.Expr)
	if !ok {
		d.ReportWrongShape(attr.Name, attr.Expr, d.ConstantScope(), want)
	}
	for _, element := range elements {
		if v, known := d.Constant(attr.Name, element, check); known {
			names = append(names, Entry{Name: program.TextOf(v), Range: element.Range()})
		}
	}
	return names
}

// BlocksOfType returns the top-level blocks of one type, sorted by name.
func (d *Decoder) BlocksOfType(blockType string) []*hclspec.Block {
	return slices.SortedFunc(maps.Values(d.Blocks[blockType]), func(a, b *hclspec.Block) int {
		return cmp.Compare(a.Name(), b.Name())
	})
}

// IsShared reports whether a client block, which may be nil, is known to have shared = true.
func (d *Decoder) IsShared(client *hclspec.Block) bool {
	if client == nil {
		return false
	}
	defer d.UseConstants(d.Global)()
	return d.Bool(client, "shared")
}

// MayBeShared is IsShared, but is also true if an error or an unknown variable hides the answer.
func (d *Decoder) MayBeShared(client *hclspec.Block) bool {
	e := client.Expr("shared")
	if e == nil {
		return client.Incomplete
	}
	_, known := d.Fold(e)
	return !known || d.IsShared(client)
}

// SharedNames lists the clients that are shared, or may be.
func (d *Decoder) SharedNames() []string {
	clients := d.Blocks["client"]
	return slices.DeleteFunc(SortedKeys(clients), func(name string) bool { return !d.MayBeShared(clients[name]) })
}

// ProviderOf returns the provider type of an action or defaults block, or of a check with `uses`.
func ProviderOf(block *hclspec.Block) string {
	provider, _, _ := strings.Cut(cmp.Or(block.Uses, block.Labels[0]), "_")
	return provider
}

// ProviderFields returns the schema of the arguments that a block passes to a provider or a webhook, or nil. The `with`
// of a pool's check counts as one object argument.
func (d *Decoder) ProviderFields(b *hclspec.Block) []schema.Field {
	if b.Type == "notify" {
		return []schema.Field{{Name: "url", Sensitive: true}}
	}
	if len(b.Labels) == 0 {
		return nil
	}
	if b.Type == "export" {
		return otlpFields
	}
	if b.Type == "provider" && d.Schemas[b.Labels[0]] != nil {
		return d.Schemas[b.Labels[0]].Settings.Args
	}
	provider, operation, _ := strings.Cut(cmp.Or(b.Uses, b.Labels[0]), "_")
	switch s := d.Schemas[provider]; {
	case s == nil:
	case b.Type == "check" && b.Uses != "":
		return []schema.Field{{Name: "with", Type: schema.Type{Kind: schema.Object, Fields: s.Checks[operation].Args}}}
	case b.Type == "action" || b.Type == "defaults":
		return s.Actions[operation].Args
	}
	return nil
}

// TLSFields is the schema of the tls block of a dependency or an export.
var TLSFields = []schema.Field{
	{Name: "ca_file", Type: schema.Type{Kind: schema.File}},
	{Name: "cert_file", Type: schema.Type{Kind: schema.File}},
	{Name: "key_file", Type: schema.Type{Kind: schema.File}, Sensitive: true},
	{Name: "server_name", Type: schema.Type{Kind: schema.String}},
	{Name: "insecure", Type: schema.Type{Kind: schema.Bool}},
}

var otlpFields = []schema.Field{
	{Name: "endpoint", Type: schema.Type{Kind: schema.String}},
	{Name: "protocol", Type: schema.Type{Kind: schema.String}},
	{Name: "headers", Type: schema.Type{Kind: schema.Map, Elem: &schema.Type{Kind: schema.String}}, Sensitive: true},
	{Name: "tls", Type: schema.Type{Kind: schema.Object, Fields: TLSFields}, Block: true},
}

// FieldsInside returns the fields of the objects in f, looking through lists and maps. f may be nil.
func FieldsInside(f *schema.Field) []schema.Field {
	if f == nil {
		return nil
	}
	t := &f.Type
	for t.Elem != nil {
		t = t.Elem
	}
	return t.Fields
}

// HasSensitiveField reports whether f, or a field anywhere inside it, is sensitive.
func HasSensitiveField(f *schema.Field) bool {
	isSensitive := func(inner schema.Field) bool { return HasSensitiveField(&inner) }
	return f.Sensitive || slices.ContainsFunc(FieldsInside(f), isSensitive)
}

// SortedKeys returns the names in a map in order, so that results and diagnostics are deterministic.
func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// OwnActionArguments returns the names of an action's arguments that are not for its provider. Providers may use the
// names "apart" and "put", which are then theirs.
func (d *Decoder) OwnActionArguments(action *hclspec.Block) []string {
	own := hclspec.ActionArguments
	for _, f := range d.ProviderFields(action) {
		if f.Name == "apart" || f.Name == "put" {
			own = slices.DeleteFunc(slices.Clone(own), func(name string) bool { return name == f.Name })
		}
	}
	return own
}

// IsApart reports whether an action has apart = true. It reports no error.
func (d *Decoder) IsApart(action *hclspec.Block) bool {
	if action.Expr("apart") == nil || !slices.Contains(d.OwnActionArguments(action), "apart") {
		return false
	}
	v, ok := d.Fold(action.Expr("apart"))
	if !ok {
		return false
	}
	converted, _ := expr.FromCty(v)
	apart, _ := converted.AsBool()
	return apart
}
