package hclspec

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// RequiredProvider is one entry of required_providers. It has a Path, or else a Source and a Version.
type RequiredProvider struct {
	Name string
	// Path is a program's slash path, absolute or relative to the configuration's folder.
	Path string
	// Source is a Go package, and Version that of its module.
	Source, Version string
	// MTLS is true unless the entry says mtls = false.
	MTLS  bool
	Range hcl.Range
}

var (
	requirementSettings = []string{"path", "source", "version", "mtls"}

	// Source and Version are passed to the go command, so neither may look like a flag, a folder or a pattern.
	goPackage = regexp.MustCompile(`^\w[\w~+-]*([./][\w~+-]+)*$`)
	goVersion = regexp.MustCompile(`^\w[\w.+-]*$`)
)

// RequiredProviders lists the entries of required_providers, sorted by name.
func (c *Config) RequiredProviders() []RequiredProvider {
	byName := func(a, b RequiredProvider) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(c.required), byName)
}

// ProviderTypes lists, sorted, the providers that are declared, or implied by an action's type or a check's uses.
func (c *Config) ProviderTypes() []string {
	var types []string
	imply := func(name string) {
		if provider, _, _ := strings.Cut(name, "_"); name != "" && name != SetAction {
			types = append(types, provider)
		}
	}
	for _, b := range c.Blocks {
		switch b.Type {
		case "provider":
			types = append(types, b.Labels[0])
		case "action":
			imply(b.Labels[0])
		case "pool":
			for _, check := range b.Blocks {
				imply(check.Uses)
			}
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// readUses sets b.Uses from a check block's uses argument, if it has one.
func (l *loader) readUses(b *Block) {
	attr := b.Arguments["uses"]
	if attr == nil {
		return
	}
	name := literalText(attr.Expr)
	if provider, check, _ := strings.Cut(name, "_"); provider != "" && check != "" && hclsyntax.ValidIdentifier(name) {
		b.Uses = name
		return
	}
	l.errorf(attr.Expr.Range().Ptr(), "Invalid value",
		`uses is a provider and one of its checks, written out in quotes, such as "bank_has_credit".`)
	b.Incomplete = true
}

// literalText returns the value of a literal string, and "" for any other expression.
func literalText(e hcl.Expression) string {
	v, diags := limit.Evaluate(e, nil)
	if diags.HasErrors() {
		return ""
	}
	return knownString(v)
}

// requireProviders reads the required_providers blocks.
func (l *loader) requireProviders(blocks []*Block) {
	for _, b := range blocks {
		for _, inner := range b.Blocks {
			l.errorf(&inner.Range, "Unknown block", `A required provider is written with an equals sign: %s = { path = "..." }.`,
				inner.Type)
		}
		for _, attr := range inSourceOrder(b.Arguments) {
			before := len(l.diags)
			l.checkProviderName(attr)
			p := l.readRequirement(attr)
			if len(l.diags) == before {
				l.addRequirement(p)
			}
		}
	}
}

// addRequirement records a required provider. Several folders may require the same one, if they agree.
func (l *loader) addRequirement(p RequiredProvider) {
	first, seen := l.required[p.Name]
	if !seen {
		l.required[p.Name] = p
		return
	}
	firstAt := first.Range
	first.Range = p.Range // the two may differ in this alone
	if p != first {
		l.errorf(&p.Range, "Conflicting providers", "The provider %q is required in another way at %s. "+
			"Make the two agree, or remove one.", p.Name, syntax.Location(firstAt))
	}
}

func (l *loader) checkProviderName(attr *hcl.Attribute) {
	switch {
	case attr.Name == "simload" || slices.Contains(l.builtInProviders, attr.Name):
		l.errorf(&attr.NameRange, "Reserved name",
			"%q is built into simload. Remove this entry, or give your provider another name.", attr.Name)
	case schema.CheckProviderName(attr.Name) != nil:
		l.errorf(&attr.NameRange, "Invalid name", `%q cannot name a provider. Start with a letter and use `+
			`lower-case letters, digits and dashes: in an action's type, the first "_" ends the provider's name.`, attr.Name)
	}
}

func (l *loader) readRequirement(attr *hcl.Attribute) RequiredProvider {
	p := RequiredProvider{Name: attr.Name, MTLS: true, Range: attr.Range}
	pairs, diags := hcl.ExprMap(attr.Expr)
	if diags.HasErrors() {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid value", `A required provider is { path = "bin/program" } `+
			`or { source = "go/package", version = "v1.2.3" }, written out.`)
		return p
	}
	before, seen := len(l.diags), map[string]bool{}
	for _, pair := range pairs {
		switch name := literalText(pair.Key); {
		case !slices.Contains(requirementSettings, name):
			l.errorf(pair.Key.Range().Ptr(), "Unknown argument", "A required provider has no setting named %q.%s", name,
				suggest.Hint(name, requirementSettings))
		case seen[name]:
			l.errorf(pair.Key.Range().Ptr(), "Duplicate name", "%q is given twice. Remove one.", name)
		default:
			seen[name] = true
			l.readSetting(&p, name, pair.Value)
		}
	}
	if len(l.diags) == before {
		l.checkPathOrSource(p)
	}
	return p
}

func (l *loader) readSetting(p *RequiredProvider, name string, e hcl.Expression) {
	at := e.Range()
	switch text := literalText(e); {
	case name == "mtls":
		v, diags := limit.Evaluate(e, nil)
		p.MTLS = v.RawEquals(cty.True)
		if diags.HasErrors() || !p.MTLS && !v.RawEquals(cty.False) {
			l.errorf(&at, "Invalid value", "mtls is true or false, written out.")
		}
	case text == "":
		l.errorf(&at, "Invalid value", "%s is text in quotes, and not empty. "+
			"Providers are installed before variables and locals are read, so it cannot use them.", name)
	case name == "path":
		p.Path = resolvePath(at.Filename, text)
	case name == "source" && goPackage.MatchString(text):
		p.Source = text
	case name == "source":
		l.errorf(&at, "Invalid value", `%q is not a Go package's import path, such as "example.com/team/provider". `+
			`A version goes in version, and a program on disk in path.`, text)
	case goVersion.MatchString(text):
		p.Version = text
	default:
		l.errorf(&at, "Invalid value", `%q is not a Go module's version, such as "v1.2.3".`, text)
	}
}

func (l *loader) checkPathOrSource(p RequiredProvider) {
	switch {
	case p.Path != "" && (p.Source != "" || p.Version != ""):
		l.errorf(&p.Range, "Conflicting arguments",
			"A provider comes from a path, or from a source and a version, not from both.")
	case p.Path == "" && p.Source == "":
		l.errorf(&p.Range, "Missing argument",
			"The provider %q needs a path to its program, or the source and version of a Go package.", p.Name)
	case p.Source != "" && p.Version == "":
		l.errorf(&p.Range, "Missing argument", `source needs a version beside it, such as version = "v1.2.3".`)
	}
}
