package compile

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// defaultThresholds hold in every simulation that writes none of the same name.
// The coordinator has further rules for each.
var defaultThresholds = map[string]string{
	program.SessionsThreshold:  "metrics.sessions.failure_rate <= 0.01",
	program.ErrorsThreshold:    "metrics.error_rate <= 0.01",
	program.DeliveredThreshold: "metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01",
}

// Thresholds compiles those of one simulation, sorted by name, without the
// providers' schemas.
func Thresholds(cfg *hclspec.Config, simulation string) ([]*program.Threshold, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	thresholds := c.thresholds(b, traffic.Never)
	return thresholds, c.sorted()
}

// thresholds compiles those of a simulation that is over by end.
func (c *compiler) thresholds(sim *hclspec.Block, end time.Duration) []*program.Threshold {
	var thresholds []*program.Threshold
	add := func(name string, e hcl.Expression, source string) *program.Threshold {
		condition := c.expression("condition", e, c.scope(sim.Address()+".threshold."+name, expr.Metrics), rule.Bool)
		thresholds = append(thresholds, &program.Threshold{Name: name, Condition: condition, Source: source})
		return thresholds[len(thresholds)-1]
	}
	figures := c.figuresOf(sim)
	for _, b := range sim.Nested("threshold") {
		if e, ok := b.Expr("condition").(hclsyntax.Expression); ok {
			resolved := c.resolveKeys(e)
			figures.check(resolved)
			t := add(b.Name(), resolved, c.sourceOf(e))
			t.Window, t.Written = c.window(b, end), program.WrittenCondition{Expr: e, File: c.sources[e.Range().Filename].Bytes, Constants: c.constants}
			if t.Condition != nil {
				t.Unverified = c.unverified(t.Condition.Reads())
			}
		}
	}
	ownErrors := slices.ContainsFunc(thresholds, func(t *program.Threshold) bool { return t.Name == program.ErrorsThreshold })
	for name, source := range defaultThresholds {
		if name == program.SessionsThreshold && ownErrors {
			source = program.SessionsWithOwnErrors
		}
		if !slices.ContainsFunc(thresholds, func(t *program.Threshold) bool { return t.Name == name }) {
			e, diags := hclsyntax.ParseExpression([]byte(source), "default threshold", hcl.InitialPos)
			c.add(diags...)
			t := add(name, e, source)
			t.BuiltIn = true
			if name == program.DeliveredThreshold {
				t.TotalSessions = c.totalSessions(sim)
			}
		}
	}
	slices.SortFunc(thresholds, func(x, y *program.Threshold) int { return cmp.Compare(x.Name, y.Name) })
	return thresholds
}

// totalSessions returns the total_sessions of each population that has one. Errors in them are reported elsewhere.
func (c *compiler) totalSessions(sim *hclspec.Block) map[string]int64 {
	totals := map[string]int64{}
	populations, _ := c.expand(sim.Nested("population"))
	for _, p := range populations {
		restore := c.using(p.constants)
		if total := c.count(p.Block, "total_sessions", program.MaxSessions, 0); total > 0 && !p.standIn {
			totals[p.Name()] = total
		}
		restore()
	}
	return totals
}

// figures checks paths under `metrics`. Their shape is read from the type that
// the report is made of, so the two cannot drift apart.
type figures struct {
	*compiler
	// names holds the keys that a map of the summary may have, by the map's name.
	// Any key passes in a map that is not listed.
	names map[string][]string
}

func (c *compiler) figuresOf(sim *hclspec.Block) figures {
	names := map[string][]string{"route": nil}
	for _, route := range sim.Nested("route") {
		names["route"] = append(names["route"], route.Name())
	}
	if len(names["route"]) > 0 {
		names["route"] = append(names["route"], state.DefaultRoute)
	}
	if populations, known := c.expand(sim.Nested("population")); known && !sim.Incomplete {
		names["population"] = namesOf(populations)
	}
	if c.cfg.Incomplete {
		return figures{c, names}
	}
	defer c.using(c.global)()
	names["action"] = slices.DeleteFunc(keys(c.blocks["action"]), func(name string) bool { return c.blocks["action"][name].Labels[0] == hclspec.SetAction })
	names["behavior"], names["apart"] = keys(c.blocks["behavior"]), nil
	names["flow"] = names["behavior"]
	for _, name := range c.sharedNames() {
		names["apart"] = append(names["apart"], "client."+name)
	}
	for _, guardrail := range sim.Nested("guardrail") {
		if guardrail.Expr("probe") != nil {
			names["apart"] = append(names["apart"], guardrail.Address())
		}
	}
	for _, kind := range []string{"outcome", "measure"} {
		if written, known := c.figureNames(kind + "s"); known {
			names[kind] = written
		}
	}
	if timings, known := c.timingNames(); known {
		names["timing"] = timings
	}
	return figures{c, names}
}

