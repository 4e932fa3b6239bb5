package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

type methodName string

var validMethod = regexp.MustCompile(`^/?\w+(\.\w+)*/\w+$`)

func (n methodName) Validate() error {
	if !validMethod.MatchString(string(n)) {
		return errors.New(`must be "package.Service/Method", such as "grpc.health.v1.Health/Check"`)
	}
	return nil
}

// ValidateFor looks the method up in proto_files, if there are any.
func (n methodName) ValidateFor(s settings) error {
	c, err := newCatalog(s.ProtoFiles, string(s.Address))
	if err == nil && c.compiled != nil {
		_, err = c.find(context.Background(), n, nil)
	}
	return err
}

type method struct {
	protoreflect.MethodDescriptor
	path, url string
	types     *dynamicpb.Types
}

// catalog finds methods in proto_files or by reflection, and caches them.
type catalog struct {
	address  string               // the server's
	methods  sync.Map             // methodName to *method
	compiled *protoregistry.Files // from proto_files; nil if reflection is used

	lock      chan struct{} // guards reflected; a channel, so that a call can stop waiting
	reflected map[string]*protoregistry.Files
}

func newCatalog(sources protoFiles, address string) (c *catalog, err error) {
	c = &catalog{address: address, lock: make(chan struct{}, 1), reflected: map[string]*protoregistry.Files{}}
	if len(sources) > 0 {
		c.compiled, err = sources.compile()
	}
	return c, err
}

// find returns a method. Without proto_files, it asks the server on ch about a service that it has not seen.
func (c *catalog) find(ctx context.Context, name methodName, ch *channel) (_ *method, err error) {
	if known, ok := c.methods.Load(name); ok {
		return known.(*method), nil
	}
	service, shortName, _ := strings.Cut(strings.TrimPrefix(string(name), "/"), "/")
	files, source := c.compiled, "proto_files"
	if files == nil {
		began := time.Now()
		files, err = c.reflect(ctx, service, ch)
		sdk.Queued(ctx, time.Since(began))
		source = "the server's reflection"
		if err != nil {
			return nil, errors.Join(sdk.Ready(ctx), err) // the call itself has not been sent
		}
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(service))
	described, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, exchange.Errorf("unknown_method", "there is no service %s in %s; its name includes its package",
			service, source)
	}
	m, err := methodOf(described, shortName)
	if err == nil {
		m.types, m.url = dynamicpb.NewTypes(files), methodURL(c.address, name)
		c.methods.Store(name, m)
	}
	return m, err
}

func (c *catalog) reflect(ctx context.Context, service string, ch *channel) (*protoregistry.Files, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if files := c.reflected[service]; files != nil {
		return files, nil
	}
	files, err := ch.describeService(ctx, service)
	if err == nil {
		c.reflected[service] = files
	}
	return files, err
}

func methodOf(service protoreflect.ServiceDescriptor, name string) (*method, error) {
	methods := service.Methods()
	m := methods.ByName(protoreflect.Name(name))
	if m == nil {
		names := make([]string, methods.Len())
		for i := range names {
			names[i] = string(methods.Get(i).Name())
		}
		return nil, exchange.Errorf("unknown_method", "%s has no method %s; it has %s", service.FullName(), name,
			strings.Join(names, ", "))
	}
	if m.IsStreamingClient() {
		return nil, exchange.Errorf("unsupported_method", "%s takes a stream of messages, and grpc_call sends only one; "+
			"client and bidirectional streams need a provider of your own", m.FullName())
	}
	return &method{MethodDescriptor: m, path: "/" + string(service.FullName()) + "/" + name}, nil
}

type protoFiles []sdk.File

func (p protoFiles) Validate() error {
	_, err := p.compile()
	return err
}

// lastCompiled caches the latest compilation, so that a plan does not repeat it for each action.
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
		fullPath, name := path.Clean(filepath.ToSlash(file.Name)), ""
		for _, imported := range imports {
			if len(imported) > len(name) && strings.HasSuffix("/"+fullPath, "/"+imported) {
				name = imported
			}
		}
		name = cmp.Or(name, fullPath)
		if other, exists := sources[name]; exists && !bytes.Equal(other, file.Content) {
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
			// The parser would take everything after the first // comment to be part of that comment.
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

// register adds a file and its imports, which may define the type inside a google.protobuf.Any.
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
