package hclspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// A shape is the grammar of one type of block: its labels, its arguments and its nested blocks.
//
// To add an argument, list it here, read it in the package that compiles the block, and add it to docs/blocks.md and
// to testdata/every_argument.txtar. Plans show a change to it without further work.
type shape struct {
	labels             []string
	required, optional []string
	blocks             map[string]*shape
	// allowsOthers accepts any other argument and block, such as a provider's own, which only its schema can check.
	allowsOthers bool
	// repeats allows several blocks with the same name in one parent.
	repeats bool
	// kinds holds the shape of the body by the block's first label, where that decides it.
	kinds map[string]*shape
}

var nameLabel = []string{"name"}

var topLevel = &shape{blocks: map[string]*shape{
	"variable": {
		labels:   nameLabel,
		optional: []string{"type", "default", "description", "sensitive"},
		blocks:   map[string]*shape{"validation": {required: []string{"condition", "error_message"}, repeats: true}},
	},
	"simload": {
		optional: []string{"include"},
		blocks: map[string]*shape{
			"required_providers": {allowsOthers: true}, "backend": backendShape, "export": exportShape,
		},
		repeats: true,
	},
	"locals": {allowsOthers: true, repeats: true},
	"module": {
		labels: nameLabel, required: []string{"source"}, optional: []string{"for_each", "providers"}, allowsOthers: true,
	},
	"output":   {labels: nameLabel, required: []string{"value"}, optional: []string{"description", "sensitive"}},
	"provider": {labels: nameLabel, allowsOthers: true},
	"action":   {labels: []string{"type", "name"}, optional: ActionArguments, blocks: actionBlocks, allowsOthers: true},
	"client": {
		labels:   nameLabel,
		optional: []string{"state", "on_start", "on_stop", "shared", "sensitive"},
		blocks: map[string]*shape{
			"defaults":   {labels: []string{"type"}, allowsOthers: true},
			"background": {labels: nameLabel, required: []string{"do"}, optional: []string{"every"}},
			"invariant":  {labels: nameLabel, optional: []string{"always", "sometimes"}},
		},
	},
	"behavior": {labels: nameLabel, optional: []string{"client"}, blocks: map[string]*shape{"step": stepShape}},
	"curve": {
		labels:   nameLabel,
		optional: []string{"for_each", "from", "stages", "repeat", "timezone"},
		blocks:   map[string]*shape{"series": seriesShape},
	},
	"pool": {
		labels:   nameLabel,
		required: []string{"items", "key"},
		optional: []string{"for_each", "sensitive", "lease", "reuse", "restore_concurrency", "client"},
		blocks: map[string]*shape{
			"check": {labels: nameLabel, optional: []string{"do", "healthy", "fix", "uses", "with", "provider"}},
		},
	},
	"queue": {labels: nameLabel, optional: []string{"capacity"}},
	"dependency": {
		labels:   nameLabel,
		required: []string{"listen", "upstream"},
		optional: []string{"preserve_host"},
		blocks: map[string]*shape{
			"tls": {optional: []string{"ca_file", "cert_file", "key_file", "server_name", "insecure"}},
		},
	},
	"simulation": simulationShape,
}}

// ActionArguments and ActionBlocks name what every action takes. The rest of an action block is for its provider.
var (
	ActionArguments = []string{
		"provider", "for_each", "parallel", "when", "percent", "timeout", "take", "let", "expect", "set", "outcomes",
		"measures", "apart", "put",
	}
	ActionBlocks = slices.Sorted(maps.Keys(actionBlocks))
)

var actionBlocks = map[string]*shape{
	"retry":      {optional: []string{"attempts", "backoff", "when"}},
	"impatience": {required: []string{"after"}, optional: []string{"refreshes"}},
	"mock":       {optional: []string{"latency", "result", "fail_percent", "messages", "every"}},
	"on_message": {optional: []string{"when", "set", "put", "outcomes", "measures", "until"}},
}

var stepShape = &shape{
	labels:   nameLabel,
	optional: []string{"do", "on_failure", "think", "next", "fail"},
	blocks: map[string]*shape{
		"wait":   {required: []string{"until"}, optional: []string{"timeout", "on_timeout"}},
		"branch": {required: []string{"to"}, optional: []string{"when", "percent"}, repeats: true},
	},
}

var seriesShape = &shape{
	required: []string{"file"},
	optional: append([]string{"time", "value", "from", "until", "compress_to", "peak", "columns"}, datafile.Settings()...),
}

