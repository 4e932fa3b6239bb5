package client

import (
	"bytes"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoiface"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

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
