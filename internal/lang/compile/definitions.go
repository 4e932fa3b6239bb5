package compile

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// comparedByValue lists, by block type, the arguments that the planner compares by their compiled values, so that it
// can say what a change does to the load. List an argument here only if the planner has code for it.
//
// The functions of this file describe every other argument as a program.Setting, which plans compare by its text and
// the constants that it reads. So an argument that is added to the grammar shows in plans with no further work.
var comparedByValue = map[string][]string{
	"simulation": {"for_each", "params", "seed", "duration", "grace"},
	"schedule":   {"cron", "timezone", "announce"},
	"population": {
		"for_each", "behaviors", "pool", "clients", "arrivals", "scale", "total_sessions", "max_clients",
		"spawn_rate", "drain_rate", "pace", "sessions_per_client", "per", "spacing", "max_wait",
	},
	"area":   {"center", "radius_m", "geojson"},
	"target": {"outcome", "per_minute", "start", "settle"},
	"curve":  {"for_each", "from", "stages", "repeat", "timezone"},
	"series": {
		"file", "time", "value", "from", "until", "compress_to", "peak", "columns",
		"separator", "header_line", "footer_rows", "decimal", "date_order", "timezone",
	},
	"pool":       {"for_each", "items", "key", "sensitive", "lease", "reuse", "restore_concurrency", "client"},
	"queue":      {"capacity"},
	"dependency": {"listen", "upstream", "preserve_host"},
	"tls":        {"ca_file", "cert_file", "key_file", "server_name", "insecure"},
}

// describeRest returns the settings of b and its nested blocks, except for the arguments in comparedByValue.
func (c *compiler) describeRest(prefix string, b *hclspec.Block) []program.Setting {
	rest := without(b, comparedByValue[b.Type]...)
	var nested []program.Setting
	rest.Blocks = nil
	for _, inner := range b.Blocks {
		switch {
		case b.Type == "simulation" && inner.Type != "schedule": // described with the populations or the definitions
		case comparedByValue[inner.Type] != nil:
			nested = append(nested, c.describeRest(prefix+inner.Type+".", inner)...)
		default:
			rest.Blocks = append(rest.Blocks, inner)
		}
	}
	return append(c.describe(prefix, rest, nil), nested...)
}

// without returns a copy of b that lacks the arguments and nested blocks with these names.
func without(b *hclspec.Block, names ...string) *hclspec.Block {
	rest := *b
	rest.Arguments, rest.Blocks = maps.Clone(b.Arguments), slices.Clone(b.Blocks)
	maps.DeleteFunc(rest.Arguments, func(name string, _ *hcl.Attribute) bool { return slices.Contains(names, name) })
	rest.Blocks = slices.DeleteFunc(rest.Blocks, func(n *hclspec.Block) bool { return slices.Contains(names, n.Type) })
	return &rest
}

// describeCurves fills c.curveSettings. A plan shows a curve as part of each population that follows it.
func (c *compiler) describeCurves() {
	curves, _ := c.Expand(c.BlocksOfType("curve"))
	for _, i := range curves {
		restore := c.UseConstants(i.Constants)
		c.curveSettings[i.Name()] = c.describeRest("curve.", i.Block)
		restore()
	}
}

// describePool describes a pool for plans, without its items and the settings that are at their defaults.
func (c *compiler) describePool(p *program.Pool, b *hclspec.Block) (settings []program.Setting) {
	add := func(isSet bool, name, text string) {
		if isSet {
			settings = append(settings, program.NewSetting(name, text))
		}
	}
	var names []string
	for _, check := range p.Checks {
		names = append(names, check.Name)
	}
	if e := b.Expr("key"); e != nil {
		settings = append(settings, c.describeValue("key", e, false))
	}
	add(len(p.Sensitive) > 0, "sensitive", strings.Join(p.Sensitive, ", "))
	add(p.DefaultLease != defaultLease, "lease", value.FormatDuration(p.DefaultLease))
	add(!p.Reuse, "reuse", "false")
	add(p.RestoreConcurrency != defaultConcurrency, "restore_concurrency", strconv.Itoa(p.RestoreConcurrency))
	add(p.Client.Name != "", "client", "client."+p.Client.Name)
	add(len(names) > 0, "checks", strings.Join(names, ", "))
	return append(settings, c.describeRest("", b)...)
}

