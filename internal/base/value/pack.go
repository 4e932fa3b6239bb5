package value

import "encoding/binary"

// durationTag marks a packed duration. Every other packed value begins with its Kind.
const durationTag = byte(KindJSON + 1)

// AppendPacked appends values in a short form, which only Unpack reads and which is never stored. It reports false, and
// stops early, if dst would grow beyond limit bytes.
func AppendPacked(dst []byte, limit int, values ...Value) (_ []byte, fits bool) {
	for _, v := range values {
		switch {
		case len(dst)+len(v.text) > limit:
			return dst, false
		case v.isDuration:
			dst = binary.AppendUvarint(append(dst, durationTag), v.bits)
		case v.kind == KindString || v.kind == KindJSON:
			dst = append(binary.AppendUvarint(append(dst, byte(v.kind)), uint64(len(v.text))), v.text...)
		default:
			dst = binary.AppendUvarint(append(dst, byte(v.kind)), v.bits)
		}
	}
	return dst, len(dst) <= limit
}

// Unpack appends the values that AppendPacked wrote. They share the memory of packed.
func Unpack(dst []Value, packed string) []Value {
	for packed != "" {
		tag := packed[0]
		number, size := binary.Uvarint([]byte(packed[1:min(len(packed), 1+binary.MaxVarintLen64)]))
		packed = packed[1+size:]
		switch kind := Kind(tag); {
		case tag == durationTag:
			dst = append(dst, Value{kind: KindString, isDuration: true, bits: number})
		case kind == KindString || kind == KindJSON:
			dst, packed = append(dst, Value{kind: kind, text: packed[:number]}), packed[number:]
		default:
			dst = append(dst, Value{kind: kind, bits: number})
		}
	}
	return dst
}
