package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// bindShared reports whether every client that e reads is ready to be read.
func (c *compiler) bindShared(e hcl.Expression, s *expr.Scope) bool {
	ready := true
	for _, t := range e.Variables() {
		if s.Allow&expr.Param == 0 && t.RootName() == "param" {
			if in := c.current; in.checkedPool != "" && len(in.starting) == 0 {
				c.Errorf(t.SourceRange(), "Not available here", "The checks of %s use this, and they run outside any simulation, so it cannot read params. Use a variable.", in.checkedPool)
			} else {
				c.Errorf(t.SourceRange(), "Not available here", "%s is shared between simulations, so it cannot read one's params. Use a variable.", s.Client)
			}
			ready = false
		}
		if name, ok := syntax.NameAt(t, 1); ok && t.RootName() == "client" {
			ready = c.readShared(name, t.SourceRange()) && ready
		}
	}
	s.Shared = c.current.shared
	return ready
}

func (c *compiler) readShared(name string, at hcl.Range) bool {
	in, block := c.current, c.Blocks["client"][name]
	switch i := slices.Index(in.starting, name); {
	case block == nil && c.Config.Incomplete:
	case block == nil:
		c.Errorf(at, "Unknown shared client", "There is no shared client named %q.%s", name, suggest.Hint(name, c.SharedNames()))
	case !c.MayBeShared(block):
		c.Errorf(at, "Client is not shared", "Only a client with shared = true can be read by others. A client reads its own state as state.NAME.")
	case i >= 0:
		c.Errorf(at, "Shared clients in a circle", "A shared client starts after those that it reads, so client.%s -> client.%s could never start. A client reads its own state as state.NAME.",
			strings.Join(in.starting[i:], " -> client."), name)
	case c.IsShared(block):
		return !c.bind(in, block).base.AnyState
	}
	return false
}

// compileShared gives a shared client its place in the simulation, after those that it reads.
func (b *binding) compileShared() {
	in := b.in
	b.base.Allow &^= expr.Param
	in.starting = append(in.starting, b.block.Name())
	b.compileClient("action")
	b.checkItemUse(itemSource{reason: b.block.Address() + " is shared, and leases nothing. Read a variable"}, b.client, reachableFromClient(b.client))
	in.starting = in.starting[:len(in.starting)-1]
	in.sim.Shared = append(in.sim.Shared, b.client)
	in.shared = append(in.shared, expr.SharedClient{Name: b.client.Name, State: b.client.StateNames})
}

// declareSensitive marks the state names that are sent as credentials, and those that the client lists as sensitive.
func (b *binding) declareSensitive() {
	for _, name := range b.client.StateNames {
		paths := b.secrets.Credentials().State[name]
		isWhole := slices.ContainsFunc(paths, func(p program.Path) bool { return len(p) == 0 })
		b.client.Sensitive, b.client.Credentials = append(b.client.Sensitive, isWhole), append(b.client.Credentials, paths)
		b.client.Origins = append(b.client.Origins, b.secrets.StateOrigins()[name])
		b.sensitiveNames[name] = b.sensitiveNames[name] || isWhole
	}
	e := b.block.Expr("sensitive")
	if e == nil || b.IsNull(e) {
		return
	}
	elements, ok := b.SplitList(e)
	if !ok {
		b.ReportWrongShape("sensitive", e, b.Scope("", 0), `a list of state names, such as ["token"]`)
	}
	for _, element := range elements {
		v, known := b.Constant("sensitive", element, b.isStateName)
		name, _ := v.AsString()
		if slot := slices.Index(b.client.StateNames, name); known && slot >= 0 {
			b.client.Sensitive[slot], b.sensitiveNames[name] = true, true
		}
	}
}

func (b *binding) isStateName(v value.Value) error {
	name, err := v.AsString()
	if err == nil && !b.base.AnyState && !slices.Contains(b.client.StateNames, name) {
		return fmt.Errorf("%s declares no state named %q, only %q", b.block.Address(), name, b.client.StateNames)
	}
	return err
}
