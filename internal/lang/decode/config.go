package decode

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/rule"
)

// BlocksOfType returns the top-level blocks of one type, sorted by name.
func (d *Decoder) BlocksOfType(blockType string) []*hclspec.Block {
	return slices.SortedFunc(maps.Values(d.Blocks[blockType]), func(a, b *hclspec.Block) int {
		return cmp.Compare(a.Name(), b.Name())
	})
}

// FindBlock returns a top-level block, or reports that there is none and returns nil.
func (d *Decoder) FindBlock(blockType, name string, at hcl.Range) *hclspec.Block {
	b := d.Blocks[blockType][name]
	if b == nil && !d.Config.Incomplete {
		d.Errorf(at, "Unknown "+blockType, "There is no %s named %q.%s", blockType, name, suggest.HintFromKeys(name, d.Blocks[blockType]))
	}
	return b
}

// isShared is false for a client whose `shared` is not known; see mayBeShared.
func (d *Decoder) IsShared(client *hclspec.Block) bool {
	if client == nil {
		return false
	}
	defer d.UseConstants(d.Global)()
	v, _ := d.ConstantArgument(client, "shared", rule.OrNull(rule.Bool))
	shared, _ := v.AsBool()
	return shared
}

func (d *Decoder) MayBeShared(client *hclspec.Block) bool {
	e := client.Expr("shared")
	if e == nil {
		return client.Incomplete
	}
	_, known := d.Fold(e)
	return !known || d.IsShared(client)
}

// sharedNames lists the clients that are shared, or may be.
func (d *Decoder) SharedNames() []string {
	return slices.DeleteFunc(SortedKeys(d.Blocks["client"]), func(name string) bool { return !d.MayBeShared(d.Blocks["client"][name]) })
}

// providerOf returns the provider in the type of an action or defaults block, or in a check's uses.
func ProviderOf(block *hclspec.Block) string {
	provider, _, _ := strings.Cut(cmp.Or(block.Uses, block.Labels[0]), "_")
	return provider
}

// notifyFields marks the address of a webhook as a secret.
var NotifyFields = []schema.Field{{Name: "url", Sensitive: true}}

func (d *Decoder) ProviderFields(b *hclspec.Block) []schema.Field {
	switch {
	case b.Type == "notify":
		return NotifyFields
	case b.Type == "check" && b.Uses != "":
		return d.CheckFields(b)
	case len(b.Labels) == 0:
	case b.Type == "provider" && d.Schemas[b.Labels[0]] != nil:
		return d.Schemas[b.Labels[0]].Settings.Args
	case b.Type == "action" || b.Type == "defaults":
		if name, kind, _ := strings.Cut(b.Labels[0], "_"); d.Schemas[name] != nil {
			return d.Schemas[name].Actions[kind].Args
		}
	}
	return nil
}

// checkFields describes a check's with as one argument, so that its secrets can be found.
func (d *Decoder) CheckFields(check *hclspec.Block) []schema.Field {
	provider, name, _ := strings.Cut(check.Uses, "_")
	if s := d.Schemas[provider]; s != nil {
		return []schema.Field{{Name: "with", Type: schema.Type{Kind: schema.Object, Fields: s.Checks[name].Args}}}
	}
	return nil
}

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

func HasSensitiveField(f *schema.Field) bool {
	return f.Sensitive || slices.ContainsFunc(FieldsInside(f), func(inner schema.Field) bool { return HasSensitiveField(&inner) })
}

func SortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
func Indexed(name string, i int) string         { return fmt.Sprintf("%s[%d]", name, i) }

func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}
