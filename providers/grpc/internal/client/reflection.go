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

// describe asks the server for the files that define a service. There are none
// if it does not know the service.
func (ch *channel) describe(ctx context.Context, service string) (_ *protoregistry.Files, err error) {
	if err := ch.await(ctx); err != nil {
		return nil, err
	}
	// The two versions have the same messages.
	for _, version := range []string{"v1", "v1alpha"} {
		var files *protoregistry.Files
		files, err = ch.fetch(ctx, "/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo", service)
		if err == nil {
			return files, nil
		}
		if status.Code(err) != codes.Unimplemented {
			break
		}
	}
	return nil, sdk.Kind(fmt.Errorf("the reflection of %s did not describe %s; set proto_files (%w)", ch.address, service, err), "reflection")
}

func (ch *channel) fetch(ctx context.Context, path, service string) (*protoregistry.Files, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := ch.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path)
	if err != nil {
		return nil, err
	}
	q := inquiry{stream: stream, have: map[string]bool{}}
	err = q.ask(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
	})
	// A server may leave out what a file imports. The list grows as it is walked.
	for i := 0; err == nil && i < len(q.files); i++ {
		err = q.askForImports(q.files[i])
	}
	if err != nil {
		return nil, err
	}
	// Servers often lack imports that hold only options, which calls do not need.
	return protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&descriptorpb.FileDescriptorSet{File: q.files})
}

type inquiry struct {
	stream grpc.ClientStream
	files  []*descriptorpb.FileDescriptorProto
	have   map[string]bool
}

func (q *inquiry) askForImports(file *descriptorpb.FileDescriptorProto) error {
	for _, name := range file.GetDependency() {
		if q.have[name] {
			continue
		}
		request := &reflection.ServerReflectionRequest_FileByFilename{FileByFilename: name}
		if err := q.ask(&reflection.ServerReflectionRequest{MessageRequest: request}); err != nil {
			return err
		}
	}
	return nil
}

func (q *inquiry) ask(request *reflection.ServerReflectionRequest) error {
	// After io.EOF, receiving gives the reason.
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
	for _, wire := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(wire, file); err != nil {
			return err
		}
		if !q.have[file.GetName()] {
			q.have[file.GetName()], q.files = true, append(q.files, file)
		}
	}
	return nil
}
