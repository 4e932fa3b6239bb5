package hclspec

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/state"
)

// Load reads every *.sim.hcl file at the top of fsys, in the folders that they include and in the modules that they
// call, and evaluates the constants. It reports every problem that it finds. The Config is never nil.
func Load(fsys FS, opts Options) (*Config, hcl.Diagnostics) {
	l := load(fsys, opts, nil)
	invalid, failures := l.validate()
	if len(invalid) > 0 {
		// Load again without the invalid values, so that they cause no further errors.
		l = load(fsys, opts, invalid)
		_, _ = l.validate() // for the errors in the validation blocks themselves; it finds no new failure
	}
	return l.Config, append(l.diags, failures...)
}

// loader fills in a Config, and collects the diagnostics.
type loader struct {
	*Config
	diags hcl.Diagnostics
	// declared holds the first block of each name, in any file, to detect duplicates.
	declared         map[declaration]*Block
	builtInProviders []string
	checkout         func(Repository) (string, error)

	root *instance
	// sources holds the modules that have been read, by folder.
	sources map[string]*source
	// These count what modules and dynamic blocks have added. tooLarge is set once that is past a limit.
	instanceCount, instanceBytes, generatedCount, generatedBytes, iteratorCount int
	tooLarge                                                                    bool

	// functions is a context with the functions alone.
	functions *hcl.EvalContext
	// namespaceOrder lists the namespaces that computeAll has yet to compute.
	namespaceOrder []string
	// readableWhole holds the root names that a constant may read as one object, such as an iterator.
	readableWhole map[string]bool
	// computing holds the constants that are being computed, outermost first.
	computing []*constant
	// stopped is set once a constant exceeds a limit. The rest are skipped, since each could cost as much again.
	stopped bool
	// instanceReferences holds the results of referenceTo.
	instanceReferences map[*Block]*constant

	isSwitchedOff map[*Block]bool
	allVariables  []*variable
	// invalid holds the addresses of the variables that are known to fail a validation. Their values are unknown.
	invalid map[string]bool
}

func newLoader(fsys FS, opts Options) *loader {
	l := &loader{
		declared: map[declaration]*Block{}, builtInProviders: opts.BuiltInProviders, checkout: opts.Checkout,
		sources: map[string]*source{}, readableWhole: map[string]bool{}, instanceReferences: map[*Block]*constant{},
		isSwitchedOff: map[*Block]bool{},
	}
	l.Config = &Config{
		fsys: fsys, workspace: cmp.Or(opts.Workspace, state.DefaultWorkspace), loader: l,
		files: map[string]*hcl.File{}, moduleFiles: map[string]moduleFile{}, required: map[string]RequiredProvider{},
		namespaces: map[string]*namespace{}, values: map[string]cty.Value{},
	}
	l.functions = l.EvalContext()
	l.newNamespace("simload", "attribute").add("workspace", fixed(cty.StringVal(l.workspace)))
	l.readableWhole["simload"] = true
	l.newNamespace(unknownRoot, "attribute").add("value", fixed(cty.DynamicVal))
	for _, blockType := range AddressedTypes { // these are for constants alone, and computeAll leaves them out
		l.namespaces[blockType] = &namespace{noun: blockType, members: map[string]*constant{}}
	}
	return l
}

// load loads a configuration, but does not validate its variables.
func load(fsys FS, opts Options, invalid map[string]bool) *loader {
	l := newLoader(fsys, opts)
	l.invalid = invalid
	src := l.readSource(l.listConfiguration(), nil)
	l.root = &instance{source: src, body: src.body}
	l.declareInstance(l.root, func(root *instance) { l.declareRootVariables(root, opts) })
	l.computeAll()
	l.variables = l.values["var"].AsValueMap()
	l.root.eachInstance(l.addBlocks)
	l.root.eachInstance(l.checkPassedProviders)
	l.computeAll() // the iterators of dynamic blocks
	l.chooseSeedNames()

	settings, incomplete := &Block{}, src.incomplete
	for _, b := range src.body.Nested("simload") {
		settings.Blocks, incomplete = append(settings.Blocks, b.Blocks...), incomplete || b.Incomplete
	}
	l.readBackends(settings.Nested("backend"), incomplete)
	l.readExports(settings.Nested("export"))
	return l
}

