package compile

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// compileDependencies adds the dependencies to p. Listen or Upstream is empty if it is unknown or invalid.
func (c *compiler) compileDependencies(p *program.Program) {
	p.DependencySettings = map[string][]program.Setting{}
	for _, b := range c.BlocksOfType("dependency") {
		d := &program.Dependency{Name: b.Name(), PreserveHost: c.Bool(b, "preserve_host")}
		d.Listen = c.dependencyAddress(b, "listen", isListenAddress)
		d.Upstream = c.dependencyAddress(b, "upstream", isUpstream)
		if strings.HasPrefix(d.Listen, ":") {
			d.Listen = "127.0.0.1" + d.Listen
		}
		if other := listenerAt(p.Dependencies, listenEndpoint(d)); other != nil {
			c.Errorf(b.Expr("listen").Range(), "Port used twice",
				"dependency.%s listens on %s already. Give each dependency a port of its own.", other.Name, other.Listen)
		}
		c.compileUpstreamTLS(d, b)
		p.Dependencies = append(p.Dependencies, d)
		p.DependencySettings[d.Name] = c.describeRest("", b)
	}
	for _, d := range p.Dependencies {
		c.checkLoop(d, p.Dependencies)
	}
}

// dependencyAddress returns a dependency's `listen` or `upstream`, or "". Plans and reports print both.
func (c *compiler) dependencyAddress(b *hclspec.Block, name string, check rule.Func) string {
	return c.PublicText(name, b.Expr(name), check, "Sensitive address", "is shown in plans and results, so it cannot be "+
		"sensitive. The proxy passes on the credentials that the service sends.")
}

func (c *compiler) compileUpstreamTLS(d *program.Dependency, source *hclspec.Block) {
	for _, b := range source.Nested("tls") {
		if strings.HasPrefix(strings.ToLower(d.Upstream), "http:") {
			c.Errorf(b.Range, "TLS for a plain upstream", "The tls block says how to reach upstream, which must then start "+
				"with https://. The proxy itself listens without TLS.")
		}
		layers := []argumentBlock{{block: b, scope: c.Scope(source.Address(), 0)}}
		args := c.compileArguments("", decode.TLSFields, layers, true)
		d.TLS = string(args.Block.Constants)
	}
}

// checkLoop reports a dependency whose upstream leads back to its own proxy, directly or through other proxies.
func (c *compiler) checkLoop(d *program.Dependency, dependencies []*program.Dependency) {
	next := d
	for range dependencies {
		next = listenerAt(dependencies, parseEndpoint(next.Upstream))
		if next == nil {
			return
		}
		if next == d {
			c.Errorf(c.Blocks["dependency"][d.Name].Expr("upstream").Range(), "Proxy pointed at itself",
				"Calls to %s would come back to this proxy. "+
					"upstream is where the real dependency is, and listen is what the service is pointed at.", d.Upstream)
			return
		}
	}
}

// endpoint is a host and a port. The zero value is unknown.
type endpoint struct {
	host string
	port uint64
}

func endpointOf(u *url.URL) endpoint {
	port, err := strconv.ParseUint(cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]), 10, 16)
	if err != nil {
		return endpoint{}
	}
	host := strings.ToLower(u.Hostname())
	if host == "localhost" {
		host = "127.0.0.1"
	}
	return endpoint{host, port}
}

func parseEndpoint(text string) endpoint {
	u, err := url.Parse(text)
	if err != nil {
		return endpoint{}
	}
	return endpointOf(u)
}

func listenEndpoint(d *program.Dependency) endpoint { return parseEndpoint("//" + d.Listen) }

// sameSocket reports whether two endpoints certainly refer to the same socket.
func (e endpoint) sameSocket(other endpoint) bool {
	a, _ := netip.ParseAddr(e.host)
	b, _ := netip.ParseAddr(other.host)
	isLocal := func(ip netip.Addr) bool { return ip.IsLoopback() || ip.IsUnspecified() }
	return e.port != 0 && e.port == other.port &&
		(e.host == other.host || a.IsUnspecified() && isLocal(b) || b.IsUnspecified() && isLocal(a))
}

func listenerAt(dependencies []*program.Dependency, e endpoint) *program.Dependency {
	listensThere := func(d *program.Dependency) bool { return listenEndpoint(d).sameSocket(e) }
	if i := slices.IndexFunc(dependencies, listensThere); i >= 0 {
		return dependencies[i]
	}
	return nil
}

func isListenAddress(v value.Value) error {
	text, _ := v.AsString()
	u, err := url.Parse("//" + text)
	if err != nil || u.Host != text || endpointOf(u).port == 0 || strings.Count(text, ":") > 1 && text[0] != '[' {
		return errors.New(`it must be a host and a port from 1 to 65535, such as "127.0.0.1:19001"`)
	}
	return nil
}

// isUpstream checks a dependency's upstream URL. Its errors never quote the value, which may hold a secret.
func isUpstream(v value.Value) error {
	if err := rule.URL(v); err != nil {
		return err
	}
	text, _ := v.AsString()
	switch u, _ := url.Parse(text); {
	case u.User != nil || strings.ContainsAny(text, "?#"):
		return errors.New(
			"it may hold no user, password, query or fragment; the proxy passes on those that the service sends")
	case u.Hostname() == "" || endpointOf(u).port == 0:
		return errors.New("it needs a host, and a port from 1 to 65535 if it has one")
	}
	return nil
}
