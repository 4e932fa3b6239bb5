package har

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// The recorders (programs that write HAR files) that need special handling, by the start of log.creator.name.
const (
	chrome    = "WebInspector"
	firefox   = "Firefox"
	charles   = "Charles"
	insomnia  = "Insomnia"
	mitmproxy = "mitmproxy"
)

// bodyDecoder recovers the bytes that a request sent. Recorders store them as text in various encodings without saying
// which, so it picks the decoding that gives the recorded size.
type bodyDecoder struct {
	*convert.Recorded
	creator, contentType string
	size                 int  // the number of bytes that were sent, or -1 if unknown
	sizeFromHeader       bool // size is the request's Content-Length, and not the recorder's bodySize
}

func (r *reader) readBody(e *entry, request map[string]gjson.Result) {
	posted := request["postData"].Map()
	if request["_content"].IsObject() { // where HTTP Toolkit puts a binary body
		posted = request["_content"].Map()
	}
	stored := r.readContent(posted)
	if r.creator == firefox {
		stored.text = e.cutUploadHeaders(stored.text)
	}
	contentType := e.Headers.Get("Content-Type")
	if !e.Headers.Has("Content-Type") && posted["mimeType"].Str != "" {
		contentType = posted["mimeType"].Str
		e.Headers.Add("Content-Type", contentType)
	}
	b := bodyDecoder{Recorded: &e.Recorded, creator: r.creator, contentType: contentType}
	b.readSize(request["bodySize"])
	switch params := posted["params"].Array(); {
	case stored.missingReason != "":
		b.markMissing(stored.missingReason)
	case stored.text != "" && r.isInsomniaFile(posted, contentType):
		b.readInsomniaFile(stored.text)
	case stored.text != "":
		b.readText(stored)
	case len(params) > 0 && httpmsg.MediaType(contentType) == httpmsg.MultipartType:
		b.readParts(params)
	case len(params) > 0 && !strings.HasPrefix(httpmsg.MediaType(contentType), "multipart/"):
		b.readFields(params)
	default:
		b.checkAbsentBody(request)
	}
}

// uploadHeaders matches the headers that older versions of Firefox put at the start of a form's text.
var uploadHeaders = regexp.MustCompile(`^Content-Type: ([^\r\n]+)\r\nContent-Length: (\d+)\r\n\r\n`)

// cutUploadHeaders moves the uploadHeaders from the text to the request, and returns the remaining text.
func (e *entry) cutUploadHeaders(text string) string {
	found := uploadHeaders.FindStringSubmatch(text)
	length := e.Headers.Get("Content-Length")
	if found == nil || length != "" && length != found[2] {
		return text
	}
	if !e.Headers.Has("Content-Type") {
		e.Headers.Add("Content-Type", found[1])
	}
	e.Headers.Add("Content-Length", found[2])
	return text[len(found[0]):]
}

func (b *bodyDecoder) readSize(bodySize gjson.Result) {
	size, err := strconv.Atoi(strings.TrimSpace(b.Headers.Get("Content-Length")))
	switch {
	case err == nil && size >= 0:
		b.size, b.sizeFromHeader = size, true
	// These browsers report the length of the stored text, and a chunked body's size may include chunk headers.
	case bodySize.Int() <= 0 || b.creator == chrome || b.creator == firefox || b.isChunked():
		b.size = -1
	default:
		b.size = int(bodySize.Int())
	}
}

func (b *bodyDecoder) isChunked() bool {
	return strings.Contains(strings.ToLower(b.Headers.Get("Transfer-Encoding")), "chunked")
}

// markMissing replaces the body with a file that the user must supply.
func (b *bodyDecoder) markMissing(reason string) {
	b.Body, b.Parts = "", nil
	b.BodyFile = &importer.Attachment{Name: "its body", Reason: reason}
}

func (b *bodyDecoder) warnf(format string, args ...any) {
	b.Warnings = append(b.Warnings, fmt.Sprintf(format, args...))
}

const (
	// Each reason continues the user's note "... its body, which".
	reasonAbsent  = "the recording lacks"
	reasonDamaged = "the recorder damaged by storing it as text"
)

