package compile

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// compileProviders compiles the provider blocks, and the providers that actions and checks imply, sorted by name.
func (c *compiler) compileProviders() []*program.Provider {
	blocks := maps.Collect(maps.All(c.Blocks["provider"]))
	for _, b := range c.blocksAndChecks() {
		if name := impliedProvider(b); name != "" && blocks[name] == nil {
			// Add an empty block, located at the first action or check that needs it.
			at := b.LabelRanges[0]
			if b.Uses != "" {
				at = b.Expr("uses").Range()
			}
			blocks[name] = &hclspec.Block{
				Type: "provider", Labels: []string{name}, Range: at, LabelRanges: []hcl.Range{at}, Incomplete: c.Config.Incomplete,
			}
		}
	}
	var providers []*program.Provider
	for _, name := range decode.SortedKeys(blocks) {
		b := blocks[name]
		p := &program.Provider{Name: name, Type: b.Labels[0]}
		s := c.Schemas[p.Type]
		if s == nil {
			c.reportUnknownProvider(b)
			continue
		}
		scope := c.Scope(b.Address(), expr.Environment)
		p.Settings = c.compileArguments("", s.Settings.Args, []argumentBlock{{block: b, scope: scope}}, true)
		c.secrets.MarkArguments(p.Settings)
		c.providers[name] = p
		c.addValidation(p, p.Settings)
		providers = append(providers, p)
	}
	return providers
}

// reportUnknownProvider reports a provider block, written or implied, that has no schema.
func (c *compiler) reportUnknownProvider(b *hclspec.Block) {
	name := b.Labels[0]
	remedy := suggest.Hint(name, decode.SortedKeys(c.Schemas)) +
		" If it is not built in, add it to required_providers in a simload block, and run simload init."
	if slices.ContainsFunc(c.Config.RequiredProviders(), func(p hclspec.RequiredProvider) bool { return p.Name == name }) {
		remedy = " It is in required_providers, and simload init installs it."
	} else if name == "proxy" {
		remedy = " simload's own proxy has no provider block or actions: declare it with a dependency block."
	}
	c.Errorf(b.LabelRanges[0], "Unknown provider", "There is no provider named %q.%s", name, remedy)
}

// blocksAndChecks returns the top-level blocks, and then the pools' checks.
func (c *compiler) blocksAndChecks() []*hclspec.Block {
	blocks := slices.Clone(c.Config.Blocks)
	for _, pool := range c.BlocksOfType("pool") {
		blocks = append(blocks, pool.Nested("check")...)
	}
	return blocks
}

// impliedProvider returns the provider type of an action or a check that selects no alias, or "".
func impliedProvider(b *hclspec.Block) string {
	if b.Uses == "" && (b.Type != "action" || b.Labels[0] == hclspec.SetAction) {
		return ""
	}
	if e := b.Expr("provider"); e != nil && hcl.ExprAsKeyword(e) != decode.ProviderOf(b) {
		return ""
	}
	return decode.ProviderOf(b)
}

// selectProvider returns the provider block that an action or a check uses, or nil after an error.
func (c *compiler) selectProvider(action *hclspec.Block) *program.Provider {
	providerType, e := decode.ProviderOf(action), action.Expr("provider")
	if e == nil || hcl.ExprAsKeyword(e) == providerType {
		return c.providers[providerType]
	}
	_, alias, ok := c.Reference(e, providerType)
	if !ok {
		return nil
	}
	return c.providerNamed(providerType+"."+alias, e.Range())
}

// providerNamed returns the provider with a name such as "http.other", or reports an error at `at` and returns nil.
func (c *compiler) providerNamed(name string, at hcl.Range) *program.Provider {
	if c.providers[name] == nil {
		c.FindBlock("provider", name, at)
	}
	return c.providers[name]
}

// findOperation returns the schema for the type of an action or defaults block, or nil if there is none.
func (c *compiler) findOperation(block *hclspec.Block) *schema.Operation {
	actionType, at := block.Labels[0], block.LabelRanges[0]
	provider, name, _ := strings.Cut(actionType, "_")
	s := c.Schemas[provider]
	if s == nil {
		// compileProviders has already reported an unknown provider that some block needs.
		needsProvider := func(b *hclspec.Block) bool {
			return impliedProvider(b) == provider || b.Type == "provider" && b.Labels[0] == provider
		}
		if !c.Config.Incomplete && !slices.ContainsFunc(c.blocksAndChecks(), needsProvider) {
			c.Errorf(at, "Unknown action type", "No action is of the type %q.%s", actionType, c.actionTypeHint(actionType))
		}
		return nil
	}
	op, ok := s.Actions[name]
	if !ok {
		c.Errorf(at, "Unknown action type", "The provider %q has no action of the type %q.%s",
			provider, actionType, c.actionTypeHint(actionType))
		return nil
	}
	op.Name = name
	return &op
}

func (c *compiler) actionTypeHint(unknown string) string {
	types := []string{hclspec.SetAction}
	for provider, s := range c.Schemas {
		for name := range s.Actions {
			types = append(types, provider+"_"+name)
		}
	}
	return suggest.Hint(unknown, types)
}

// findCheckOperation returns the schema of the provider's check that `uses` names, or nil after an error.
func (c *compiler) findCheckOperation(block *hclspec.Block) *schema.Operation {
	if block.Uses == "" {
		return nil
	}
	provider, name, _ := strings.Cut(block.Uses, "_")
	s := c.Schemas[provider]
	if s == nil {
		c.selectProvider(block) // reports an undeclared alias; compileProviders has reported an unknown provider
		return nil
	}
	op, ok := s.Checks[name]
	if !ok {
		var known []string
		for name := range s.Checks {
			known = append(known, provider+"_"+name)
		}
		c.Errorf(block.Expr("uses").Range(), "Unknown check", "The provider %q has no check named %q.%s", provider,
			block.Uses, suggest.Hint(block.Uses, known))
		return nil
	}
	op.Name = name
	return &op
}

// validationKey identifies a block with its arguments, which may differ from client to client through their defaults.
type validationKey struct {
	at                 hcl.Range
	constants, varying string
	role               schema.Role
}

func (c *compiler) addValidation(p *program.Provider, args *program.Arguments) {
	at := args.Locations[program.PathKey(nil)].Range
	key := validationKey{at, string(args.Block.Constants), program.PathKey(args.Block.Varying), args.Block.Role}
	if args.HasErrors || c.hasValidation[key] {
		return
	}
	c.hasValidation[key] = true
	validation := program.Validation{Provider: p, Block: args.Block, Args: args}
	if s := p.Settings; s != nil && s != args && !s.HasErrors {
		validation.Block.Settings = &s.Block
	}
	c.validations = append(c.validations, validation)
}