// figureNames lists the names in every action's outcomes or measures, those of its on_message too.
func (c *compiler) figureNames(kind string) (names []string, known bool) {
	var blocks []*hclspec.Block
	for _, action := range c.blocks["action"] {
		blocks = append(append(blocks, action), action.Nested("on_message")...)
	}
	for _, block := range blocks {
		if e := block.Expr(kind); e != nil {
			entries, ok := c.splitObject(e)
			if !ok {
				return nil, false
			}
			for _, en := range entries {
				names = append(names, en.name)
			}
		}
	}
	return names, true
}

func (c *compiler) timingNames() (names []string, known bool) {
	for _, provider := range c.cfg.ProviderTypes() {
		if c.schemas[provider] == nil {
			return nil, false
		}
		for _, op := range c.schemas[provider].Actions {
			for _, name := range op.Timings {
				names = append(names, name+"_ms")
			}
		}
	}
	return names, true
}

func (f figures) check(condition hcl.Expression) {
	f.checkLookups(condition)
	operands := map[hcl.Range]bool{}
	syntax.Visit(condition, func(n hclsyntax.Node) {
		if op, ok := n.(*hclsyntax.BinaryOpExpr); ok {
			operands[syntax.Unwrap(op.LHS).Range()], operands[syntax.Unwrap(op.RHS).Range()] = true, true
		}
	})
	for _, t := range condition.Variables() {
		if t.RootName() != "metrics" {
			continue
		}
		switch typ, path := f.follow(t); {
		case typ == nil:
		case t.SourceRange() == syntax.Unwrap(condition).Range():
			f.errorf(t.SourceRange(), "Invalid value", "A condition is true or false. Compare a figure with something, as in metrics.error_rate < 0.01.")
		case operands[t.SourceRange()] && typ.Kind() == reflect.Struct:
			f.errorf(t.SourceRange(), "Not a figure", "%s holds several figures. Add one of: %s.", path, strings.Join(keys(fieldsOf(typ)), ", "))
		case operands[t.SourceRange()] && typ.Kind() == reflect.Map:
			f.errorf(t.SourceRange(), "Not a figure", "%s holds figures by name. Add one, as in %[1]s.NAME.", path)
		}
	}
}

// checkLookups checks the names that lookup is given, whose default would hide a misspelling.
func (f figures) checkLookups(condition hcl.Expression) {
	syntax.Visit(condition, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok {
			if path := f.lookupPath(call); path != nil {
				f.follow(path.Traversal)
			}
		}
	})
}

// checkKind reports a path that ends in a kind of error, or a reason for failing, that cannot occur.
func (f figures) checkKind(path []string, at hcl.Range) {
	if !metrics.IsKindPath(path) {
		return
	}
	name, known := path[len(path)-1], f.vocabularyAt(path)
	if known.open || known.has(name) {
		return
	}
	hint := suggest.Hint(name, known.names)
	if path[len(path)-2] == "failures" {
		f.guessf(at, "Unknown reason",
			"No session can fail with the reason %q, so this would always be 0.%s", name, hint)
		return
	}
	f.guessf(at, "Unknown kind of error", "No action here can fail with the kind %q, so this would always be 0.%s",
		name, cmp.Or(hint, " The manual's page on each provider lists its kinds."))
}

// follow returns the type that t leads to, or nil after an error.
func (f figures) follow(t hcl.Traversal) (reflect.Type, string) {
	typ, path, parent := reflect.TypeFor[metrics.Summary](), "metrics", ""
	var names []string
	for _, step := range t[1:] {
		name, _ := syntax.StepName(step)
		var next reflect.Type
		var choices []string
		switch typ.Kind() {
		case reflect.Struct:
			fields := fieldsOf(typ)
			next, choices = fields[name], keys(fields)
		case reflect.Map:
			var limited bool
			if choices, limited = f.names[parent]; !limited || slices.Contains(choices, name) {
				next = typ.Elem()
			}
		default:
		}
		if next == nil && parent == "apart" && (name == "client" || name == "guardrail") {
			f.errorf(step.SourceRange(), "Unknown figure", `A name with a dot goes in brackets, as in metrics.apart["%s.NAME"].`, name)
			return nil, ""
		}
		if next == nil {
			f.errorf(step.SourceRange(), "Unknown figure", "%s has nothing named %q.%s", path, name, suggest.Hint(name, choices))
			return nil, ""
		}
		names = append(names, name)
		f.checkKind(names, step.SourceRange())
		typ, path, parent = next, path+"."+name, name
	}
	return typ, path
}

// fieldsOf returns a struct's fields by their JSON names.
func fieldsOf(typ reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(typ) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}
