package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	_ "google.golang.org/genproto/googleapis/rpc/errdetails" // registers the standard error details
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/runtime/protoiface"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// These bound one lookup by reflection: the file that defines a symbol, and all that it imports.
const (
	maxLookupRequests = 4096
	maxLookupBytes    = 32 << 20
)

var errLookupTooLarge = errors.New("its files are too many or too large")

// describeService asks the server for the files that define a service. There are none if it does not know the service.
func (ch *channel) describeService(ctx context.Context, service string) (*protoregistry.Files, error) {
	if err := ch.awaitReady(ctx); err != nil {
		return nil, err
	}
	files, _, err := ch.reflect(ctx, service)
	if err != nil {
		return nil, exchange.Errorf("reflection", "the reflection of %s did not describe %s; set proto_files (%w)",
			ch.address, service, err)
	}
	return files, nil
}

// reflect returns the files that define a symbol, and their size on the wire.
func (ch *channel) reflect(ctx context.Context, symbol string) (files *protoregistry.Files, size int, err error) {
	for _, version := range []string{"v1", "v1alpha"} { // the two have the same messages
		files, size, err = ch.fetch(ctx, "/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo", symbol)
		if status.Code(err) != codes.Unimplemented {
			break
		}
	}
	return files, size, err
}

func (ch *channel) fetch(ctx context.Context, path, symbol string) (*protoregistry.Files, int, error) {
	watch := new(streamWatch)
	ctx, cancel := context.WithCancel(context.WithValue(ctx, watchKey{}, watch))
	defer cancel()
	stream, err := ch.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return nil, 0, err
	}
	defer func() { ch.unclaimed.Add(watch.takeBytes(stream)) }()
	q := reflectionQuery{stream: stream, hasFile: map[string]bool{}}
	err = q.send(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: symbol},
	})
	// A server may leave out a file's imports. q.files grows during the loop.
	for i := 0; err == nil && i < len(q.files); i++ {
		err = q.fetchImports(q.files[i])
	}
	if err != nil {
		return nil, 0, err
	}
	// Servers often lack imports that hold only options, which calls do not need.
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: q.files})
	return files, q.size, err
}

// reflectionQuery collects the files of one lookup.
type reflectionQuery struct {
	stream         grpc.ClientStream
	files          []*descriptorpb.FileDescriptorProto
	hasFile        map[string]bool
	requests, size int
}

func (q *reflectionQuery) fetchImports(file *descriptorpb.FileDescriptorProto) error {
	for _, name := range file.GetDependency() {
		if q.hasFile[name] {
			continue
		}
		request := &reflection.ServerReflectionRequest_FileByFilename{FileByFilename: name}
		if err := q.send(&reflection.ServerReflectionRequest{MessageRequest: request}); err != nil {
			return err
		}
	}
	return nil
}

func (q *reflectionQuery) send(request *reflection.ServerReflectionRequest) error {
	q.requests++
	if q.requests > maxLookupRequests || q.size > maxLookupBytes {
		return errLookupTooLarge
	}
	// If sending returns io.EOF, receiving returns the real error.
	if err := q.stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	var reply reflection.ServerReflectionResponse
	if err := q.stream.RecvMsg(&reply); err != nil {
		return err
	}
	if failure := reply.GetErrorResponse(); failure != nil && failure.GetErrorCode() != int32(codes.NotFound) {
		return errors.New(failure.GetErrorMessage())
	}
	for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(encoded, file); err != nil {
			return err
		}
		if !q.hasFile[file.GetName()] {
			q.hasFile[file.GetName()] = true
			q.files = append(q.files, file)
			q.size += len(encoded)
		}
	}
	return nil
}

// resolver finds the type of each google.protobuf.Any in one message. It looks in the method's files, then among the
// standard types, and then asks the server's reflection.
type resolver struct {
	*dynamicpb.Types
	ctx       context.Context //nolint:containedctx // protojson passes none
	server    *serverTypes
	channel   *channel
	waitUntil time.Time // bounds the total wait for all of the message's types
	// unknown is the last type that was not found. lookupErr is the last error in asking the server for a type.
	unknown   protoreflect.FullName
	lookupErr error
}

// FindMessageByURL never fails: it returns opaqueType for a type that it cannot find.
func (r *resolver) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	name := protoreflect.FullName(url[strings.LastIndex(url, "/")+1:])
	if found, err := r.FindMessageByName(name); err == nil {
		return found, nil
	}
	if name.Parent() == "google.protobuf" || name.Parent() == "google.rpc" {
		if found, err := protoregistry.GlobalTypes.FindMessageByName(name); err == nil {
			return found, nil
		}
	}
	found, err := r.await(r.server.find(r.ctx, r.channel, name))
	if found != nil {
		return found, nil
	}
	r.unknown = name
	if err != nil {
		r.lookupErr = err
	}
	return opaqueType{}, nil
}

// await waits for a lookup for at most half of the call's remaining time, so that a slow lookup causes no timeout.
func (r *resolver) await(l *typeLookup) (protoreflect.MessageType, error) {
	select {
	case <-l.done:
		return l.found, l.err
	default:
	}
	began := time.Now()
	if r.waitUntil.IsZero() {
		wait := lookupTimeout
		if deadline, hasDeadline := r.ctx.Deadline(); hasDeadline {
			wait = min(wait, deadline.Sub(began)/2)
		}
		r.waitUntil = began.Add(wait)
	}
	ctx, cancel := context.WithDeadline(r.ctx, r.waitUntil)
	defer cancel()
	defer func() { sdk.Queued(r.ctx, time.Since(began)) }()
	select {
	case <-l.done:
		return l.found, l.err
	case <-ctx.Done():
		return nil, errSlowLookup
	}
}

