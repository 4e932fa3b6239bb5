package value

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPackedValuesComeBackTheSameOrDoNotFit(t *testing.T) {
	values := rapid.SliceOf(rapid.OneOf(
		rapid.SampledFrom([]Value{{}, Parse(`{"a":[1]}`), Parse(`[]`), Parse(`123456789012345678901234567890`)}),
		rapid.Map(rapid.Bool(), Bool), rapid.Map(rapid.Int64(), Int), rapid.Map(rapid.Float64(), Float),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) Value { return String(string(b)) }),
		rapid.Map(rapid.Int64(), func(n int64) Value { return Duration(time.Duration(n)) }),
	))
	rapid.Check(t, func(t *rapid.T) {
		want := values.Draw(t, "values")
		packed, fits := AppendPacked(nil, 1<<20, want...)
		if got := Unpack(nil, string(packed)); !fits || !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		if _, fits := AppendPacked(nil, len(packed)-1, want...); fits {
			t.Fatalf("%d bytes fit in one fewer", len(packed))
		}
	})
}
