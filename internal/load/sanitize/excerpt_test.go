package sanitize

import (
	"testing"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

func TestAnExcerptHasOnlyWhatWasRead(t *testing.T) {
	const reply = `{"id":"r-1","n":2,"tags":["a","b"],"user":{"name":"Ann","age":7},"page":"<p>Hi</p>"}`
	for want, paths := range map[string][]program.Path{
		`"(an object)"`:                                 nil,
		`{"id":"r-1"}`:                                  {{"id"}},
		`{"tags":["(text of 1 byte)","b"]}`:             {{"tags", "1"}},
		`{"n":2,"page":"(text of 9 bytes)"}`:            {{"n"}, {"page"}},
		`{"user":{"name":"Ann"}}`:                       {{"user", "name"}},
		`{"user":{"name":"(text of 3 bytes)","age":7}}`: {{"user"}},
	} {
		if got := Excerpt(value.Parse(reply), paths, isID); got != want {
			t.Errorf("%v: got %s, want %s", paths, got, want)
		}
	}
}
