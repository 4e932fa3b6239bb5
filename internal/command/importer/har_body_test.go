package importer_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/simload/simload/internal/command/importer/har"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

const (
	chrome  = "WebInspector"
	firefox = "Firefox"
)

type header struct{ name, value string }

// upload is a HAR file of one POST to /up.
type upload struct {
	creator, contentType string
	// length is the Content-Length, if it is above 0.
	length int
	// request is more JSON for the request, and header one more of its headers.
	request string
	header  header
	want    []string
}

func quoted(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

func (u upload) har() string {
	var headers []string
	for _, h := range []header{{"Content-Type", u.contentType}, {"Content-Length", fmt.Sprint(u.length)}, u.header} {
		if h.value != "" && h.value != "0" {
			headers = append(headers, fmt.Sprintf(`{"name":%q,"value":%s}`, h.name, quoted(h.value)))
		}
	}
	return fmt.Sprintf(
		`{"log":{"creator":{"name":%q},"entries":[{"startedDateTime":"2026-01-01T00:00:00Z","response":{"status":200},
		"request":{"method":"POST","url":"http://a.test/up","headers":[%s],%s}}]}}`, u.creator, strings.Join(headers, ","),
		u.request)
}

func posted(text string) string { return `"postData":{"text":` + quoted(text) + `}` }

func withParams(params string) string { return `"postData":{"params":[` + params + `]}` }

// latin1 gives a character for each byte.
func latin1(s string) string {
	runes := make([]rune, len(s))
	for i, c := range []byte(s) {
		runes[i] = rune(c)
	}
	return string(runes)
}

func gzipped(s string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(s))
	_ = w.Close()
	return packed.String()
}

const (
	formData  = httpmsg.MultipartType + "; boundary=b"
	picture   = "GIF89a\x00\x80\xff"
	asBase64  = "R0lGODlhAID/"
	picPart   = `content_base64 = "` + asBase64 + `"`
	bodyToSet = "body_file = var.post_up_file"
	partToSet = "filebase64(var.post_up_file)"
	titlePart = "--b\r\nContent-Disposition: form-data; name=\"title\"\r\n\r\né\r\n"
	picParams = `{"name":"title","value":"é"},{"name":"pic","fileName":"a.gif","contentType":"image/gif"`
)

func formWith(file string) string {
	return titlePart + "--b\r\nContent-Disposition: form-data; name=\"pic\"; filename=\"a.gif\"\r\n" +
		"Content-Type: image/gif\r\n\r\n" + file + "\r\n--b--\r\n"
}

func formOf(parts ...string) upload {
	body := "--b\r\nContent-Disposition: form-data; " + strings.Join(parts,
		"\r\n--b\r\nContent-Disposition: form-data; ") + "\r\n--b--\r\n"
	return upload{contentType: formData, length: len(body), request: posted(latin1(body))}
}

func (u upload) wanting(texts ...string) upload {
	u.want = texts
	return u
}

var wholeForm = formWith(picture)

