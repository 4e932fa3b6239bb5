//go:build unix

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

// transcript keeps what each request sent, by the first segment of its path.
type transcript struct {
	mu   sync.Mutex
	seen map[string]string
}

func (s *transcript) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	name := strings.Split(r.URL.Path, "/")[1]
	seen := []string{strings.TrimPrefix(r.RequestURI, "/"+name), r.Header.Get("X-List"), r.Header.Get("Cookie")}
	if form, err := r.MultipartReader(); err == nil {
		for p, err := form.NextRawPart(); err == nil; p, err = form.NextRawPart() {
			content, _ := io.ReadAll(p)
			seen = append(seen, fmt.Sprintf("%s(%s)=%s", p.FormName(), p.FileName(), content))
		}
	} else {
		body, _ := io.ReadAll(r.Body)
		seen = append(seen, string(body))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[name] = strings.Join(slices.DeleteFunc(seen, func(s string) bool { return s == "" }), " ")
}

// wantSent tries a behavior against a server of its own, and compares what arrives.
func (w *workspace) wantSent(behavior string, want map[string]string) {
	w.t.Helper()
	s := &transcript{seen: map[string]string{}}
	serverURL := startServer(w.t, s)
	w.run(exitOK, "try", behavior, "-var", "base_url="+serverURL)
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, sent := range want {
		if got, arrived := s.seen[name]; !arrived || got != sent {
			w.t.Errorf("%s (arrived: %v): got %d bytes, %.200q; want %d bytes, %.200q", name, arrived, len(got), got, len(sent),
				sent)
		}
	}
}

// recordedPost is a request of size bytes, with the JSON that a recorder wrote for its body.
type recordedPost struct {
	contentType string
	size        int
	stored      string
	want        string
}

func jsonString(s string) string {
	encoded, _ := json.Marshal(s)
	return string(encoded)
}

func storedAsText(s string) string { return `"postData":{"text":` + jsonString(s) + `}` }

// storedByteByByte gives each byte a character, as Firefox does.
func storedByteByByte(s string) string {
	var text []rune
	for _, c := range []byte(s) {
		text = append(text, rune(c))
	}
	return storedAsText(string(text))
}

func (w *workspace) writeHAR(name, creator string, posts map[string]recordedPost) (want map[string]string) {
	var entries []string
	want = map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(posts)) {
		p := posts[path]
		want[path] = p.want
		entries = append(entries, fmt.Sprintf(`{"startedDateTime":"2026-01-01T00:00:00Z","response":{"status":200},
			"request":{"method":"POST","url":"https://shop.test/%s",
			"headers":[{"name":"Content-Type","value":%q},{"name":"Content-Length","value":"%d"}],%s}}`,
			path, p.contentType, p.size, p.stored))
	}
	w.write(name, fmt.Sprintf(`{"log":{"creator":{"name":%q},"entries":[%s]}}`, creator, strings.Join(entries, ",")))
	return want
}

const numbersAsWritten = `{"a":1.0,"b":1e3,"c":12345678901234567890,"d":0.10,"e":-0,` +
	`"f":[1E+2,0.1234567890123456789],"g":"é"}`