// checkAbsentBody distinguishes a request that had no body from one whose body was not recorded.
func (b *bodyDecoder) checkAbsentBody(request map[string]gjson.Result) {
	takesBody := b.Method != "GET" && b.Method != "HEAD"
	discarded := strings.HasPrefix(request["_requestBodyStatus"].Str, "discarded")
	isMultipart := strings.HasPrefix(httpmsg.MediaType(b.contentType), "multipart/")
	switch {
	case b.size == 0 || !takesBody && !b.sizeFromHeader:
	case b.size > 0:
		b.markMissing(fmt.Sprintf("%s (%d bytes)", reasonAbsent, b.size))
	case request["bodySize"].Int() > 0 || b.isChunked() || discarded || isMultipart:
		b.markMissing(reasonAbsent)
	case b.contentType != "" && slices.Contains([]string{"POST", "PUT", "PATCH"}, b.Method):
		b.warnf("has a Content-Type but no body, and the recording does not say whether one was sent")
	}
}

// isInsomniaFile reports whether Insomnia took the body from a file. It leaves postData.mimeType empty then.
func (r *reader) isInsomniaFile(posted map[string]gjson.Result, contentType string) bool {
	return strings.HasPrefix(r.creator, insomnia) && contentType != "" && posted["mimeType"].Str == ""
}

// readInsomniaFile must guess without a size. Some versions store the file in base64, and others as text.
func (b *bodyDecoder) readInsomniaFile(text string) {
	decoded, ok := fromBase64(text)
	if !ok {
		b.readText(storedText{text: text})
		return
	}
	b.Body = decoded
	b.warnf("has a body that was read as base64, which is how Insomnia stores a file")
}

func (b *bodyDecoder) readText(stored storedText) {
	candidates := []string{stored.text}
	if !stored.isBytes {
		candidates = b.candidateBytes(stored.text)
	}
	if b.wasDecompressed(candidates) {
		b.Headers.Delete("Content-Encoding")
		b.warnf("is sent without compression, since the recording has its body only decompressed")
		b.size, b.sizeFromHeader = -1, false
	}
	isDamaged := !stored.isBytes && (strings.Contains(stored.text, "\uFFFD") || stored.misencoded)
	switch i := slices.IndexFunc(candidates, b.hasSize); {
	case i >= 0 && b.sizeIsCertain():
		b.Body, b.SizeConfirmed = candidates[i], true
	case i > 0 && !b.mayCountCharacters(stored.text):
		b.keepUnconfirmed(candidates[i], false)
	case i == 0 || stored.isBytes:
		b.keepUnconfirmed(stored.text, isDamaged)
	default:
		b.keepUnconfirmed(b.guessBytes(stored.text), isDamaged)
	}
}

func (b *bodyDecoder) hasSize(body string) bool { return len(body) == b.size }

// candidateBytes lists the possible decodings of a stored text, starting with the text itself.
func (b *bodyDecoder) candidateBytes(text string) []string {
	candidates := []string{text}
	if bytes, ok := fromLatin1(text); ok {
		candidates = append(candidates, bytes)
	}
	if encoded, ok := httpmsg.CharsetOf(b.contentType, text).Encode(text); ok {
		candidates = append(candidates, encoded)
	}
	if decoded, ok := fromBase64(text); ok { // Charles and Proxyman do not mark it
		candidates = append(candidates, decoded)
	}
	if b.creator == firefox || strings.HasPrefix(b.creator, mitmproxy) { // they drop a byte-order mark
		candidates = append(candidates, "\uFEFF"+text)
	}
	return candidates
}

// sizeIsCertain is false for a bodySize that the recorder may have computed from the stored text.
func (b *bodyDecoder) sizeIsCertain() bool {
	return b.sizeFromHeader || strings.HasPrefix(b.creator, mitmproxy) || strings.HasPrefix(b.creator, charles)
}

// mayCountCharacters reports whether the size could be a count of characters rather than of bytes.
func (b *bodyDecoder) mayCountCharacters(text string) bool {
	return b.size == utf8.RuneCountInString(text) && !httpmsg.HasControlChars(text)
}

// guessBytes returns the most likely decoding of a text, when the size confirms none.
func (b *bodyDecoder) guessBytes(text string) string {
	if bytes, ok := fromLatin1(text); ok && bytes != text && httpmsg.HasControlChars(text) {
		b.warnf("has a binary body that was read as one byte for each character, which no size in the recording confirms")
		return bytes
	}
	if encoded, ok := httpmsg.CharsetOf(b.contentType, text).Encode(text); ok {
		return encoded
	}
	return text
}

