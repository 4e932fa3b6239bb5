package hclspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// moduleFile is a file as one instance of a module has parsed it.
type moduleFile struct {
	// name is the file's FS path.
	name     string
	instance *instance
}

// Files returns the parsed files by name, for printing diagnostics with their source. See Locate.
func (c *Config) Files() map[string]*hcl.File { return maps.Clone(c.files) }

// RealRange returns a range with the name of its file. In a module, a range's Filename also names the instance, as in
// "module.shop: ../shop/main.sim.hcl", so that ranges tell the instances apart.
func (c *Config) RealRange(at hcl.Range) hcl.Range {
	if file, inModule := c.moduleFiles[at.Filename]; inModule {
		at.Filename = file.name
	}
	return at
}

// FileText returns the text of the file that a range is in.
func (c *Config) FileText(at hcl.Range) []byte { return c.files[c.RealRange(at).Filename].Bytes }

// ModuleAt returns what starts the full names of the blocks in the module that a range is in, such as "shop.". It is ""
// outside any module.
func (c *Config) ModuleAt(at hcl.Range) string {
	if file, inModule := c.moduleFiles[at.Filename]; inModule {
		return file.instance.prefix
	}
	return ""
}

// Bodies returns the syntax trees of the configuration's own files, of each module's instances, and of the blocks that
// dynamic blocks generated.
func (c *Config) Bodies() []*hclsyntax.Body {
	return c.bodies
}

// Locate prepares diagnostics for users. One in a module gets the name of the module's file, and says which module
// blocks lead there. If several instances of a module block have the same problem, only the first is kept.
func (c *Config) Locate(diags hcl.Diagnostics) (located hcl.Diagnostics) {
	type problem struct {
		at            hcl.Range
		summary, call string
	}
	first, instances := map[problem]*hcl.Diagnostic{}, map[problem]map[*instance]bool{}
	for _, d := range diags {
		if d.Subject == nil || c.moduleFiles[d.Subject.Filename].instance == nil {
			located = append(located, d)
			continue
		}
		m, moved := c.moduleFiles[d.Subject.Filename].instance, *d
		var calls []hcl.Range
		for inner := m; inner.call != nil; inner = inner.call.parent {
			calls = slices.Insert(calls, 0, c.RealRange(inner.call.block.Range))
		}
		moved.Subject = c.RealRange(*d.Subject).Ptr()
		if d.Context != nil {
			moved.Context = c.RealRange(*d.Context).Ptr()
		}
		moved.Detail = strings.ReplaceAll(d.Detail, m.fileName(""), "") + describeCalls(m.address, calls)
		key := problem{*moved.Subject, d.Summary, fmt.Sprint(calls)}
		if first[key] == nil {
			first[key], instances[key] = &moved, map[*instance]bool{m: true}
			located = append(located, &moved)
		} else if len(instances[key]) == 1 && instances[key][m] {
			located = append(located, &moved)
		}
		instances[key][m] = true
	}
	for key, d := range first {
		if count := len(instances[key]); count > 1 {
			d.Detail += fmt.Sprintf(" %d of its instances have this problem.", count)
		}
	}
	return located
}
