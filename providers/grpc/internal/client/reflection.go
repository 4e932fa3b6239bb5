package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/simload/simload/plugins/sdk"
)

// These bound one lookup by reflection: the file that defines a symbol, and all that it imports.
const (
	maxLookupRequests = 4096
	maxLookupBytes    = 32 << 20
)

var errLookupTooLarge = errors.New("its files are too many or too large")

// describeService asks the server for the files that define a service. There are none if it does not know the service.
func (ch *channel) describeService(ctx context.Context, service string) (*protoregistry.Files, error) {
	if err := ch.await(ctx); err != nil {
		return nil, err
	}
	files, _, err := ch.reflect(ctx, service)
	if err != nil {
		return nil, sdk.Kind(fmt.Errorf("the reflection of %s did not describe %s; set proto_files (%w)", ch.address, service,
			err), "reflection")
	}
	return files, nil
}

// reflect returns the files that define a symbol, and their size on the wire.
func (ch *channel) reflect(ctx context.Context, symbol string) (files *protoregistry.Files, size int, err error) {
	// The two versions have the same messages.
	for _, version := range []string{"v1", "v1alpha"} {
		files, size, err = ch.fetch(ctx, "/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo", symbol)
		if status.Code(err) != codes.Unimplemented {
			break
		}
	}
	return files, size, err
}

func (ch *channel) fetch(ctx context.Context, path, symbol string) (*protoregistry.Files, int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := ch.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return nil, 0, err
	}
	q := reflectionQuery{stream: stream, have: map[string]bool{}}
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
	have           map[string]bool
	requests, size int
}

func (q *reflectionQuery) fetchImports(file *descriptorpb.FileDescriptorProto) error {
	for _, name := range file.GetDependency() {
		if q.have[name] {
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
	if refusal := reply.GetErrorResponse(); refusal != nil && refusal.GetErrorCode() != int32(codes.NotFound) {
		return errors.New(refusal.GetErrorMessage())
	}
	for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(encoded, file); err != nil {
			return err
		}
		if !q.have[file.GetName()] {
			q.have[file.GetName()] = true
			q.files = append(q.files, file)
			q.size += len(encoded)
		}
	}
	return nil
}