func TestImportedUploadsArriveByteForByte(t *testing.T) {
	t.Parallel()
	const formData, binary = "multipart/form-data; boundary=b", "application/octet-stream"
	picture := []byte("GIF89a")
	for c := range 256 {
		picture = append(picture, byte(c))
	}
	small, encoded := string(picture), base64.StdEncoding.EncodeToString(picture)
	large := strings.Repeat(small, 1200)
	form := func(file string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"t\"\r\n\r\né日\r\n--b\r\n" +
			"Content-Disposition: form-data; name=\"t\"\r\n\r\n2\r\n" +
			"--b\r\nContent-Disposition: form-data; name=\"pic\"; filename=\"é.gif\"\r\nContent-Type: image/gif\r\n\r\n" + file +
			"\r\n--b--\r\n"
	}
	const fields = "t()=é日 t()=2 pic(é.gif)="
	params := `"postData":{"params":[{"name":"t","value":"é日"},{"name":"t","value":"2"},` +
		`{"name":"pic","fileName":"é.gif","contentType":"image/gif","value":"` + encoded + `"}]}`
	const latinXML = "<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>"
	const latinPart = "--b\r\nContent-Disposition: form-data; name=\"t\"\r\n" +
		"Content-Type: text/plain; charset=ISO-8859-1\r\n\r\né\r\n--b--\r\n"
	attachment := strings.Repeat("a", 40) + ".bin"

	w := newEmptyWorkspace(t)
	w.write("recording/"+attachment, small)
	want := w.writeHAR("recording/visit.har", "Firefox", map[string]recordedPost{
		"form":        {formData, len(form(small)), storedByteByByte(form(small)), fields + small},
		"large-form":  {formData, len(form(large)), storedByteByByte(form(large)), fields + large},
		"text-form":   {formData, len(form("Ã©")), storedAsText(form("Ã©")), fields + "Ã©"},
		"params":      {formData, len(form(small)), params, fields + small},
		"bytes":       {binary, len(small), storedByteByByte(small), small},
		"marked":      {binary, len(small), `"postData":{"encoding":"base64","text":"` + encoded + `"}`, small},
		"unmarked":    {binary, len(small), storedAsText(encoded), small},
		"content":     {binary, len(small), `"_content":{"encoding":"base64","text":"` + encoded + `"}`, small},
		"attached":    {binary, len(small), `"postData":{"text":"","_file":"` + attachment + `"}`, small},
		"surrogates":  {"text/plain", 4, `"postData":{"text":"\u00e9\udce9!"}`, "é\xe9!"},
		"text":        {"text/plain", len("café"), storedAsText("café"), "café"},
		"bom":         {"text/csv", len("\uFEFFa,b"), storedAsText("a,b"), "\uFEFFa,b"},
		"decomposed":  {"text/plain", len("e\u0301"), storedAsText("e\u0301"), "e\u0301"},
		"latin":       {"text/plain; charset=ISO-8859-1", 5, storedByteByByte("caf\xe9\x80"), "caf\xe9\x80"},
		"japanese":    {"text/plain; charset=shift_jis", 4, storedAsText("日本"), "\x93\xfa\x96\x7b"},
		"mislabelled": {"application/json; charset=ISO-8859-1", len(`["é"]`), storedAsText(`["é"]`), `["é"]`},
		"xml":         {"text/xml", len(latinXML), storedByteByByte(latinXML), latinXML},
		"latin-part":  {formData, len(latinPart), storedAsText(latinPart), "t()=é"},
		"numbers":     {"application/json", len(numbersAsWritten), storedAsText(numbersAsWritten), numbersAsWritten},
	})
	w.runImport("har", "recording/visit.har").complains("Saved bodies/post_attached-")
	w.runImport("har", "recording/visit.har") // the files of the first import are no obstacle
	w.wantSent("recorded", want)
}

func TestImportedHARSendsNoBodyThatItLacks(t *testing.T) {
	t.Parallel()
	w := newEmptyWorkspace(t)
	want := w.writeHAR("visit.har", "WebInspector", map[string]recordedPost{
		"send": {"application/x-www-form-urlencoded", 55, `"bodySize":0`, "a=1"},
	})
	w.runImport("har", "visit.har").complains("action.post_send", "the recording lacks (55 bytes)")
	w.run(exitError, "try", "recorded", "-var", "base_url="+w.target.url).complains("post_send_file")
	w.target.wantUntouched()

	w.write("form.txt", "a=1")
	w.env = append(w.env, "SIMLOAD_VAR_post_send_file=form.txt")
	w.wantSent("recorded", want)
}

// wantSentByDocument imports and tries POST operations. Each has, by path, its YAML fields and what it must send.
func wantSentByDocument(t *testing.T, version string, operations map[string][2]string) {
	t.Helper()
	document, want := version+"\npaths:\n", map[string]string{}
	var actions []string
	for i, path := range slices.Sorted(maps.Keys(operations)) {
		document += fmt.Sprintf("  '/%s': {post: {operationId: send%d, %s}}\n", path, i, operations[path][0])
		actions = append(actions, fmt.Sprint("action.send", i))
		want[strings.TrimSuffix(path, "/{v}")] = operations[path][1]
	}
	w := newEmptyWorkspace(t)
	w.write("api.yaml", document)
	w.runImport("openapi", "api.yaml")
	w.write("all.sim.hcl",
		fmt.Sprintf("behavior \"all\" {\n step \"all\" { do = [%s] }\n}\n", strings.Join(actions, ", ")))
	w.wantSent("all", want)
}

func parameterWith(fields string) string { return "parameters: [{" + fields + "}]" }

