package hclspec

import "github.com/hashicorp/hcl/v2"

// Address returns the block's type and name, such as "action.login".
func (b *Block) Address() string { return b.Type + "." + b.Name() }

// Expr returns the expression of an argument, or nil if the block does not have the argument.
func (b *Block) Expr(name string) hcl.Expression {
	if attr := b.Arguments[name]; attr != nil {
		return attr.Expr
	}
	return nil
}

// Nested returns the nested blocks of one type, in the order written.
func (b *Block) Nested(blockType string) (found []*Block) {
	for _, nested := range b.Blocks {
		if nested.Type == blockType {
			found = append(found, nested)
		}
	}
	return found
}