// describeSimulation sets the Settings, Definitions and Variables of a simulation.
func (c *compiler) describeSimulation(sim *program.Simulation, source *hclspec.Block) {
	sim.Settings = c.describeRest("", source)
	nested, used := usedBlocks{}, usedBlocks{}
	for _, b := range without(source, "population").Blocks {
		nested[strings.TrimSuffix(b.Address(), ".")] = b
	}
	definitions := c.describeAll(nested)
	if source.Module != "" {
		describePassedRoutes(definitions, sim.Routes)
	}
	for _, t := range sim.Thresholds {
		if t.BuiltIn {
			settings := []program.Setting{program.NewSetting("condition", t.Source)}
			definitions = append(definitions, program.Definition{Address: "threshold." + t.Name, Settings: settings})
		}
	}
	defer c.UseConstants(c.Global)() // only the blocks nested in the simulation can read its each
	for _, p := range sim.Populations {
		c.useClient(used, p.Client, reachableFrom(p))
	}
	for _, g := range sim.Guardrails {
		if g.Probe != nil {
			c.useClient(used, g.Probe, reachableFromClient(g.Probe))
		}
	}
	for _, r := range sim.Routes {
		for _, p := range r.Providers {
			c.useProvider(used, p)
		}
	}
	for _, client := range sim.Shared {
		c.useClient(used, client, reachableFromClient(client))
	}
	sim.Definitions = slices.Concat(definitions, c.describeAll(used), c.describeQueues(sim))
	slices.SortFunc(sim.Definitions, func(x, y program.Definition) int { return cmp.Compare(x.Address, y.Address) })
	sim.Variables = c.variablesRead(source, used)
}

// describePassedRoutes adds to each route's definition the providers that its names stand for. In a module, those may
// change while its text stays the same.
func describePassedRoutes(definitions []program.Definition, routes []*program.Route) {
	for _, r := range routes {
		i := slices.IndexFunc(definitions, func(d program.Definition) bool { return d.Address == "route."+r.Name })
		d := &definitions[i]
		for _, from := range decode.SortedKeys(r.Providers) {
			d.Settings = append(d.Settings, program.NewSetting("in place of "+from, r.Providers[from].Name))
		}
	}
}

// describePoolChecks sets the Definitions and Variables of a pool's CheckSimulation. r is what the checks run.
func (c *compiler) describePoolChecks(p *program.Pool, source *hclspec.Block, r reachable) {
	used := usedBlocks{}
	c.useClient(used, p.Client, r)
	if client := c.Blocks["client"][p.Client.Name]; client != nil {
		// The checks use the client's state and defaults, but run none of its actions or invariants.
		used[client.Address()] = without(client, "on_start", "on_stop", "background", "invariant", "shared", "sensitive")
	}
	for _, client := range p.CheckSimulation.Shared {
		c.useClient(used, client, reachableFromClient(client))
	}
	p.CheckSimulation.Definitions = c.describeAll(used)
	p.CheckSimulation.Variables = c.variablesRead(source, used)
}

// variablesRead returns the variables that the blocks read, directly or through locals, and whether each is sensitive.
// The values of modules are there under their addresses.
func (c *compiler) variablesRead(source *hclspec.Block, used usedBlocks) map[string]bool {
	var expressions []hcl.Expression
	for queue := append(slices.Collect(maps.Values(used)), source); len(queue) > 0; queue = queue[1:] {
		for _, attr := range queue[0].Arguments {
			expressions = append(expressions, attr.Expr)
		}
		queue = append(queue, queue[0].Blocks...)
	}
	read, isSensitive := c.Config.ModuleSensitivity(expressions...), c.Config.VariableSensitivity()
	for _, name := range c.Config.VariablesRead(expressions...) {
		read[name] = isSensitive[name]
	}
	return read
}

// secretHeader matches the name of a credential header in the text of a whole map.
var secretHeader = regexp.MustCompile(`(?i)authorization|cookie`)

// usedBlocks holds blocks by address.
type usedBlocks map[string]*hclspec.Block