// The target chooses the type names in its replies, so all the work and memory that they can cause is bounded.
const (
	maxTypes     = 1024
	maxNameBytes = 512
	// maxTypeBytes bounds the descriptors that are kept, by their size on the wire.
	maxTypeBytes  = 32 << 20
	lookupTimeout = 5 * time.Second
	// A type that was not found is looked up again after a backoff, which doubles up to maxBackoff.
	minBackoff = time.Second
	maxBackoff = 5 * time.Minute
)

var (
	errSlowLookup   = errors.New("it did not answer in time")
	errTooManyTypes = errors.New("simload has reached its limit on the types that it asks for")
)

// typeLookup is one lookup of a type by reflection. Its other fields are set when done is closed.
type typeLookup struct {
	done chan struct{}
	// found and err are both nil if the server has no such type, or does not support reflection.
	found protoreflect.MessageType
	err   error
}

func finishedLookup(err error) *typeLookup {
	l := &typeLookup{done: make(chan struct{}), err: err}
	close(l.done)
	return l
}

// cachedType is the latest lookup of one name, and its backoff.
type cachedType struct {
	lookup  *typeLookup
	backoff time.Duration
	retryAt time.Time // zero while the server is being asked, and once the type is found
}

// serverTypes looks message types up by reflection, one at a time, and caches the results.
type serverTypes struct {
	found sync.Map // from protoreflect.FullName to a *typeLookup that has the type; calls read it without a lock

	mu    sync.Mutex
	cache map[protoreflect.FullName]*cachedType

	fetchMu sync.Mutex // guards the fields below
	fetched []*dynamicpb.Types
	size    int
}

// find returns a lookup without waiting for it. Calls share the lookup, so it outlives the call that began it.
func (s *serverTypes) find(ctx context.Context, ch *channel, name protoreflect.FullName) *typeLookup {
	if lookup, ok := s.found.Load(name); ok {
		return lookup.(*typeLookup)
	}
	if len(name) > maxNameBytes || !name.IsValid() {
		return finishedLookup(nil)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	cached := s.cache[name]
	switch {
	case cached != nil && (cached.retryAt.IsZero() || time.Now().Before(cached.retryAt)):
		return cached.lookup
	case cached == nil && len(s.cache) == maxTypes:
		return finishedLookup(errTooManyTypes)
	}
	if err := sdk.Ready(ctx); err != nil {
		return finishedLookup(err)
	}
	lookup := &typeLookup{done: make(chan struct{})}
	if cached == nil {
		cached = &cachedType{lookup: lookup}
		s.cache[name] = cached
	}
	// Calls get the old result during a repeated lookup, so that they do not wait again for a server that is silent.
	cached.retryAt = time.Time{}
	md, _ := metadata.FromOutgoingContext(ctx)
	go func() {
		lookup.found, lookup.err = s.fetch(md, ch, name)
		s.record(cached, lookup)
		if lookup.found != nil {
			s.found.Store(name, lookup)
		}
	}()
	return cached.lookup
}

func (s *serverTypes) record(cached *cachedType, lookup *typeLookup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(lookup.done)
	cached.lookup = lookup
	if lookup.found == nil {
		cached.backoff = min(max(2*cached.backoff, minBackoff), maxBackoff)
		cached.retryAt = time.Now().Add(cached.backoff)
	}
}

func (s *serverTypes) fetch(md metadata.MD, ch *channel, name protoreflect.FullName) (protoreflect.MessageType, error) {
	ctx, cancel := context.WithTimeout(metadata.NewOutgoingContext(context.Background(), md), lookupTimeout)
	defer cancel()
	s.fetchMu.Lock()
	defer s.fetchMu.Unlock()
	for _, types := range s.fetched {
		if found, err := types.FindMessageByName(name); err == nil {
			return found, nil
		}
	}
	if s.size >= maxTypeBytes {
		return nil, errTooManyTypes
	}
	files, size, err := ch.reflect(ctx, string(name))
	if status.Code(err) == codes.Unimplemented {
		return nil, nil //nolint:nilnil // a server without reflection has no type to give, which is not an error
	} else if err != nil {
		return nil, err
	}
	types := dynamicpb.NewTypes(files)
	found, _ := types.FindMessageByName(name)
	if found != nil {
		s.fetched = append(s.fetched, types)
		s.size += size
	}
	return found, nil
}

// opaqueType replaces the type of an Any when that is unknown. To protojson it is a BytesValue, so its JSON is
// {"@type": URL, "value": base64}. Its wire form is those bytes, unchanged.
type opaqueType struct{}

func (opaqueType) Descriptor() protoreflect.MessageDescriptor {
	return new(wrapperspb.BytesValue).ProtoReflect().Descriptor()
}

func (t opaqueType) New() protoreflect.Message  { return opaque{dynamicpb.NewMessage(t.Descriptor())} }
func (t opaqueType) Zero() protoreflect.Message { return t.New() }

type opaque struct{ *dynamicpb.Message }

func (o opaque) Interface() protoreflect.ProtoMessage { return o }
func (o opaque) ProtoReflect() protoreflect.Message   { return o }

func (o opaque) ProtoMethods() *protoiface.Methods {
	value := o.Descriptor().Fields().Get(0)
	return &protoiface.Methods{
		Flags: protoiface.SupportMarshalDeterministic,
		Marshal: func(in protoiface.MarshalInput) (protoiface.MarshalOutput, error) {
			return protoiface.MarshalOutput{Buf: append(in.Buf, o.Get(value).Bytes()...)}, nil
		},
		Unmarshal: func(in protoiface.UnmarshalInput) (protoiface.UnmarshalOutput, error) {
			o.Set(value, protoreflect.ValueOfBytes(bytes.Clone(in.Buf)))
			return protoiface.UnmarshalOutput{}, nil
		},
	}
}