var simulationShape = &shape{
	labels:   nameLabel,
	optional: []string{"for_each", "params", "seed", "duration", "grace"},
	blocks: map[string]*shape{
		"population": populationShape,
		"threshold":  {labels: nameLabel, required: []string{"condition"}, optional: []string{"after", "until"}},
		"limits":     {optional: []string{"max_clients", "max_per_second", "max_duration"}},
		"route":      {labels: nameLabel, required: []string{"percent"}, optional: []string{"providers", "params"}},
		"schedule":   {required: []string{"cron"}, optional: []string{"timezone", "announce"}},
		"tracing":    {optional: []string{"percent", "link"}},
		"notify":     {labels: []string{"kind"}, required: []string{"url"}, optional: []string{"mention", "links"}},
		"guardrail": {
			labels: nameLabel, required: []string{"condition"},
			optional: []string{"window", "min_samples", "on_breach", "probe", "every"},
		},
		"fault": {
			labels: nameLabel, required: []string{"dependency", "kind"},
			optional: []string{"status", "delay", "percent", "after", "lasts", "traffic"},
		},
	},
}

var areaShape = &shape{optional: []string{"center", "radius_m", "geojson"}}

var populationShape = &shape{
	labels:   nameLabel,
	required: []string{"behaviors"},
	optional: []string{
		"for_each", "client", "pool", "clients", "arrivals", "scale", "total_sessions", "max_clients",
		"spawn_rate", "drain_rate", "pace", "sessions_per_client", "per", "spacing", "max_wait",
	},
	blocks: map[string]*shape{
		"area":   areaShape,
		"target": {required: []string{"outcome", "per_minute"}, optional: []string{"start", "settle"}},
	},
}

// providerDefined is the shape of a block that a provider defines.
var providerDefined = &shape{allowsOthers: true, repeats: true}

const testPattern = "*.simtest.hcl"

var forceShape = &shape{required: []string{"step", "to"}, optional: []string{"behavior"}, repeats: true}

var faultsShape = &shape{optional: []string{
	"stage", "dependencies", "kinds", "status", "delay", "at_once", "max_cases", "resilience_off", "resilience_on",
	"max_sessions", "recovery",
}}

var testFile = &shape{blocks: map[string]*shape{"test": {
	labels:   nameLabel,
	optional: []string{"behavior", "pool", "params", "seed", "timeout", "think"},
	blocks: map[string]*shape{
		"area":   areaShape,
		"force":  forceShape,
		"faults": faultsShape,
		"assert": {required: []string{"condition"}, optional: []string{"error_message"}, repeats: true},
		"client": {
			labels:   nameLabel,
			required: []string{"behavior"},
			optional: []string{"pool", "repeat"},
			blocks:   map[string]*shape{"area": areaShape, "force": forceShape},
		},
	},
}}}

type declaration struct {
	parent     *Block
	kind, name string
}

// decodeBody fills b with what its shape allows, and reports the rest.
func (l *loader) decodeBody(b *Block, body *hclsyntax.Body, s *shape) {
	b.Arguments = map[string]*hcl.Attribute{}
	for _, attr := range attributes(body) {
		l.decodeArgument(b, attr, s)
	}
	for _, nested := range body.Blocks {
		l.decodeNested(b, nested, s)
	}
	if b.Incomplete {
		return // a missing argument is most likely the one just reported
	}
	for _, name := range s.required {
		if b.Arguments[name] == nil {
			l.errorf(&b.Range, "Missing argument", "This %s block needs the argument %q.", b.Type, name)
			b.Incomplete = true
		}
	}
}

// attributes returns a body's attributes, in the order written.
func attributes(body *hclsyntax.Body) []*hcl.Attribute {
	attrs, _ := body.JustAttributes() // the only error is that the body has blocks too
	return inSourceOrder(attrs)
}

func (s *shape) bodyOf(b *Block) *shape {
	if s.kinds == nil {
		return s
	}
	return cmp.Or(s.kinds[b.Labels[0]], s)
}

func (s *shape) takes(argument string) bool {
	return slices.Contains(s.required, argument) || slices.Contains(s.optional, argument)
}

func (l *loader) decodeArgument(b *Block, attr *hcl.Attribute, s *shape) {
	switch {
	case s.blocks[attr.Name] != nil:
		l.errorf(&attr.NameRange, "Unknown argument", "%q is a block: write it without the equals sign.", attr.Name)
	case s.allowsOthers || s.takes(attr.Name):
		b.Arguments[attr.Name] = attr
		return
	default:
		l.errorf(&attr.NameRange, "Unknown argument", "There is no argument named %q in %s.%s",
			attr.Name, describeBlock(b), suggest.Hint(attr.Name, slices.Concat(s.required, s.optional)))
	}
	b.Incomplete = true
}

