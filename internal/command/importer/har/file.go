package har

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// entry is one request and response of a HAR file. Its URL is zero if that is not an HTTP URL.
type entry struct {
	convert.Recorded
	start, end          time.Time
	page                string
	resourceType        string // the browser's classification, such as "image", or ""
	cached, failed      bool
	redirect            httpmsg.URL // where a redirect response leads, or zero
	responseBodyMissing bool        // the response had a body that the file does not include
}

type file struct {
	creator string
	titles  map[string]string // page titles, by page id
	entries []*entry          // sorted by start time
}

// parseFile uses gjson, since recorders disagree on the types of fields and on which they omit.
func parseFile(data []byte, readBeside func(name string) ([]byte, error)) (file, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return file{}, errors.New("it is a zip archive; unpack it, and import the HAR file from the unpacked folder")
	}
	data, err := importer.DecodeText(data)
	if err == nil && !json.Valid(data) {
		err = json.Unmarshal(data, new(struct{}))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return file{}, fmt.Errorf("it is not JSON, as a HAR file is: line %d: %w", importer.ErrorLine(syntax, data), err)
	} else if err != nil {
		return file{}, err
	}
	log := gjson.Get(string(data), "log")
	entries := log.Get("entries")
	if !entries.IsArray() {
		return file{}, errors.New("it is not a HAR file: it has no list at log.entries")
	}
	f := file{creator: log.Get("creator.name").Str, titles: map[string]string{}}
	for _, page := range log.Get("pages").Array() {
		f.titles[page.Get("id").String()] = page.Get("title").Str
	}
	reader := reader{creator: f.creator, readRelative: readBeside, attached: map[string]storedText{}}
	for i, raw := range entries.Array() {
		e, err := reader.readEntry(raw)
		if err != nil {
			return file{}, fmt.Errorf("entry %d: %w", i+1, err)
		}
		f.entries = append(f.entries, e)
	}
	slices.SortStableFunc(f.entries, func(a, b *entry) int { return a.start.Compare(b.start) })
	return f, nil
}

// maxDuration keeps a nonsensical duration from overflowing.
const maxDuration = 24 * time.Hour

func (r *reader) readEntry(raw gjson.Result) (*entry, error) {
	fields := raw.Map()
	request, response := fields["request"].Map(), fields["response"].Map()
	if request["url"].Type != gjson.String {
		return nil, errors.New("it has no request.url")
	}
	if !utf8.ValidString(request["url"].Raw) {
		return nil, errors.New("its request.url is not UTF-8; save the file as UTF-8")
	}
	start, err := parseStart(fields["startedDateTime"].String())
	if err != nil {
		return nil, err
	}
	took := min(max(fields["time"].Float(), 0), float64(maxDuration.Milliseconds()))
	e := &entry{
		start: start, end: start.Add(time.Duration(took * float64(time.Millisecond))),
		page: fields["pageref"].String(), resourceType: strings.ToLower(fields["_resourceType"].Str),
	}
	e.Method, e.Headers = strings.ToUpper(request["method"].Str), readPairs(request["headers"])
	e.URL, _ = httpmsg.ParseURL(request["url"].Str) // other URLs are counted and left out
	if !strings.Contains(request["url"].Str, "?") || strings.HasPrefix(r.creator, insomnia) {
		e.addQuery(request["queryString"])
	}
	e.readCookies(request["cookies"])
	r.readBody(e, request)
	r.readResponse(e, response)
	// A 304 shows that the server was asked, wherever the body came from. A request that a service worker made itself has
	// its own entry.
	e.cached = e.Response.Status != 304 && (fields["_fromCache"].Str != "" || fields["_fromCache"].Bool() ||
		strings.HasSuffix(fields["_fetchType"].Str, "Cache") || response["_fetchedViaServiceWorker"].Bool())
	return e, nil
}

