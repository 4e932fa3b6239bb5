package sse

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/simload/simload/internal/testing/fuzztest"
)

// interpret is the standard's algorithm, on a stream that is all there.
func interpret(stream string) (events []Event) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(stream, "\uFEFF")),
		"\n")
	var kind, id string
	var data []string
	for _, line := range lines[:len(lines)-1] {
		name, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if data != nil {
				events = append(events, Event{cmp.Or(kind, "message"), id, strings.Join(data, "\n")})
			}
			kind, data = "", nil
		case name == "event":
			kind = value
		case name == "data":
			data = append(data, value)
		case name == "id" && !strings.Contains(value, "\x00"):
			id = value
		}
	}
	return events
}

func FuzzEvents(f *testing.F) {
	fuzztest.Run(f, 1000, []string{
		"\uFEFFevent: e\nid: 1\ndata: a\ndata:b\n\n: note\ndata\n\n", "data: 0123456789\r\n\r\nid\rdata: x\r\rdata: cut",
	}, func(t *testing.T, stream string) {
		want := interpret(stream)
		for _, from := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			if got, err := readAll(from, len(stream)); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
				t.Fatalf("got %q and %v, want %q", got, err, want)
			}
		}
		const limit = 10
		got, err := readAll(strings.NewReader(stream), limit)
		over := slices.ContainsFunc(got, func(e Event) bool { return len(e.Data) > limit })
		if over || !slices.Equal(got, want[:len(got)]) || len(got) < len(want) && !errors.Is(err, ErrTooLarge) {
			t.Fatalf("under a limit, got %q and %v of %q", got, err, want)
		}
	})
}
