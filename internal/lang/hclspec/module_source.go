package hclspec

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// source is the configuration's folder or a module's, with the folders that it includes. It says what the files
// declare, whatever the values of variables. Each instance of a module parses the files again.
type source struct {
	// files are the names of the files that could be parsed, and folders the folders that they are in.
	files, folders []string
	// size is the length of the files, in bytes.
	size int
	// body holds the top-level blocks of all the files.
	body *Block
	// declared holds those blocks by type, and then by name.
	declared map[string]map[string]*Block
	// modules holds the source of each module block, or nil after an error.
	modules map[string]*source
	// incomplete is set if a file or a top-level block was left out after an error.
	incomplete bool
}

// caller is a module block on the way from the configuration's folder to a module, with the folder that it names.
type caller struct {
	block  *Block
	folder string
}

// readSource parses the files of a folder, and then the modules that they call. callers is empty for the
// configuration's own folder.
func (l *loader) readSource(names []string, callers []caller) *source {
	before := len(l.diags)
	src := &source{body: &Block{}, declared: map[string]map[string]*Block{}, modules: map[string]*source{}}
	src.incomplete = len(names) == 0
	r := folderReader{loader: l, source: src, parsed: map[string]bool{}}
	for _, body := range r.parseFolder(names) {
		l.decodeBody(src.body, body, topLevel)
		if len(callers) == 0 {
			l.bodies = append(l.bodies, body)
		}
	}
	src.incomplete = src.incomplete || src.body.Incomplete
	l.Incomplete = l.Incomplete || src.incomplete
	for _, b := range src.body.Blocks {
		if src.declared[b.Type] == nil {
			src.declared[b.Type] = map[string]*Block{}
		}
		src.declared[b.Type][b.Name()] = b
		if len(callers) > 0 {
			l.checkAllowedInModule(b)
		}
	}
	for _, b := range src.body.Nested("simload") {
		l.requireProviders(b.Nested("required_providers"))
	}
	l.noteCallers(before, callers)
	for _, b := range src.body.Nested("module") {
		src.modules[b.Name()] = l.readModule(b, callers)
		l.Incomplete = l.Incomplete || src.modules[b.Name()] == nil
	}
	return src
}

// noteCallers says, in each diagnostic from the index `from` on, which module blocks lead to its file.
func (l *loader) noteCallers(from int, callers []caller) {
	var address []string
	var calls []hcl.Range
	for _, c := range callers {
		address, calls = append(address, c.block.Address()), append(calls, c.block.Range)
	}
	for _, d := range l.diags[from:] {
		d.Detail += describeCalls(strings.Join(address, "."), calls)
	}
}

// checkAllowedInModule reports a top-level block that only the configuration's own folder may have.
func (l *loader) checkAllowedInModule(b *Block) {
	switch {
	case b.Type == "provider":
		l.errorf(&b.Range, "Provider block in a module", "A module uses the providers of its caller. Move this block "+
			"there. To give the module a target of its own, add an alias, and pass providers = { %s = %[1]s.ALIAS }.",
			b.Labels[0])
	case b.Type == "simload":
		for _, nested := range slices.Concat(b.Nested("backend"), b.Nested("export")) {
			l.errorf(&nested.Range, "Setting in a module",
				"A %s block holds for the whole configuration, so a module cannot have one. Move it to the caller.", nested.Type)
		}
	case b.Type == "variable" && slices.Contains(moduleArguments, b.Name()):
		l.errorf(&b.LabelRanges[0], "Reserved name",
			"%q is an argument of the module block itself. Give this variable another name.", b.Name())
	case b.Type == "output" && (b.Name() == "module" || slices.Contains(AddressedTypes, b.Name())):
		l.errorf(&b.LabelRanges[0], "Reserved name",
			"module.NAME.%s leads to the module's blocks of that type. Give this output another name.", b.Name())
	}
}

// readModule returns the source that a module block names, or nil after an error. A folder is read once.
func (l *loader) readModule(b *Block, callers []caller) *source {
	before := len(l.diags)
	folder, names := l.findModule(b, callers)
	l.noteCallers(before, callers)
	if len(names) == 0 {
		return nil
	}
	src := l.sources[folder]
	if src == nil {
		src = l.readSource(names, append(slices.Clip(callers), caller{b, folder}))
		l.sources[folder] = src
	}
	return src
}