// useClient adds a client, and the behaviors, actions and providers in r.
func (c *compiler) useClient(used usedBlocks, client *program.Client, r reachable) {
	use := func(blockType, name string) {
		if b := c.Blocks[blockType][name]; b != nil {
			used[b.Address()] = b
		}
	}
	use("client", client.Name)
	for _, name := range r.behaviorNames() {
		use("behavior", name)
		c.useNamedClient(used, c.Blocks["behavior"][name])
	}
	for _, a := range r.actions {
		use("action", a.Name)
		if a.Provider != nil {
			c.useProvider(used, a.Provider)
		}
	}
}

// useNamedClient adds the defaults of the client that a behavior names. A module's behavior keeps them when it runs for
// another client.
func (c *compiler) useNamedClient(used usedBlocks, behavior *hclspec.Block) {
	if behavior == nil {
		return
	}
	if named, _ := c.clientOf(behavior); named != nil && used[named.Address()] == nil {
		defaults := *named
		defaults.Arguments, defaults.Blocks = nil, named.Nested("defaults")
		used[named.Address()] = &defaults
	}
}

// useProvider adds a provider's block, or an empty block if the configuration has none for the provider.
func (c *compiler) useProvider(used usedBlocks, p *program.Provider) {
	implied := &hclspec.Block{Type: "provider", Labels: []string{p.Type}}
	used["provider."+p.Name] = cmp.Or(c.Blocks["provider"][p.Name], implied)
}

func (c *compiler) describeAll(used usedBlocks) (definitions []program.Definition) {
	for _, name := range decode.SortedKeys(used) {
		definitions = append(definitions, program.Definition{Address: name, Settings: c.describe("", used[name], nil)})
	}
	return definitions
}

// describe flattens a block into settings, in the order written. prefix is the path of a nested block, and fields is
// its schema if a provider defines it.
func (c *compiler) describe(prefix string, b *hclspec.Block, fields []schema.Field) (settings []program.Setting) {
	if len(b.Labels) > 0 { // a block that a provider defines has no labels, whatever its type
		fields = c.ProviderFields(b)
	}
	switch {
	case b.Type == "action" && prefix == "":
		settings = append(settings, program.NewSetting("type", b.Labels[0]))
	case b.Type == "behavior" && len(b.Blocks) > 0: // the order of the other steps does not matter
		settings = append(settings, program.NewSetting("start", b.Blocks[0].Address()))
	}
	bySource := func(x, y *hcl.Attribute) int { return diagnostics.CompareRanges(x.Range, y.Range) }
	for _, attr := range slices.SortedFunc(maps.Values(b.Arguments), bySource) {
		settings = append(settings, c.describeArgument(prefix+attr.Name, attr.Expr, argjson.FieldNamed(fields, attr.Name))...)
	}
	return append(settings, c.describeNested(prefix, b, fields)...)
}

func (c *compiler) describeNested(prefix string, b *hclspec.Block, fields []schema.Field) []program.Setting {
	var settings []program.Setting
	count := map[string]int{}
	for _, n := range b.Blocks {
		name, f := n.Type, argjson.FieldNamed(fields, n.Type)
		switch {
		case n.Type == "mock" && b.Type == "action":
			continue // a mock changes nothing that a run sends
		case n.Name() != "":
			name = n.Address()
		case n.Type == "branch", f != nil && f.Type.Kind == schema.List:
			name = fmt.Sprintf("%s[%d]", n.Type, count[n.Type])
			count[n.Type]++
		}
		inner := c.describe(prefix+name+".", n, decode.FieldsInside(f))
		if len(inner) == 0 {
			inner = []program.Setting{program.NewSetting(prefix+name, "{}")}
		}
		for _, s := range inner {
			if f != nil && f.Sensitive {
				s.Text = redact.Masked
			}
			settings = append(settings, s)
		}
	}
	return settings
}

// describeArgument returns one setting for an argument, or one for each entry of a provider's map, so that one secret
// header does not hide the others. f is nil for simload's own arguments.
func (c *compiler) describeArgument(name string, e hcl.Expression, f *schema.Field) []program.Setting {
	isMap := f != nil && f.Type.Kind == schema.Map
	if isMap && !decode.HasSensitiveField(f) && !c.readsSecretKeys(e) {
		if entries, ok := c.SplitObject(e); ok && len(entries) > 0 {
			var settings []program.Setting
			for _, entry := range entries {
				s := c.describeValue(name+"."+entry.Name, entry.Value, f.Segments)
				if redact.IsCredentialHeader(entry.Name) {
					s.Text = redact.Masked
				}
				settings = append(settings, s)
			}
			return settings
		}
	}
	s := c.describeValue(name, e, f != nil && f.Segments)
	isSecret := f == nil && c.assignsSecretConstant(name, e) || f != nil && decode.HasSensitiveField(f)
	if isSecret || isMap && secretHeader.MatchString(s.Text) {
		s.Text = redact.Masked
	}
	return []program.Setting{s}
}

