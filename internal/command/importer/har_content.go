package importer

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"
)

// harReader reads the entries of one file.
type harReader struct {
	creator string
	// readBeside reads a file by its path from the HAR file's folder. It may be nil.
	readBeside func(name string) ([]byte, error)
	// attached holds what it has given, and attachedBytes counts that.
	attached      map[string]storedText
	attachedBytes int
}

// storedText is a body as the file has it.
type storedText struct {
	text string
	// isBytes says that text is the body's own bytes, from base64 or from a file.
	isBytes bool
	// misencoded says that the HAR file is not UTF-8 there.
	misencoded bool
	// fault says why there is no text, in words that follow "which".
	fault string
}

const notBase64 = "the recording marks as base64 though it is not"

// content reads a request's postData or a response's content.
func (r *harReader) content(body map[string]gjson.Result) storedText {
	text := storedString(body["text"])
	switch name := cmp.Or(body["_file"].Str, body["_sha1"].Str); {
	case text == "" && name != "":
		return r.attachment(name)
	case !markedBase64(body):
		return storedText{text: text, misencoded: !utf8.ValidString(body["text"].Raw)}
	}
	if decoded, ok := fromBase64(text); ok {
		return storedText{text: decoded, isBytes: true}
	}
	return storedText{text: text, fault: notBase64}
}

func markedBase64(body map[string]gjson.Result) bool {
	return strings.EqualFold(cmp.Or(body["encoding"].Str, body["_encoding"].Str), "base64")
}

// attachmentName is how Playwright names a body that it saves. A HAR file can have no other file read.
var attachmentName = regexp.MustCompile(`^[0-9a-f]{40}(\.\w{1,16})?$`)

// attachment reads a body that Playwright saved beside the HAR file, or in a trace's folder of resources.
func (r *harReader) attachment(name string) storedText {
	stored, known := r.attached[name]
	if known {
		return stored
	}
	stored.fault = fmt.Sprintf("is in %.80q, a file that cannot be read from beside the HAR file", name)
	if r.readBeside == nil || !filepath.IsLocal(name) || !attachmentName.MatchString(path.Base(name)) || r.attachedBytes > MaxHARBytes {
		return stored
	}
	data, err := r.readBeside(name)
	if err != nil {
		data, err = r.readBeside(path.Join("resources", name))
	}
	if err == nil {
		stored = storedText{text: string(data), isBytes: true}
	}
	r.attached[name] = stored
	r.attachedBytes += len(data)
	return stored
}

// surrogateEscape matches JSON's escape of half a character. It also takes whole pairs and escaped backslashes, to pass over them.
var surrogateEscape = regexp.MustCompile(`(?i)\\\\|\\ud[89ab][[:xdigit:]]{2}\\ud[c-f][[:xdigit:]]{2}|\\u(d[89a-f][[:xdigit:]]{2})`)

// loneSurrogates returns where JSON escapes half a character. A parser makes U+FFFD of each.
func loneSurrogates(json string) (found [][]int) {
	if !strings.Contains(json, `\ud`) && !strings.Contains(json, `\uD`) {
		return nil
	}
	for _, at := range surrogateEscape.FindAllStringSubmatchIndex(json, -1) {
		if at[2] >= 0 {
			found = append(found, at[:2])
		}
	}
	return found
}

// storedString returns a string's content, or anything else but null as it is written.
// mitmproxy stores each byte that it cannot decode as a lone surrogate, from U+DC80 to U+DCFF.
func storedString(v gjson.Result) string {
	switch v.Type {
	case gjson.Null:
		return ""
	case gjson.String:
	default:
		return v.Raw
	}
	lone := loneSurrogates(v.Raw)
	if len(lone) == 0 {
		return v.Str
	}
	var b strings.Builder
	done := len(`"`)
	for _, at := range lone {
		b.WriteString(gjson.Parse(`"` + v.Raw[done:at[0]] + `"`).Str)
		unit, _ := strconv.ParseUint(v.Raw[at[0]+len(`\u`):at[1]], 16, 16) // the pattern has checked it
		if 0xDC80 <= unit && unit <= 0xDCFF {
			b.WriteByte(byte(unit))
		} else {
			b.WriteRune(utf8.RuneError)
		}
		done = at[1]
	}
	return b.String() + gjson.Parse(`"`+v.Raw[done:]).Str
}

// fromBase64 takes it with or without padding and line breaks.
func fromBase64(text string) (string, bool) {
	decoded, err := base64.RawStdEncoding.Strict().DecodeString(strings.TrimRight(text, "=\r\n"))
	return string(decoded), err == nil
}

// fromLatin1 takes each character for one byte, which is how browsers and mitmproxy store what is not UTF-8.
func fromLatin1(text string) (string, bool) {
	bytes, err := charmap.ISO8859_1.NewEncoder().String(text)
	return bytes, err == nil
}

// hasControls says whether s has control characters that text does not.
func hasControls(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\r' && r != '\n' })
}