// findModule returns the folder that a module block names, and its files. There are none after an error.
func (l *loader) findModule(b *Block, callers []caller) (folder string, names []string) {
	e := b.Expr("source")
	if e == nil || l.tooLarge {
		return "", nil
	}
	if slices.Contains(AddressedTypes, b.Name()) {
		l.errorf(&b.LabelRanges[0], "Reserved name", "%q is a type of block, so the full names of this module's blocks "+
			"would read as addresses. Give the module another name, such as \"%[1]ss\".", b.Name())
	}
	at, text := e.Range(), literalText(e)
	folder, err := l.moduleFolder(text, at.Filename)
	if err != nil {
		l.errorf(&at, "Module not available", "%s cannot be used: %s.", b.Address(), strings.TrimSuffix(err.Error(), "."))
		return "", nil
	}
	if folder == "." {
		l.errorf(&at, "Cycle of modules", "%q is the configuration's own folder, so it cannot also be a module in it.", text)
		return "", nil
	}
	if i := slices.IndexFunc(callers, func(c caller) bool { return c.folder == folder }); i >= 0 {
		cycle := []string{folder}
		for _, c := range callers[i+1:] {
			cycle = append(cycle, c.folder)
		}
		l.errorf(&at, "Cycle of modules", "A module cannot call itself: %s -> %s.", strings.Join(cycle, " -> "), folder)
		return "", nil
	}
	if !l.checkDepth(len(callers)+1, b) {
		return "", nil
	}
	names = l.glob(path.Join(globEscaper.Replace(folder), sourcePattern))
	if len(names) == 0 {
		l.errorf(&at, "Module not found", "%q is not a folder that holds a %s file.%s", text, sourcePattern, sourceHint(text))
	}
	return folder, names
}

// checkDepth reports whether a module may be that deep. It reports only the first that is not, and then stops loading.
func (l *loader) checkDepth(depth int, b *Block) bool {
	if depth > limit.ModuleDepth && !l.tooLarge {
		l.tooLarge = true
		l.errorf(&b.Range, "Modules nested too deeply", "Modules may call each other %d levels deep, and this call "+
			"takes them past that. Call some of them from a higher level.", limit.ModuleDepth)
	}
	return !l.tooLarge
}

var remoteAddress = regexp.MustCompile(`://|^[\w.-]+@|\.git\b|^(github|gitlab)\.com/`)

func sourceHint(text string) string {
	switch {
	case strings.HasPrefix(text, gitPrefix):
		return " The folder in the repository comes after //."
	case remoteAddress.MatchString(text):
		return ` A repository is written as "git::URL//folder?ref=TAG".`
	}
	return " A folder is relative to this file."
}

// moduleFolder returns the FS path of the folder that the text of a source names.
func (l *loader) moduleFolder(text, mentionedIn string) (string, error) {
	switch {
	case text == "":
		return "", errors.New(`source is text in quotes, such as "../modules/shop" or "git::URL//folder?ref=TAG". ` +
			"Modules are fetched before variables and locals are read, so it cannot use them")
	case !strings.HasPrefix(text, gitPrefix):
		return path.Clean(resolvePath(mentionedIn, text)), nil
	}
	repository, folder, err := parseGitSource(text, mentionedIn)
	if err != nil {
		return "", err
	}
	if l.checkout == nil {
		return "", fmt.Errorf("%s has not been fetched", repository)
	}
	checkout, err := l.checkout(repository)
	return path.Join(checkout, folder), err
}

// folderReader parses the files of one source.
type folderReader struct {
	*loader
	source *source
	// parsed holds the folderID of each folder that has been parsed.
	parsed map[string]bool
}

// parseFolder parses the files of one folder, and then those that they include.
func (r folderReader) parseFolder(names []string) []*hclsyntax.Body {
	id := r.folderID(names)
	if r.parsed[id] {
		return nil
	}
	r.parsed[id] = true
	if len(names) > 0 {
		r.source.folders = append(r.source.folders, path.Dir(names[0]))
	}
	var bodies, included []*hclsyntax.Body
	for _, name := range names {
		body := r.parse(name)
		if body == nil {
			r.source.incomplete = true
			continue
		}
		anchorFileNames(body, name)
		bodies = append(bodies, body)
		r.source.files = append(r.source.files, name)
		r.source.size += len(r.files[name].Bytes)
	}
	for _, body := range bodies {
		for _, b := range body.Blocks {
			if attr := b.Body.Attributes["include"]; b.Type == "simload" && attr != nil {
				included = append(included, r.include(attr.Expr)...)
			}
		}
	}
	return append(bodies, included...)
}

func (r folderReader) include(e hcl.Expression) (bodies []*hclsyntax.Body) {
	at := e.Range()
	v, diags := limit.Evaluate(e, nil)
	patterns, ok := asStrings(v)
	if diags.HasErrors() || !ok {
		r.errorf(&at, "Invalid value", `include is a list of folders, written out, such as ["../teams/*"]. `+
			`It is read before variables and locals, so it cannot use them.`)
		r.source.incomplete = true
		return nil
	}
	for _, pattern := range patterns {
		folders := r.matchFolders(pattern, at)
		r.source.incomplete = r.source.incomplete || len(folders) == 0
		for _, folder := range slices.Sorted(maps.Keys(folders)) {
			bodies = append(bodies, r.parseFolder(folders[folder])...)
		}
	}
	return bodies
}

// describeCalls returns the paragraph that places a diagnostic in a module, or "" if there are no calls. calls are the
// module blocks that lead there, outermost first.
func describeCalls(address string, calls []hcl.Range) string {
	if len(calls) == 0 {
		return ""
	}
	var places []string
	for _, at := range slices.Backward(calls) {
		places = append(places, syntax.Location(at))
	}
	return fmt.Sprintf("\n\nThis is in %s, which is called at %s.", address, strings.Join(places, ", from "))
}
