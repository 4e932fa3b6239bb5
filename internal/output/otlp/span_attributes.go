package otlp

import (
	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/protobuf/encoding/protowire"
)

// attributes are those of a span, already encoded. A span has them as its unknown fields, which the library copies into
// the request. Building and encoding three messages for each attribute would be most of the export's cost.
type attributes []byte

// The numbers of the fields Span.attributes, KeyValue.key and .value, and those of AnyValue.
const (
	attributesField, keyField, valueField = 9, 1, 2
	stringField, boolField, intField      = 1, 2, 3
)

// addText leaves out an empty text.
func (a *attributes) addText(key attribute.Key, text string) {
	if text != "" {
		text = validText(text)
		a.begin(key, protowire.SizeTag(stringField)+protowire.SizeBytes(len(text)))
		*a = protowire.AppendString(protowire.AppendTag(*a, stringField, protowire.BytesType), text)
	}
}

func (a *attributes) addInt(key attribute.Key, n int64) {
	a.addVarint(key, intField, uint64(n)) //nolint:gosec // protobuf writes a negative number in this way
}

func (a *attributes) addTrue(key attribute.Key) { a.addVarint(key, boolField, 1) }

func (a *attributes) addVarint(key attribute.Key, field protowire.Number, n uint64) {
	a.begin(key, protowire.SizeTag(field)+protowire.SizeVarint(n))
	*a = protowire.AppendVarint(protowire.AppendTag(*a, field, protowire.VarintType), n)
}

// begin writes an attribute up to its AnyValue, which has the given size.
func (a *attributes) begin(key attribute.Key, valueSize int) {
	size := protowire.SizeTag(keyField) + protowire.SizeBytes(len(key)) +
		protowire.SizeTag(valueField) + protowire.SizeBytes(valueSize)
	a.beginMessage(attributesField, size)
	*a = protowire.AppendString(protowire.AppendTag(*a, keyField, protowire.BytesType), string(key))
	a.beginMessage(valueField, valueSize)
}

func (a *attributes) beginMessage(field protowire.Number, size int) {
	*a = protowire.AppendTag(*a, field, protowire.BytesType)
	*a = protowire.AppendVarint(*a, uint64(size)) //nolint:gosec // a size is not negative
}
