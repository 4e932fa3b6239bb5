package sse

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readAll(stream io.Reader, limit int) (events []Event, err error) {
	for r := NewReader(stream, limit); ; {
		e, err := r.Next()
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
}

func TestStreamsAreReadAlikeWhateverTheirLineEndsAndPieces(t *testing.T) {
	for stream, want := range map[string][]Event{
		"data: a\ndata:b\ndata:  c\n\n":                         {{"message", "", "a\nb\n c"}},
		"\uFEFFdata: a\n\n\uFEFFdata: b\n\n":                    {{"message", "", "a"}},
		": note\n\nretry: 5\nData: x\ndata : x\ndata: a:b\n\n":  {{"message", "", "a:b"}},
		"data\n\ndata\ndata\n\ndata: cut short\n":               {{"message", "", ""}, {"message", "", "\n"}},
		"event: lost\n\ndata: a\n\nevent: e\ndata: b\n\ndata\n": {{"message", "", "a"}, {"e", "", "b"}},
		"id: 1\n\ndata\n\nid: \x00\ndata\n\nid\ndata\n\n": {{"message", "1", ""}, {"message", "1", ""},
			{"message", "", ""}},
	} {
		for _, end := range []string{"\n", "\r", "\r\n"} {
			text := strings.ReplaceAll(stream, "\n", end)
			for _, from := range []io.Reader{
				strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text)),
				iotest.DataErrReader(strings.NewReader(text)),
			} {
				if got, err := readAll(from, 100); !slices.Equal(got, want) || !errors.Is(err, io.EOF) {
					t.Errorf("%q gave %q and %v, want %q", text, got, err, want)
				}
			}
		}
	}
}

type silent struct{ t *testing.T }

func (s silent) Read([]byte) (int, error) {
	s.t.Error("waited for more after a whole event")
	return 0, io.EOF
}

func TestAnEventIsNotHeldBack(t *testing.T) {
	for _, text := range []string{"data: a\r\r", "data: a\r\n\r\n", "data: a\n\n"} {
		if e, err := NewReader(io.MultiReader(strings.NewReader(text), silent{t}), 100).Next(); e.Data != "a" {
			t.Errorf("%q gave %q and %v", text, e, err)
		}
	}
}

func TestTheLimitIsForEachEvent(t *testing.T) {
	for stream, want := range map[string]error{
		strings.Repeat("data: 0123456789\r\n\r\n", 50): io.EOF,
		strings.Repeat(": keep alive\n", 50):           io.EOF,
		"data: 0123456789a\n\n":                        ErrTooLarge,
		"data: 01234\ndata: 56789\n\n":                 ErrTooLarge,
		strings.Repeat("x", 100):                       ErrTooLarge,
	} {
		if _, err := readAll(strings.NewReader(stream), 10); !errors.Is(err, want) {
			t.Errorf("%q ended with %v, want %v", stream, err, want)
		}
	}
}
