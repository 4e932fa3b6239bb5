package compile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// secretHeader finds such a header in the text of a whole map.
var secretHeader = regexp.MustCompile(`(?i)authorization|cookie`)

// usedBlocks holds blocks by address.
type usedBlocks map[string]*hclspec.Block

// useClient adds a client and all that it reaches.
func (c *compiler) useClient(used usedBlocks, client *program.Client, r reachable) {
	use := func(blockType, name string) {
		if b := c.Blocks[blockType][name]; b != nil {
			used[b.Address()] = b
		}
	}
	use("client", client.Name)
	for _, name := range r.behaviorNames() {
		use("behavior", name)
	}
	for _, a := range r.actions {
		use("action", a.Name)
		if a.Provider != nil {
			c.useProvider(used, a.Provider)
		}
	}
}

// useProvider adds a provider's block, which is empty if it is only implied.
func (c *compiler) useProvider(used usedBlocks, p *program.Provider) {
	used["provider."+p.Address] = cmp.Or(c.Blocks["provider"][p.Address], &hclspec.Block{Type: "provider", Labels: []string{p.Type}})
}

// ownBlocks returns the blocks in a simulation, other than its populations.
func ownBlocks(sim *hclspec.Block) usedBlocks {
	own := usedBlocks{}
	for _, b := range sim.Blocks {
		if b.Type != "population" {
			own[strings.TrimSuffix(b.Address(), ".")] = b
		}
	}
	return own
}

func (c *compiler) describeAll(used usedBlocks) (definitions []program.Definition) {
	for name, b := range used {
		definitions = append(definitions, program.Definition{Address: name, Settings: c.describe("", b, nil)})
	}
	return definitions
}

// definitions describes the blocks that a simulation uses, sorted by address.
func (c *compiler) definitions(sim *program.Simulation, source *hclspec.Block) []program.Definition {
	own, used := ownBlocks(source), usedBlocks{}
	definitions := c.describeAll(own)
	for _, t := range sim.Thresholds {
		if t.IsDefault() {
			settings := []program.Setting{plainSetting("condition", t.Source)}
			definitions = append(definitions, program.Definition{Address: "threshold." + t.Name, Settings: settings})
		}
	}
	defer c.UseConstants(c.Global)() // only its own blocks see the simulation's each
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
	return sortDefinitions(append(definitions, c.describeAll(used)...))
}

func sortDefinitions(definitions []program.Definition) []program.Definition {
	slices.SortFunc(definitions, func(x, y program.Definition) int { return cmp.Compare(x.Address, y.Address) })
	return definitions
}

func plainSetting(name, text string) program.Setting {
	return program.Setting{Name: name, Text: text, Digest: decode.Digest(text)}
}