// addBlocks adds the blocks of one instance to Blocks.
func (l *loader) addBlocks(m *instance) {
	all := &Block{}
	for _, b := range m.body.Blocks {
		switch b.Type {
		case "variable", "locals", "output", "simload":
		case "module":
			if c := m.calls[b.Name()]; len(c.instances) == 0 {
				l.addSwitchedOffModule(c.source)
			}
		case "provider":
			if m == l.root {
				all.Blocks = append(all.Blocks, l.expandDynamic(b, cty.NilVal))
			}
		case "dependency": // it keeps its name, which another module may have used
			l.declareIn(all, declaration{kind: b.Type, name: b.Name()}, l.expandDynamic(b, cty.NilVal))
		default:
			if slices.Contains(AddressedTypes, b.Type) && m != l.root {
				l.valueOf(l.referenceTo(b), nil) // so that a computedReference computes nothing after loading
			}
			all.Blocks = append(all.Blocks, l.expandDynamic(b, cty.NilVal))
		}
	}
	l.Blocks = append(l.Blocks, all.Blocks...)
}

// addSwitchedOff adds a block and all those in it to SwitchedOff, once.
func (l *loader) addSwitchedOff(b *Block) {
	if l.isSwitchedOff[b] {
		return
	}
	l.isSwitchedOff[b], l.SwitchedOff = true, append(l.SwitchedOff, b)
	for _, nested := range b.Blocks {
		l.addSwitchedOff(nested)
	}
	if b.template != nil {
		l.addSwitchedOff(b.template.decoded)
	}
}

// addSwitchedOffModule adds the blocks of a module, which may be nil, and of those that it calls.
func (l *loader) addSwitchedOffModule(src *source) {
	if src == nil || l.isSwitchedOff[src.body] {
		return
	}
	l.addSwitchedOff(src.body)
	for _, called := range src.modules {
		l.addSwitchedOffModule(called)
	}
}

// chooseSeedNames decides each block's SeedName.
func (l *loader) chooseSeedNames() {
	count := map[declaration]int{}
	for _, b := range l.Blocks {
		count[declaration{kind: b.Type, name: b.LocalName()}]++
	}
	for _, b := range l.Blocks {
		if count[declaration{kind: b.Type, name: b.LocalName()}] == 1 {
			b.seedOmits = b.Module
		}
	}
}

// LoadTests reads the test blocks of the *.simtest.hcl files in the configuration's folders and then in its modules, in
// file order, and adds those files to Files. Load ignores them, so that a broken test never blocks a plan.
func (c *Config) LoadTests() (tests []*Block, diags hcl.Diagnostics) {
	l := c.loader
	l.diags = nil
	fileNames := map[*source][]string{}
	l.root.eachInstance(func(m *instance) {
		names, parsed := fileNames[m.source]
		if !parsed {
			names = l.parseTests(m.source)
			fileNames[m.source] = names
		}
		all := &Block{}
		for _, name := range names {
			l.decodeBody(all, l.parseAgain(m, name), testFile)
		}
		for _, b := range all.Blocks {
			l.resolveTopLevel(m, b)
			tests = append(tests, l.expandDynamic(b, cty.NilVal))
		}
	})
	l.computeAll()
	return tests, l.diags
}

// parseTests parses the test files of a source, and returns the names of those without an error.
func (l *loader) parseTests(src *source) (names []string) {
	for _, folder := range src.folders {
		for _, name := range l.glob(path.Join(globEscaper.Replace(folder), testPattern)) {
			if l.parse(name) != nil {
				names = append(names, name)
			}
		}
	}
	return names
}

func errorAt(at hcl.Range, summary, format string, args ...any) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: &at}}
}

func (l *loader) errorf(at *hcl.Range, summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagError, Summary: summary, Detail: fmt.Sprintf(format, args...), Subject: at,
	})
}
