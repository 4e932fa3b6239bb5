package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

func (x *rpc) resolver(ctx context.Context) *resolver {
	return &resolver{Types: x.types, ctx: ctx, server: x.serverTypes, channel: x.channel}
}

func (x *rpc) encodeRequest(ctx context.Context, text sdk.JSON) ([]byte, error) {
	message, types := dynamicpb.NewMessage(x.Input()), x.resolver(ctx)
	err := protojson.UnmarshalOptions{Resolver: types}.Unmarshal([]byte(cmp.Or(text, "{}")), message)
	switch {
	case types.lookupErr != nil: // do not send an Any as raw bytes: its type may exist, with a field named "value"
		err = fmt.Errorf("the reflection of %s did not describe %s; add its file to proto_files (%w)", x.channel.address,
			types.unknown, types.lookupErr)
		return nil, errors.Join(sdk.Ready(ctx), sdk.Kind(err, "reflection"))
	case err != nil && types.unknown != "":
		err = fmt.Errorf("%w; neither proto_files nor the server's reflection has the type %q, so it takes only its bytes, "+
			"as value", err, types.unknown)
	case err == nil:
		return proto.Marshal(message)
	}
	return nil, exchange.Errorf("invalid_argument", "message is not a valid %s: %w", x.Input().FullName(), err)
}

func (x *rpc) decodeReply(ctx context.Context, encoded []byte) (sdk.JSON, error) {
	message, w := dynamicpb.NewMessage(x.Output()), jsonWriter{types: x.resolver(ctx)}
	w.err = proto.UnmarshalOptions{Resolver: x.types}.Unmarshal(encoded, message)
	if w.err == nil {
		w.message(message)
	}
	if w.err != nil {
		return "", exchange.Errorf("bad_response", "the reply is not a valid %s: %w", x.Output().FullName(), w.err)
	}
	return sdk.JSON(w.text), nil
}

// decodeDetails returns a status's details as JSON. A detail that cannot be decoded is given as base64, so that the
// call still reports the server's status rather than a decoding error.
func (x *rpc) decodeDetails(ctx context.Context, details []*anypb.Any) sdk.JSON {
	w := jsonWriter{types: x.resolver(ctx)}
	w.writeList("[]", len(details), func(i int) {
		w.err = nil
		w.message(details[i].ProtoReflect())
		if w.err != nil {
			w.raw(`{"@type":`)
			w.quoted(details[i].GetTypeUrl())
			w.raw(`,"value":`)
			w.quoted(base64.StdEncoding.EncodeToString(details[i].GetValue()))
			w.raw("}")
		}
	})
	return sdk.JSON(w.text)
}

// jsonWriter writes a message as JSON. Unlike protojson, it writes 64-bit integers as numbers, so that they compare
// with numbers in expressions, and it writes null for every unset field.
type jsonWriter struct {
	types *resolver
	text  []byte
	err   error
}

func (w *jsonWriter) raw(text string)    { w.text = append(w.text, text...) }
func (w *jsonWriter) quoted(text string) { w.text = gjson.AppendJSONString(w.text, text) }

// writeList writes n elements, separated by commas, between brackets, which is "[]" or "{}".
func (w *jsonWriter) writeList(brackets string, n int, element func(int)) {
	w.raw(brackets[:1])
	for i := range n {
		if i > 0 {
			w.raw(",")
		}
		element(i)
	}
	w.raw(brackets[1:])
}

func (w *jsonWriter) message(m protoreflect.Message) {
	name, fields := m.Descriptor().FullName(), m.Descriptor().Fields()
	switch {
	case name == "google.protobuf.Int64Value" || name == "google.protobuf.UInt64Value":
		w.field(m, fields.Get(0))
	case name.Parent() == "google.protobuf":
		options := protojson.MarshalOptions{Resolver: w.types, UseProtoNames: true, EmitUnpopulated: true}
		text, err := options.Marshal(m.Interface())
		w.text = append(w.text, text...)
		if err != nil {
			w.err = err
		}
	default:
		w.writeList("{}", fields.Len(), func(i int) {
			w.quoted(string(fields.Get(i).Name()))
			w.raw(":")
			w.field(m, fields.Get(i))
		})
	}
}

func (w *jsonWriter) field(m protoreflect.Message, f protoreflect.FieldDescriptor) {
	switch v := m.Get(f); {
	case f.IsList():
		w.writeList("[]", v.List().Len(), func(i int) { w.singleValue(f, v.List().Get(i)) })
	case f.IsMap():
		w.entries(f.MapValue(), v.Map())
	case f.HasPresence() && !m.Has(f) && !f.HasDefault():
		w.raw("null")
	default:
		w.singleValue(f, v)
	}
}

func (w *jsonWriter) entries(f protoreflect.FieldDescriptor, entries protoreflect.Map) {
	var keys []protoreflect.MapKey
	for key := range entries.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
	w.writeList("{}", len(keys), func(i int) {
		w.quoted(keys[i].String())
		w.raw(":")
		w.singleValue(f, entries.Get(keys[i]))
	})
}

func (w *jsonWriter) singleValue(f protoreflect.FieldDescriptor, v protoreflect.Value) {
	switch plain := v.Interface().(type) {
	case protoreflect.Message:
		w.message(plain)
	case string:
		w.quoted(plain)
	case []byte:
		w.quoted(base64.StdEncoding.EncodeToString(plain))
	case float32:
		w.float(float64(plain), 32)
	case float64:
		w.float(plain, 64)
	case protoreflect.EnumNumber:
		if known := f.Enum().Values().ByNumber(plain); known != nil {
			w.quoted(string(known.Name()))
		} else {
			w.raw(v.String())
		}
	default: // an integer or a bool
		w.raw(v.String())
	}
}

func (w *jsonWriter) float(n float64, bits int) {
	switch {
	case math.IsNaN(n):
		w.quoted("NaN")
	case math.IsInf(n, 1):
		w.quoted("Infinity")
	case math.IsInf(n, -1):
		w.quoted("-Infinity")
	default:
		w.text = strconv.AppendFloat(w.text, n, 'g', -1, bits)
	}
}