// describe flattens a block into settings, in the order written. Its parent's
// schema gives the fields of a block that a provider defines.
func (c *compiler) describe(prefix string, b *hclspec.Block, fields []schema.Field) []program.Setting {
	var settings []program.Setting
	switch b.Type {
	case "provider":
		if prefix == "" && c.Schemas[b.Labels[0]] != nil {
			fields = c.Schemas[b.Labels[0]].Settings.Args
		}
	case "action", "defaults":
		if len(b.Labels) > 0 {
			if name, kind, _ := strings.Cut(b.Labels[0], "_"); c.Schemas[name] != nil {
				fields = c.Schemas[name].Actions[kind].Args
			}
			if prefix == "" {
				settings = append(settings, plainSetting("type", b.Labels[0]))
			}
		}
	case "check":
		if b.Uses != "" {
			fields = c.CheckFields(b)
		}
	case "notify":
		if prefix == "" {
			fields = decode.NotifyFields
		}
	case "behavior":
		if len(b.Blocks) > 0 { // the order of steps matters only here
			settings = append(settings, plainSetting("start", b.Blocks[0].Address()))
		}
	}
	for _, attr := range slices.SortedFunc(maps.Values(b.Arguments), func(x, y *hcl.Attribute) int { return diagnostics.CompareRanges(x.Range, y.Range) }) {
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
			continue // it changes nothing that is sent
		case n.Name() != "":
			name = n.Address()
		case n.Type == "branch", f != nil && f.Type.Kind == schema.List:
			name = decode.Indexed(n.Type, count[n.Type])
			count[n.Type]++
		}
		inner := c.describe(prefix+name+".", n, decode.FieldsInside(f))
		if len(inner) == 0 {
			inner = []program.Setting{plainSetting(prefix+name, "{}")}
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

// describeArgument gives a provider's map one setting for each entry, so that
// one secret header does not hide the others. f is nil for simload's own arguments.
func (c *compiler) describeArgument(name string, e hcl.Expression, f *schema.Field) []program.Setting {
	isMap := f != nil && f.Type.Kind == schema.Map
	if isMap && !decode.HasSensitiveField(f) && !c.readsSecretKeys(e) {
		if entries, ok := c.SplitObject(e); ok && len(entries) > 0 {
			var settings []program.Setting
			for _, en := range entries {
				s := c.describeValue(name+"."+en.Name, en.Value, f.Segments)
				if redact.IsCredentialHeader(en.Name) {
					s.Text = redact.Masked
				}
				settings = append(settings, s)
			}
			return settings
		}
	}
	s := c.describeValue(name, e, f != nil && f.Segments)
	if f != nil && decode.HasSensitiveField(f) || isMap && secretHeader.MatchString(s.Text) || f == nil && c.assignsSecretConstant(name, e) {
		s.Text = redact.Masked
	}
	return []program.Setting{s}
}

// assignsSecretConstant reports whether a client's state or an action's set gives a
// sensitive name a constant, other than null.
func (c *compiler) assignsSecretConstant(name string, e hcl.Expression) bool {
	if name != "state" && name != "set" && name != "on_message.set" {
		return false
	}
	entries, _ := c.SplitObject(e)
	return slices.ContainsFunc(entries, func(en decode.Entry) bool {
		v, constant := c.Fold(en.Value)
		return c.sensitiveNames[en.Name] && constant && !v.IsNull()
	})
}

// readsSecretKeys reports whether the keys of a map, and not only its values,
// are sensitive.
func (c *compiler) readsSecretKeys(e hcl.Expression) bool {
	v, ok := c.Fold(e)
	return ok && v.IsMarked()
}

func (c *compiler) describeValue(name string, e hcl.Expression, segments bool) program.Setting {
	s := program.Setting{Name: name}
	var meaning []string
	if text, secret, ok := c.constantText(e, segments); ok {
		s.Text, meaning = text, []string{text}
		if secret {
			s.Text = redact.Masked
		}
	} else {
		s.Text = c.SourceText(e)
		meaning = append([]string{s.Text}, c.valuesRead(e)...)
	}
	var files []string
	for file, sum := range c.files {
		if file.at.Overlaps(e.Range()) {
			files = append(files, file.name+sum)
		}
	}
	slices.Sort(files)
	s.Text = redact.URLPasswords(s.Text)
	s.Digest = decode.Digest(append(meaning, files...)...)
	return s
}

func (c *compiler) constantText(e hcl.Expression, segments bool) (text string, secret, ok bool) {
	scope := c.Scope("", 0)
	x, diags := decode.CompilerFor(segments)(e, &scope)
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
		if converted, err := expr.FromCty(v); err == nil {
			values = append(values, converted.String())
		}
	}
	syntax.Visit(e, func(n hclsyntax.Node) {
		if call, ok := n.(*hclsyntax.FunctionCallExpr); ok && slices.Contains(syntax.FileFunctions, call.Name) && len(call.Args) > 0 {
			// The file's bytes stand for the call, whose other arguments may not be known yet.
			content := *call
			content.Name, content.Args = "filebase64", call.Args[:1]
			text, _, _ := c.constantText(&content, false)
			values = append(values, text)
		}
	})
	return values
}

// maskDefinitions hides, in what a plan shows, the secrets that stand in other places than their own.
func maskDefinitions(definitions []program.Definition, secrets []string) {
	secrets = redact.DropShort(secrets)
	for _, d := range definitions {
		for i, s := range d.Settings {
			shown := redact.CredentialValues(s.Text)
			for _, secret := range secrets {
				if strings.Contains(s.Text, secret) {
					shown = append(shown, secret)
				}
			}
			if len(shown) > 0 {
				d.Settings[i].Text = redact.Values(s.Text, shown)
			}
		}
	}
}