func (l *loader) decodeNested(parent *Block, src *hclsyntax.Block, outer *shape) {
	// A provider may define a block named "dynamic", which has no label.
	if src.Type == "dynamic" && (len(src.Labels) > 0 || !outer.allowsOthers) {
		l.decodeDynamic(parent, src, outer)
		return
	}
	b := &Block{Type: src.Type, Labels: src.Labels, Range: src.DefRange(), LabelRanges: src.LabelRanges}
	if s := l.shapeOf(parent, src, outer); s != nil && l.checkLabels(b, s) {
		l.addBlock(parent, b, src.Body, s)
	} else {
		parent.Incomplete = true
	}
}

// addBlock decodes the body of a block whose labels are valid, and adds the block to parent.
func (l *loader) addBlock(parent, b *Block, body *hclsyntax.Body, s *shape) {
	l.decodeBody(b, body, s.bodyOf(b))
	if s.takes("uses") {
		l.readUses(b)
	}
	valid := true
	if s == topLevel.blocks["provider"] {
		valid = l.readAlias(b)
	}
	switch {
	case !valid:
		parent.Incomplete = true
	case s.repeats:
		parent.Blocks = append(parent.Blocks, b)
	default:
		l.declareIn(parent, declaration{parent, b.Type, b.Name()}, b)
	}
}

// readAlias moves a provider's alias from its Arguments to Alias, and reports whether it is valid.
func (l *loader) readAlias(b *Block) bool {
	attr := b.Arguments["alias"]
	if attr == nil {
		return true
	}
	delete(b.Arguments, "alias")
	alias := literalText(attr.Expr)
	if !hclsyntax.ValidIdentifier(alias) {
		l.errorf(attr.Expr.Range().Ptr(), "Invalid alias", `An alias is a name in quotes, such as alias = "other". `+
			`An action chooses it with provider = %s.other.`, b.Name())
		return false
	}
	b.Alias = alias
	return true
}

func (l *loader) shapeOf(parent *Block, src *hclsyntax.Block, outer *shape) *shape {
	switch {
	case outer.blocks[src.Type] != nil:
		return outer.blocks[src.Type]
	case outer.allowsOthers:
		return providerDefined
	case outer == topLevel && testFile.blocks[src.Type] != nil:
		l.errorf(&src.TypeRange, "Unknown block", "A %s block goes in a %s file.", src.Type, testPattern)
	case outer == testFile && topLevel.blocks[src.Type] != nil:
		l.errorf(&src.TypeRange, "Unknown block", "A test file holds only tests. Move this %s block to a %s file.", src.Type,
			sourcePattern)
	case outer.takes(src.Type):
		l.errorf(&src.TypeRange, "Unknown block", "%q is an argument: write it with an equals sign.", src.Type)
	default:
		l.errorf(&src.TypeRange, "Unknown block", "There is no %q block in %s.%s",
			src.Type, describeBlock(parent), suggest.Hint(src.Type, slices.Collect(maps.Keys(outer.blocks))))
	}
	return nil
}

func (l *loader) checkLabels(b *Block, s *shape) bool {
	if len(b.Labels) != len(s.labels) {
		header := b.Type
		for _, label := range s.labels {
			header += ` "` + strings.ToUpper(label) + `"`
		}
		l.errorf(&b.Range, "Wrong number of labels", "This block is written as %s { ... }.", header)
		return false
	}
	for i, label := range b.Labels {
		if !hclsyntax.ValidIdentifier(label) {
			l.errorf(&b.LabelRanges[i], "Invalid name", "%q cannot be a name. A name starts with a letter or an underscore, "+
				"and holds letters, digits, underscores and dashes.", label)
			return false
		}
		if provider, kind, _ := strings.Cut(label, "_"); s.labels[i] == "type" && (provider == "" || kind == "") {
			l.errorf(&b.LabelRanges[i], "Invalid action type",
				`An action's type is its provider and its kind, such as "http_request"; %q is not.`, label)
			return false
		}
	}
	return true
}

// declareIn adds b to parent, unless a block has been declared under the same key.
func (l *loader) declareIn(parent *Block, key declaration, b *Block) {
	first := l.declared[key]
	switch {
	case first == nil:
		l.declared[key] = b
		parent.Blocks = append(parent.Blocks, b)
	case b.Name() == "":
		l.errorf(&b.Range, "Duplicate "+b.Type, "There may be only one %s block here, and the first is at %s.", b.Type,
			syntax.Location(first.Range))
	default:
		l.errorf(&b.Range, "Duplicate "+b.Type, "The %s %q is already declared at %s. Rename or remove one of them.",
			b.Type, b.Name(), syntax.Location(first.Range))
	}
}

func describeBlock(b *Block) string {
	if b.Type == "" {
		return "the top level of a file"
	}
	return "this " + b.Type + " block"
}
