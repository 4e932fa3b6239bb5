package compile

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/program"
)

// validationKey tells apart the versions of a block that different clients make.
type validationKey struct {
	at                 hcl.Range
	constants, varying string
	role               schema.Role
}

func (c *compiler) addValidation(p *program.Provider, args *program.Arguments) {
	key := validationKey{args.Locations[program.PathKey(nil)].Range, string(args.ProviderBlock.Constants), program.PathKey(args.ProviderBlock.Varying), args.ProviderBlock.Role}
	if !args.HasErrors && !c.hasValidation[key] {
		c.hasValidation[key] = true
		check := program.Validation{Provider: p, Block: args.ProviderBlock, Args: args}
		if s := p.Settings; s != nil && s != args && !s.HasErrors {
			check.Block.Settings = &s.ProviderBlock
		}
		c.validations = append(c.validations, check)
	}
}
