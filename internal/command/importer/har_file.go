package importer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// entry is one exchange of a HAR file. Its url is zero unless that is an HTTP URL.
type entry struct {
	recorded
	start, end time.Time
	page       string
	// kind is the browser's own word for the resource, if it gives one.
	kind           string
	cached, failed bool
	// redirect is where the reply sent the browser, if anywhere.
	redirect location
	// replyLost says that the reply had a body, and the file lacks it.
	replyLost bool
}

type harFile struct {
	creator string
	// titles are by the page's id.
	titles map[string]string
	// entries are in the order in which they started.
	entries []*entry
}

// parseHAR uses gjson, since tools disagree on the types of fields, and on which they leave out.
func parseHAR(data []byte, readBeside func(name string) ([]byte, error)) (harFile, error) {
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) {
		return harFile{}, errors.New("it is a zip archive; unpack it, and import the HAR file from the folder that it is then in")
	}
	data, err := decodeText(data)
	if err == nil && !json.Valid(data) {
		err = json.Unmarshal(data, new(struct{}))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return harFile{}, fmt.Errorf("it is not JSON, as a HAR file is: line %d: %w", lineOf(syntax, data), err)
	} else if err != nil {
		return harFile{}, err
	}
	log := gjson.Get(string(data), "log")
	entries := log.Get("entries")
	if !entries.IsArray() {
		return harFile{}, errors.New("it is not a HAR file: it has no list at log.entries")
	}
	f := harFile{creator: log.Get("creator.name").Str, titles: map[string]string{}}
	for _, page := range log.Get("pages").Array() {
		f.titles[page.Get("id").String()] = page.Get("title").Str
	}
	reader := harReader{creator: f.creator, readBeside: readBeside, attached: map[string]storedText{}}
	for i, raw := range entries.Array() {
		e, err := reader.entry(raw)
		if err != nil {
			return harFile{}, fmt.Errorf("entry %d: %w", i+1, err)
		}
		f.entries = append(f.entries, e)
	}
	slices.SortStableFunc(f.entries, func(a, b *entry) int { return a.start.Compare(b.start) })
	return f, nil
}

// maxTime keeps a nonsensical duration from overflowing.
const maxTime = 24 * time.Hour

func (r *harReader) entry(raw gjson.Result) (*entry, error) {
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
	took := min(max(fields["time"].Float(), 0), float64(maxTime.Milliseconds()))
	e := &entry{
		start: start, end: start.Add(time.Duration(took * float64(time.Millisecond))),
		page: fields["pageref"].String(), kind: strings.ToLower(fields["_resourceType"].Str),
	}
	e.method, e.headers = strings.ToUpper(request["method"].Str), pairs(request["headers"])
	e.url, _ = locate(request["url"].Str) // other URLs are counted and left out
	if !strings.Contains(request["url"].Str, "?") || strings.HasPrefix(r.creator, insomnia) {
		e.addQuery(request["queryString"])
	}
	e.readCookies(request["cookies"])
	r.readBody(e, request)
	e.readResponse(response, r)
	// A 304 shows that the server was asked, wherever the body then came from.
	// What a service worker itself fetched has an entry of its own.
	e.cached = e.reply.status != 304 && (fields["_fromCache"].Str != "" || fields["_fromCache"].Bool() ||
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

func pairs(list gjson.Result) (all []pair) {
	for _, item := range list.Array() {
		all = append(all, pair{item.Get("name").String(), item.Get("value").String()})
	}
	return all
}

// addQuery is for tools that keep a request's parameters out of its URL.
func (e *entry) addQuery(parameters gjson.Result) {
	given := strings.Split(e.url.query, "&")
	inURL, _ := decodeFields(e.url.query)
	for _, p := range pairs(parameters) {
		if !slices.Contains(inURL, p) {
			given = append(given, url.QueryEscape(p.name)+"="+url.QueryEscape(p.value))
		}
	}
	e.url.query = strings.TrimPrefix(strings.Join(given, "&"), "&")
}

// readCookies is for tools that leave the Cookie header out.
func (e *entry) readCookies(cookies gjson.Result) {
	if _, ok := header(e.headers, "Cookie"); ok {
		return
	}
	for _, cookie := range pairs(cookies) {
		e.headers = append(e.headers, pair{"Cookie", cookie.name + "=" + cookie.value})
	}
}

func (e *entry) readResponse(response map[string]gjson.Result, reader *harReader) {
	body := response["content"].Map()
	r := reply{status: int(response["status"].Int()), headers: pairs(response["headers"]), cookies: pairs(response["cookies"])}
	contentType, _ := header(r.headers, "Content-Type")
	r.contentType = mediaType(cmp.Or(contentType, body["mimeType"].Str))
	if !staticType.MatchString(r.contentType) {
		r.body = reader.content(body).text
		e.replyLost = r.body == "" && body["size"].Int() > 0
	}
	for _, h := range r.headers {
		if strings.EqualFold(h.name, "Set-Cookie") {
			for line := range strings.Lines(h.value) { // Firefox joins them with line breaks
				cookie, _, _ := strings.Cut(line, ";")
				name, value, _ := strings.Cut(strings.TrimSpace(cookie), "=")
				r.cookies = append(r.cookies, pair{name, value})
			}
		}
	}
	e.reply, e.failed = r, r.status < 100 || r.status > 599
	if link, _ := header(r.headers, "Location"); slices.Contains([]int{301, 302, 303, 307, 308}, r.status) {
		e.redirect = e.url.resolve(cmp.Or(link, response["redirectURL"].Str))
	}
}

// resolve returns where a link leads from l, or nothing if that is no HTTP URL.
func (l location) resolve(link string) location {
	if to, err := locate(link); err == nil || link == "" {
		return to
	}
	from, fromErr := url.Parse(l.String())
	relative, err := url.Parse(link)
	if fromErr != nil || err != nil {
		return location{}
	}
	to, _ := locate(from.ResolveReference(relative).String())
	return to
}