var uploadCases = map[string]upload{
	"absent": {
		creator: chrome, contentType: httpmsg.FormType, length: 55, request: `"bodySize":0`,
		want: []string{bodyToSet, "action.post_up is to send in place of its body, which the recording lacks (55 bytes)"},
	},
	"absent, by bodySize": {request: `"bodySize":9`, want: []string{bodyToSet}},
	"absent, and chunked": {
		header: header{"Transfer-Encoding", "chunked"}, request: `"bodySize":-1`,
		want: []string{bodyToSet},
	},
	"absent form": {contentType: formData, request: `"bodySize":0`, want: []string{bodyToSet}},
	"discarded":   {request: `"_requestBodyStatus":"discarded:too-large"`, want: []string{bodyToSet}},
	"perhaps absent": {
		contentType: httpmsg.JSONType, request: `"bodySize":-1`,
		want: []string{"action.post_up has a Content-Type but no body"},
	},
	"none was sent": {
		contentType: httpmsg.JSONType, header: header{"content-length", "00"}, request: `"bodySize":0`,
		want: []string{"!body"},
	},
	"cut short": {
		creator: firefox, contentType: httpmsg.FormType, length: 55, request: `"bodySize":3,` + posted("a=1"),
		want: []string{bodyToSet, "only in part (3 of 55 bytes)"},
	},
	"perhaps cut short": {
		contentType: httpmsg.JSONType, request: posted(`{"a":`),
		want: []string{"action.post_up has a body that is not valid JSON"},
	},
	"edited": {
		contentType: httpmsg.JSONType, length: 55, request: posted(`{"a":1}`),
		want: []string{"json = { a = 1 }", "7 bytes in the recording, but 55 were sent"},
	},
	"replaced bytes":        {length: 2, request: posted("a\uFFFD"), want: []string{bodyToSet, "damaged"}},
	"replaced, and counted": {request: `"bodySize":4,` + posted("a\uFFFD"), want: []string{bodyToSet, "damaged"}},
	"a real U+FFFD":         {length: 4, request: posted("a\uFFFD"), want: []string{"body = \"a\uFFFD\""}},
	"not base64": {
		request: `"postData":{"encoding":"base64","text":"a b!"}`,
		want:    []string{bodyToSet, "marks as base64"},
	},
	"characters counted": {request: `"bodySize":4,` + posted("café"), want: []string{`body = "café"`}},
	"text like bytes": {
		creator: firefox, length: 4, request: `"bodySize":2,` + posted("Ã©"),
		want: []string{`body = "Ã©"`},
	},
	"text like base64": {length: 4, request: posted("test"), want: []string{`body = "test"`}},
	"bytes of no size": {
		creator: chrome, request: posted(latin1(picture)),
		want: []string{"Saved bodies/", "no size in the recording confirms"},
	},
	"in its charset": {
		contentType: "text/plain; charset=shift_jis", length: 4, request: posted(latin1("\x93\xfa\x96\x7b")),
		want: []string{`body = "日本"`},
	},
	"decompressed": {
		creator: chrome, contentType: httpmsg.JSONType, length: 27, header: header{"Content-Encoding", "gzip"},
		request: posted(`{"a":1}`),
		want:    []string{"json = { a = 1 }", "without compression", "!Content-Encoding", "!were sent"},
	},
	"many percent signs": {request: posted(strings.Repeat("%", 30000)), want: []string{"Saved bodies/"}},
	"a file of Insomnia": {
		creator: "Insomnia REST Client", contentType: "image/gif", request: posted(asBase64),
		want: []string{"Saved bodies/", "read as base64"},
	},
	"a query apart": {
		creator: "Insomnia REST Client", request: `"queryString":[{"name":"a","value":"b c"},{"name":"a","value":"&"}]`,
		want: []string{`query = { a = ["b c", "&"] }`},
	},
	"older Firefox": {
		creator: firefox, request: posted("Content-Type: " + httpmsg.FormType + "\r\nContent-Length: 3\r\n\r\na=1"),
		want: []string{`form = { a = "1" }`},
	},

	"a secret in bytes": {
		request: `"postData":{"encoding":"base64","text":"` +
			base64.StdEncoding.EncodeToString([]byte("\x81\xa8password\xa6SECRET\x01")) + `"}`,
		want: []string{bodyToSet, "may hold a secret", "!Saved"},
	},
	"a secret, compressed": {
		header: header{"Content-Encoding", "gzip"}, request: posted(latin1(gzipped(`{"password":"SECRET"}`))),
		want: []string{bodyToSet, "may hold a secret", "!Saved"},
	},
	"a file left out": {
		creator: chrome, contentType: formData, length: len(wholeForm), request: posted(formWith("")),
		want: []string{partToSet, `title = "é"`, "a.gif, which the recording lacks"},
	},
	"an empty file": {
		contentType: formData, length: len(formWith("")), request: posted(formWith("")),
		want: []string{`content = ""`, "!_file"},
	},
	"a damaged file": {
		contentType: formData, length: len(wholeForm), request: posted(strings.ToValidUTF8(wholeForm, "\uFFFD")),
		want: []string{partToSet, `title = "é"`, "a.gif, which the recorder damaged"},
	},
	"a shortened file": {
		contentType: formData, length: len(wholeForm), request: posted(formWith("GIF")),
		want: []string{partToSet, "a.gif, which the recording has only in part"},
	},
	"cut in a file": {
		creator: firefox, contentType: formData, length: len(wholeForm),
		request: posted(latin1(wholeForm[:len(wholeForm)-10])),
		want:    []string{partToSet, `title = "é"`, `any field that came after "pic"`},
	},
	"cut between parts": {
		contentType: formData, request: posted(titlePart + "--b\r\n"),
		want: []string{bodyToSet, "whole form"},
	},
	"no file chosen": formOf("name=\"f\"; filename=\"\"\r\n\r\n", "name=\"password\"\r\n\r\nSECRET").
		wanting(`name=\"f\"; filename=\"\"\r\n\r\n\r\n`, `\r\n${var.password}\r\n`, "boundary=simload-", "!SECRET"),
	"a GraphQL upload": formOf("name=\"operations\"\r\n\r\n{}", "name=\"map\"\r\n\r\n{}",
		"name=\"0\"; filename=\"a\"\r\n\r\n"+picture).wanting("Saved bodies/", "boundary=simload-"),
	"what cannot be kept": formOf("name=\"f\"; filename=\"\"\r\n\r\n", "name=\"password\"\r\n\r\nSECRET", "name=\"g\"; "+
		"filename=\"d/a\"\r\n\r\n"+picture).wanting(picPart, `"d/a"`, `without the empty filename of the field "f"`),
	"params, marked": {
		contentType: formData, request: withParams(picParams + `,"encoding":"base64","value":"` + asBase64 + `"}`),
		want: []string{picPart, "!confirms"},
	},
	"params of no size": {
		contentType: formData, request: withParams(picParams + `,"value":"` + asBase64 + `"}`),
		want: []string{picPart, "no size in the recording confirms"},
	},
	"params as bytes": {
		contentType: formData, length: len(wholeForm),
		request: withParams(picParams + `,"value":` + quoted(latin1(picture)) + `}`),
		want:    []string{picPart, `title = "é"`, "!confirms"},
	},
	"params with no value": {
		contentType: formData, length: len(wholeForm), request: withParams(picParams + `}`),
		want: []string{partToSet, "a.gif, which the recording lacks"},
	},
	"params of Chrome": {
		contentType: formData, request: withParams(`{"name":"pic","value":"(binary)"}`),
		want: []string{partToSet},
	},
	"params of Insomnia": {
		creator: "Insomnia REST Client", contentType: httpmsg.MultipartType,
		request: withParams(`{"name":"pic","fileName":"/home/ann/a.gif"}`),
		want:    []string{partToSet, `filename = "a.gif"`, "!ann/"},
	},
	"fields, escaped": {
		contentType: httpmsg.FormType, length: len("a=b+c%2B"), request: withParams(`{"name":"a","value":"b+c%2B"}`),
		want: []string{`a = "b c+"`},
	},
	"fields, unescaped": {
		contentType: httpmsg.FormType, length: len("a=b%2Bc%2541"), request: withParams(`{"name":"a","value":"b+c%41"}`),
		want: []string{`a = "b+c%41"`},
	},
	"fields with no values": {
		contentType: httpmsg.FormType, length: 55, request: withParams(`{"name":"a"},{"name":"b"}`),
		want: []string{bodyToSet},
	},
	"an attachment not here": {
		request: `"postData":{"_file":"` + strings.Repeat("a", 40) + `.bin"}`,
		want:    []string{bodyToSet, "cannot be read from beside the HAR file"},
	},
}

func TestHARBodies(t *testing.T) {
	for name, c := range uploadCases {
		t.Run(name, func(t *testing.T) {
			result, err := har.Import([]byte(c.har()), har.Options{})
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, c.want...)
		})
	}
}

func TestHARReadsOnlyPlaywrightsAttachments(t *testing.T) {
	hash := strings.Repeat("a", 40)
	for name, want := range map[string]string{
		hash + ".json": "json = { a = 1 }", "notes.json": bodyToSet, "../" + hash + ".json": bodyToSet,
	} {
		read := func(path string) ([]byte, error) {
			if !strings.HasPrefix(path, "resources/") && !strings.HasPrefix(path, "..") {
				return nil, fs.ErrNotExist
			}
			return []byte(`{"a":1}`), nil
		}
		result, err := har.Import([]byte(upload{request: `"postData":{"_sha1":` + quoted(name) + `}`}.har()), har.Options{
			ReadRelative: read,
		})
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, result, want)
	}
}
