package client

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/simload/simload/plugins/sdk"
)

type protoFiles []sdk.File

func (p protoFiles) Validate() error {
	_, err := p.compile()
	return err
}

// lastCompiled caches one compilation, so that a plan does not repeat it for each action.
var lastCompiled struct {
	sync.Mutex
	sources protoFiles
	files   *protoregistry.Files
}

func (p protoFiles) compile() (*protoregistry.Files, error) {
	lastCompiled.Lock()
	defer lastCompiled.Unlock()
	if lastCompiled.files == nil || !reflect.DeepEqual(p, lastCompiled.sources) {
		files, err := p.compileUncached()
		if err != nil {
			return nil, err
		}
		lastCompiled.sources, lastCompiled.files = p, files
	}
	return lastCompiled.files, nil
}

func (p protoFiles) compileUncached() (*protoregistry.Files, error) {
	sources, err := p.byImportPath()
	if err != nil {
		return nil, err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(
		func(name string) (protocompile.SearchResult, error) {
			if content, ok := sources[name]; ok {
				return protocompile.SearchResult{Source: bytes.NewReader(content)}, nil
			}
			return protocompile.SearchResult{}, fmt.Errorf("%s is imported; add it to proto_files", name)
		}))}
	compiled, err := compiler.Compile(context.Background(), slices.Sorted(maps.Keys(sources))...)
	if err != nil {
		return nil, err
	}
	files := new(protoregistry.Files)
	for _, file := range compiled {
		if err := register(files, file); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// byImportPath keys each file by the path that other files import it with, which is a suffix of its own path. That way
// the user need not list import folders.
func (p protoFiles) byImportPath() (map[string][]byte, error) {
	imports, err := p.imports()
	if err != nil {
		return nil, err
	}
	sources := map[string][]byte{}
	for _, file := range p {
		whole, name := path.Clean(filepath.ToSlash(file.Name)), ""
		for _, imported := range imports {
			if len(imported) > len(name) && strings.HasSuffix("/"+whole, "/"+imported) {
				name = imported
			}
		}
		if name == "" {
			name = whole
		}
		if other, taken := sources[name]; taken && !bytes.Equal(other, file.Content) {
			return nil,
				fmt.Errorf("two files could be the one imported as %s; list only one, or import it by a longer path", name)
		}
		sources[name] = file.Content
	}
	return sources, nil
}

func (p protoFiles) imports() (paths []string, _ error) {
	for _, file := range p {
		if bytes.ContainsRune(file.Content, '\r') && !bytes.ContainsRune(file.Content, '\n') {
			// A comment would run to the end of the file.
			return nil, fmt.Errorf("%s ends its lines with a carriage return alone; save it with LF or CRLF", file.Name)
		}
		syntax, err := parser.Parse(file.Name, bytes.NewReader(file.Content), reporter.NewHandler(nil))
		if err != nil {
			return nil, err
		}
		for _, declaration := range syntax.Decls {
			if imported, ok := declaration.(*ast.ImportNode); ok {
				paths = append(paths, imported.Name.AsString())
			}
		}
	}
	return paths, nil
}

// register adds a file and its imports, which may define the type of an Any.
func register(files *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := files.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := register(files, file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return files.RegisterFile(file)
}