func parseStart(s string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, strings.Replace(s, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("its startedDateTime, %.40q, is not a time such as 2024-05-17T09:30:00.000Z", s)
}

func readPairs(list gjson.Result) (pairs httpmsg.Pairs) {
	for _, item := range list.Array() {
		pairs.Add(item.Get("name").String(), item.Get("value").String())
	}
	return pairs
}

// addQuery merges queryString into the URL, for recorders that store the parameters only there.
func (e *entry) addQuery(parameters gjson.Result) {
	fields := strings.Split(e.URL.Query, "&")
	inURL, _ := httpmsg.DecodeFields(e.URL.Query)
	for _, p := range readPairs(parameters) {
		if !slices.Contains(inURL, p) {
			fields = append(fields, url.QueryEscape(p.Name)+"="+url.QueryEscape(p.Value))
		}
	}
	e.URL.Query = strings.TrimPrefix(strings.Join(fields, "&"), "&")
}

// readCookies rebuilds the Cookie header, for recorders that omit it.
func (e *entry) readCookies(cookies gjson.Result) {
	if e.Headers.Has("Cookie") {
		return
	}
	for _, cookie := range readPairs(cookies) {
		e.Headers.Add("Cookie", cookie.Name+"="+cookie.Value)
	}
}

func (r *reader) readResponse(e *entry, response map[string]gjson.Result) {
	body := response["content"].Map()
	to := &e.Response
	to.Status = int(response["status"].Int())
	to.Headers, to.Cookies = readPairs(response["headers"]), readPairs(response["cookies"])
	to.ContentType = httpmsg.MediaType(cmp.Or(to.Headers.Get("Content-Type"), body["mimeType"].Str))
	if !httpmsg.StaticType.MatchString(to.ContentType) {
		to.Body = r.readContent(body).text
		e.responseBodyMissing = to.Body == "" && body["size"].Int() > 0
	}
	for _, h := range to.Headers {
		if strings.EqualFold(h.Name, "Set-Cookie") {
			for line := range strings.Lines(h.Value) { // Firefox joins them with line breaks
				cookie, _, _ := strings.Cut(line, ";")
				name, value, _ := strings.Cut(strings.TrimSpace(cookie), "=")
				to.Cookies.Add(name, value)
			}
		}
	}
	e.failed = to.Status < 100 || to.Status > 599
	if slices.Contains([]int{301, 302, 303, 307, 308}, to.Status) {
		e.redirect = e.URL.Resolve(cmp.Or(to.Headers.Get("Location"), response["redirectURL"].Str))
	}
}

// reader reads the entries of one file.
type reader struct {
	creator      string
	readRelative func(name string) ([]byte, error)
	// attached caches the files read so far, and attachedBytes is their total size.
	attached      map[string]storedText
	attachedBytes int
}

// storedText is a body as it is stored in the HAR file.
type storedText struct {
	text       string
	isBytes    bool // text holds the exact bytes, from base64 or from an attached file
	misencoded bool // this part of the HAR file is not valid UTF-8
	// missingReason says why the body is unusable, as a clause that follows "which".
	missingReason string
}

const reasonNotBase64 = "the recording marks as base64 though it is not"

// readContent reads a request's postData or a response's content.
func (r *reader) readContent(body map[string]gjson.Result) storedText {
	text := storedString(body["text"])
	switch name := cmp.Or(body["_file"].Str, body["_sha1"].Str); {
	case text == "" && name != "":
		return r.readAttachment(name)
	case !isMarkedBase64(body):
		return storedText{text: text, misencoded: !utf8.ValidString(body["text"].Raw)}
	}
	if decoded, ok := fromBase64(text); ok {
		return storedText{text: decoded, isBytes: true}
	}
	return storedText{text: text, missingReason: reasonNotBase64}
}

func isMarkedBase64(body map[string]gjson.Result) bool {
	return strings.EqualFold(cmp.Or(body["encoding"].Str, body["_encoding"].Str), "base64")
}

// attachmentName matches the names under which Playwright saves bodies. No other file is ever read.
var attachmentName = regexp.MustCompile(`^[0-9a-f]{40}(\.\w{1,16})?$`)

// readAttachment reads a body that Playwright saved next to the HAR file, or in a trace's resources folder.
func (r *reader) readAttachment(name string) storedText {
	stored, known := r.attached[name]
	if known {
		return stored
	}
	stored.missingReason = fmt.Sprintf("is in %.80q, a file that cannot be read from beside the HAR file", name)
	isAttachment := filepath.IsLocal(name) && attachmentName.MatchString(path.Base(name))
	if r.readRelative == nil || !isAttachment || r.attachedBytes > MaxBytes {
		return stored
	}
	data, err := r.readRelative(name)
	if err != nil {
		data, err = r.readRelative(path.Join("resources", name))
	}
	if err == nil {
		stored = storedText{text: string(data), isBytes: true}
	}
	r.attached[name] = stored
	r.attachedBytes += len(data)
	return stored
}

// storedString returns the content of a string, "" for null, and the JSON of anything else. mitmproxy stores each byte
// that it cannot decode as a lone surrogate, from U+DC80 to U+DCFF.
func storedString(v gjson.Result) string {
	if v.Type != gjson.String && v.Type != gjson.Null {
		return v.Raw
	}
	lone := ast.LoneSurrogates(v.Raw)
	if len(lone) == 0 {
		return v.Str
	}
	var b strings.Builder
	offset := len(`"`)
	for _, at := range lone {
		b.WriteString(gjson.Parse(`"` + v.Raw[offset:at[0]] + `"`).Str)
		unit, _ := strconv.ParseUint(v.Raw[at[0]+len(`\u`):at[1]], 16, 16) // the pattern guarantees hex digits
		if 0xDC80 <= unit && unit <= 0xDCFF {
			b.WriteByte(byte(unit))
		} else {
			b.WriteRune(utf8.RuneError)
		}
		offset = at[1]
	}
	return b.String() + gjson.Parse(`"`+v.Raw[offset:]).Str
}

// fromBase64 decodes base64, with or without padding and line breaks.
func fromBase64(text string) (string, bool) {
	decoded, err := base64.RawStdEncoding.Strict().DecodeString(strings.TrimRight(text, "=\r\n"))
	return string(decoded), err == nil
}

// fromLatin1 turns each character into one byte. Browsers and mitmproxy store bytes that are not UTF-8 that way.
func fromLatin1(text string) (string, bool) {
	bytes, err := charmap.ISO8859_1.NewEncoder().String(text)
	return bytes, err == nil
}
