package compile

import (
	"github.com/simload/simload/internal/model"
)

// Dependency is a proxy that the service under test is pointed at.
type Dependency = model.Dependency

// Dependency returns the dependency of that name, or nil.
func (p *Program) Dependency(name string) *Dependency {
	for _, d := range p.Dependencies {
		if d.Name == name {
			return d
		}
	}
	return nil
}

// compileDependencies leaves Listen or Upstream empty where it is unknown or has an error.
func (c *compiler) compileDependencies() (all []*Dependency) {
	for _, b := range c.all("dependency") {
		d := &Dependency{Name: b.Name(), Listen: c.text(b, "listen", isString), Upstream: c.text(b, "upstream", isWebAddress)}
		c.dependencies[d.Name] = d
		all = append(all, d)
	}
	return all
}
