package har

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// surrogateEscaped is JSON for bytes, as Python writes them after decoding with surrogateescape.
func surrogateEscaped(s string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, `\udc%02x`, s[0])
		} else {
			one := quoted(s[:size])
			b.WriteString(one[1 : len(one)-1])
		}
		s = s[size:]
	}
	return `"` + b.String() + `"`
}

func FuzzStoredBytes(f *testing.F) {
	corpus := []string{"GIF89a\x00\x80\xff", "café 日 😀", "Ã©", "test", `\udc80\` + "\xe9\"", "a\uFFFD"}
	fuzztest.Run(f, 1000, corpus, func(t *testing.T, sent string) {
		stored := []string{
			quoted(latin1(sent)), surrogateEscaped(sent), quoted(base64.StdEncoding.EncodeToString([]byte(sent))),
		}
		for _, text := range stored {
			b := bodyDecoder{Recorded: &convert.Recorded{}, size: len(sent), sizeFromHeader: true}
			b.readText(storedText{text: storedString(gjson.Parse(text))})
			if b.Body != sent || !b.SizeConfirmed {
				t.Errorf("%q, stored as %s, is read as %q", sent, text, b.Body)
			}
		}
	})
}

func quoted(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

// latin1 gives a character for each byte.
func latin1(s string) string {
	runes := make([]rune, len(s))
	for i, c := range []byte(s) {
		runes[i] = rune(c)
	}
	return string(runes)
}