func TestImportedOpenAPIArraysAndNumbersArriveAsWritten(t *testing.T) {
	t.Parallel()
	const example = `example: ["a,b", 1.0, c d]`
	body := func(mediaType, fields string) string {
		return "requestBody: {content: {" + mediaType + ": {" + fields + "}}}"
	}
	const properties = "schema: {properties: {none: {type: array, items: {enum: [x]}, default: []}, v: {type: array, " +
		example + "}}}"
	wantSentByDocument(t, "openapi: 3.1.0", map[string][2]string{
		"exploded": {parameterWith("name: v, in: query, " + example), "?v=a%2Cb&v=1.0&v=c+d"},
		"commas":   {parameterWith("name: v, in: query, explode: false, " + example), "?v=a%2Cb,1.0,c+d"},
		"pipes":    {parameterWith("name: v, in: query, style: pipeDelimited, example: [1, 1e3]"), "?v=1%7C1e3"},
		"spaces":   {parameterWith("name: v, in: query, style: spaceDelimited, example: [1, 2]"), "?v=1+2"},
		"deep": {parameterWith("name: v, in: query, style: deepObject, example: {a: [1, 2]}"),
			"?v%5Ba%5D%5B0%5D=1&v%5Ba%5D%5B1%5D=2"},
		"empty": {"parameters: [{name: v, in: query, explode: false, example: []}, {name: w, in: query, example: " +
			"[]}, {name: c, in: cookie, example: []}]", ""},
		"header":     {parameterWith("name: X-List, in: header, example: [1, 2.0]"), "1,2.0"},
		"cookies":    {parameterWith("name: v, in: cookie, example: [1, 2]"), "v=1; v=2"},
		"cookie":     {parameterWith("name: v, in: cookie, explode: false, example: [a, ';']"), "v=a,%3B"},
		"simple/{v}": {parameterWith("name: v, in: path, " + example), "/a%2Cb,1.0,c%20d"},
		"label/{v}":  {parameterWith("name: v, in: path, style: label, explode: true, example: [a, b]"), "/.a.b"},
		"matrix/{v}": {parameterWith("name: v, in: path, style: matrix, example: [a, b]"), "/;v=a,b"},
		"form":       {body("application/x-www-form-urlencoded", properties), "v=a%2Cb&v=1.0&v=c+d"},
		"form-commas": {body("application/x-www-form-urlencoded", properties+", encoding: {v: {explode: false}}"),
			"v=a%2Cb,1.0,c+d"},
		"parts":    {body("multipart/form-data", properties), "v()=a,b v()=1.0 v()=c d"},
		"part":     {body("multipart/form-data", properties+", encoding: {v: {style: pipeDelimited}}"), "v()=a,b|1.0|c d"},
		"no-parts": {body("multipart/form-data", "example: {v: []}"), ""},
		"files": {body("multipart/form-data", "schema: {properties: {f: {minItems: 2, items: {type: string, format: "+
			"binary}}}}"), "f(example)=example f(example)=example"},
		"numbers": {body("application/json", "example: "+numbersAsWritten), numbersAsWritten},
		"plain": {body("application/json", "example: {a: 0.000001, b: 123456789.012345, c: null, d: "+
			"12345678901234567890}"), `{"a":0.000001,"b":123456789.012345,"c":null,"d":12345678901234567890}`},
	})
}

func TestImportedSwaggerArraysFollowTheirCollectionFormat(t *testing.T) {
	t.Parallel()
	array := func(fields string) string { return parameterWith("type: array, default: [1, 2.0], " + fields) }
	wantSentByDocument(t, `swagger: "2.0"`, map[string][2]string{
		"csv":      {array("name: v, in: query"), "?v=1,2.0"},
		"multi":    {array("name: v, in: query, collectionFormat: multi"), "?v=1&v=2.0"},
		"tsv":      {array("name: v, in: query, collectionFormat: tsv"), "?v=1%092.0"},
		"path/{v}": {array("name: v, in: path, collectionFormat: ssv"), "/1%202.0"},
		"header":   {array("name: X-List, in: header, collectionFormat: ssv"), "1 2.0"},
		"form":     {array("name: v, in: formData, collectionFormat: multi"), "v=1&v=2.0"},
		"part":     {"consumes: [multipart/form-data], " + array("name: v, in: formData"), "v()=1,2.0"},
		"parts": {"consumes: [multipart/form-data], " + array("name: v, in: formData, collectionFormat: multi"),
			"v()=1 v()=2.0"},
		"nested": {parameterWith("name: v, in: query, type: array, items: {type: array, collectionFormat: pipes}, " +
			"default: [[1, 2], [3]]"), "?v=1%7C2,3"},
	})
}