// assignsSecretConstant reports whether a `state` or `set` argument gives sensitive state a non-null constant.
func (c *compiler) assignsSecretConstant(name string, e hcl.Expression) bool {
	if name != "state" && name != "set" && name != "on_message.set" {
		return false
	}
	entries, _ := c.SplitObject(e)
	return slices.ContainsFunc(entries, func(entry decode.Entry) bool {
		v, constant := c.Fold(entry.Value)
		return c.sensitiveNames[entry.Name] && constant && !v.IsNull()
	})
}

// readsSecretKeys reports whether the keys of a map, and not only its values, are sensitive.
func (c *compiler) readsSecretKeys(e hcl.Expression) bool {
	v, ok := c.Fold(e)
	return ok && v.IsMarked()
}

// describeValue returns the setting for an expression. Its digest covers the constants and files that e reads. With
// escapePath, e is a URL's path, whose interpolated values are escaped.
func (c *compiler) describeValue(name string, e hcl.Expression, escapePath bool) program.Setting {
	s := program.Setting{Name: name}
	var digestInputs []string
	if text, secret, ok := c.constantText(e, escapePath); ok {
		s.Text, digestInputs = text, []string{text}
		if secret {
			s.Text = redact.Masked
		}
	} else {
		s.Text = c.SourceText(e)
		digestInputs = append([]string{s.Text}, c.valuesRead(e)...)
		if name == "condition" {
			s.Text = c.ConditionText(e)
		}
	}
	var files []string
	for file, sum := range c.files {
		if file.at.Overlaps(e.Range()) {
			files = append(files, file.name+sum)
		}
	}
	slices.Sort(files)
	s.Text = redact.URLPasswords(s.Text)
	s.Digest = program.Digest(append(digestInputs, files...)...)
	return s
}

func (c *compiler) constantText(e hcl.Expression, escapePath bool) (text string, secret, ok bool) {
	scope := c.ConstantScope()
	x, diags := decode.CompilerFor(escapePath)(e, &scope)
	if diags.HasErrors() {
		return "", false, false
	}
	v, ok := x.Constant()
	return v.String(), x.Sensitive(), ok
}

// valuesRead returns the variables, locals and files that e reads, as JSON.
func (c *compiler) valuesRead(e hcl.Expression) []string {
	var values []string
	for _, v := range c.ConstantsRead(e) {
		v, _ = v.UnmarkDeep()
		if converted, err := expr.FromCty(hclspec.ReferencesAsText(v)); err == nil {
			values = append(values, converted.String())
		}
	}
	for _, call := range syntax.Calls(e, syntax.FileFunctions...) {
		if len(call.Args) > 0 {
			// Use the file's content in place of the call's result, since its other arguments may vary.
			content := *call
			content.Name, content.Args = "filebase64", call.Args[:1]
			text, _, _ := c.constantText(&content, false)
			values = append(values, text)
		}
	}
	return values
}

// maskSettings masks sim's secrets in the text of blockSettings, sim's definitions and its populations' settings.
func maskSettings(sim *program.Simulation, blockSettings []program.Setting) {
	lists, secrets := [][]program.Setting{blockSettings}, redact.DropShort(sim.Secrets)
	for _, d := range sim.Definitions {
		lists = append(lists, d.Settings)
	}
	for _, p := range sim.Populations {
		lists = append(lists, p.Settings)
	}
	for _, settings := range lists {
		for i, s := range settings {
			found := redact.CredentialValues(s.Text)
			for _, secret := range secrets {
				if strings.Contains(s.Text, secret) {
					found = append(found, secret)
				}
			}
			if len(found) > 0 {
				settings[i].Text = redact.Values(s.Text, found)
			}
		}
	}
}