// wasDecompressed detects a body that Chrome or mitmproxy decompressed, while keeping Content-Encoding.
func (b *bodyDecoder) wasDecompressed(candidates []string) bool {
	switch strings.ToLower(strings.TrimSpace(b.Headers.Get("Content-Encoding"))) {
	case "gzip", "x-gzip":
		// The second byte of the signature may have been damaged.
		isGzip := func(body string) bool { return strings.HasPrefix(body, httpmsg.GzipSignature[:1]) }
		return !slices.ContainsFunc(candidates, isGzip)
	case "deflate", "br", "zstd":
		isText := utf8.ValidString(candidates[0]) && !httpmsg.HasControlChars(candidates[0])
		isOtherOfRightSize := func(body string) bool { return body != candidates[0] && b.hasSize(body) }
		return isText && !slices.ContainsFunc(candidates[1:], isOtherOfRightSize)
	}
	return false
}

// keepUnconfirmed handles a body whose size is unknown, uncertain or wrong. isDamaged means that the recorder replaced
// some of its bytes.
func (b *bodyDecoder) keepUnconfirmed(body string, isDamaged bool) {
	isShort := len(body) < b.size
	switch {
	case httpmsg.MediaType(b.contentType) == httpmsg.MultipartType:
		b.keepIntactParts(body, isDamaged)
	case isDamaged:
		b.markMissing(reasonDamaged)
	case isShort && !ast.IsJSON(body):
		b.markMissing(b.truncatedReason(len(body)))
	case b.size < 0 && httpmsg.MediaType(b.contentType) == httpmsg.JSONType && !json.Valid([]byte(body)):
		b.Body = body
		b.warnf("has a body that is not valid JSON, and the recording may have cut it short")
	default:
		b.Body = body
		b.warnOnSizeMismatch(len(body))
	}
}

func (b *bodyDecoder) truncatedReason(length int) string {
	return fmt.Sprintf("the recording has only in part (%d of %d bytes)", length, b.size)
}

// warnOnSizeMismatch is for a body that looks complete but has the wrong size, as after manual editing.
func (b *bodyDecoder) warnOnSizeMismatch(length int) {
	if length < b.size || length > b.size && b.sizeFromHeader {
		b.warnf("has a body of %d bytes in the recording, but %d were sent; check it", length, b.size)
	}
}

// keepIntactParts keeps the intact parts of a multipart form, and marks the others as missing.
func (b *bodyDecoder) keepIntactParts(body string, isDamaged bool) {
	parts, complete := convert.DecodeMultipart(b.contentType, body)
	if len(parts) == 0 || !complete && !parts[len(parts)-1].Truncated {
		b.markMissing("the recording does not have as a whole form")
		return
	}
	b.Parts = parts
	for i, p := range parts {
		switch {
		case p.Truncated:
			parts[i].MarkMissing("the recording has only in part")
			b.warnf("was cut short in the recording, so it lacks any field that came after %q", p.Name)
		case isDamaged && (strings.Contains(p.Content, "\uFFFD") || !utf8.ValidString(p.Content)):
			parts[i].MarkMissing(reasonDamaged)
		case p.Filename != "" && p.Content == "":
			parts[i].MarkMissing(reasonAbsent)
		}
		if isDamaged && strings.ContainsRune(p.Name+p.Filename, utf8.RuneError) {
			b.warnf("has a field whose name or filename the recorder damaged")
		}
	}
	b.handleFormSizeMismatch(len(body))
}

// handleFormSizeMismatch handles a form of the wrong size in which no part is known to be damaged. If the form is too
// short, all of its files are marked as missing.
func (b *bodyDecoder) handleFormSizeMismatch(length int) {
	if b.hasMissingPart() {
		return
	}
	hasFile := slices.ContainsFunc(b.Parts, func(p convert.RecordedPart) bool { return p.Filename != "" })
	if length >= b.size || !hasFile {
		b.warnOnSizeMismatch(length)
		return
	}
	for i, p := range b.Parts {
		if p.Filename != "" {
			b.Parts[i].MarkMissing(b.truncatedReason(length))
		}
	}
}

func (b *bodyDecoder) hasMissingPart() bool {
	return slices.ContainsFunc(b.Parts, func(p convert.RecordedPart) bool { return p.File != nil })
}
