package har

import (
	"cmp"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

// escapedField matches a name or a value that is valid in a URL-encoded form without further escaping.
var escapedField = regexp.MustCompile(`^([^\x00-\x20\x7f-\x{10FFFF}%&]|%[[:xdigit:]]{2})*$`)

// decodingRecorders are programs known to store a form's fields unescaped in a HAR file. Chrome and some others do not.
var decodingRecorders = []string{charles, insomnia, firefox, mitmproxy, "Fiddler", "Playwright", "BrowserMob"}

// readFields rebuilds a URL-encoded form from postData.params.
func (b *bodyDecoder) readFields(params []gjson.Result) {
	var asStored, escaped []string
	mayBeEscaped, longest := true, 0
	charset := httpmsg.CharsetOf(b.contentType, "")
	escape := func(s string) string {
		if encoded, ok := charset.Encode(s); ok {
			s = encoded
		}
		return url.QueryEscape(s)
	}
	for _, p := range params {
		name, value := storedString(p.Get("name")), storedString(p.Get("value"))
		if strings.Contains(name+value, "\uFFFD") {
			b.markMissing(reasonDamaged)
			return
		}
		mayBeEscaped = mayBeEscaped && escapedField.MatchString(name) && escapedField.MatchString(value)
		asStored = append(asStored, name+"="+value)
		escaped = append(escaped, escape(name)+"="+escape(value))
		// A client may escape any byte but a letter or a digit, and an escape takes two bytes more.
		longest += len(name+value) + 2*len(alphanumeric.ReplaceAllString(name+value, "")) + len("=&")
	}
	b.Body = strings.Join(escaped, "&")
	if stored := strings.Join(asStored, "&"); mayBeEscaped && b.storesEscapedFields(stored) {
		b.Body = stored
	} else if b.size >= longest {
		b.markMissing(b.truncatedReason(len(b.Body)))
	}
}

var alphanumeric = regexp.MustCompile(`[A-Za-z0-9]+`)

func (b *bodyDecoder) storesEscapedFields(stored string) bool {
	if b.size >= 0 {
		return b.hasSize(stored)
	}
	isCreator := func(name string) bool { return strings.HasPrefix(b.creator, name) }
	decodes := slices.ContainsFunc(decodingRecorders, isCreator)
	return !decodes && (b.creator == chrome || strings.Contains(stored, "%"))
}

// readParts rebuilds a multipart form from postData.params.
func (b *bodyDecoder) readParts(params []gjson.Result) {
	stored := make([]paramPart, len(params))
	for i, p := range params {
		stored[i] = readParam(p.Map())
	}
	for _, encoding := range partEncodings {
		parts := encoding.apply(stored)
		if b.formSize(parts) == b.size {
			b.Parts, b.SizeConfirmed = parts, true
			return
		}
	}
	b.Parts = partEncoding{paramPart.isBinaryFile, guessFileBytes}.apply(stored)
	for i, p := range stored {
		switch {
		case p.File != nil:
		case p.Content == "(binary)": // Chrome's placeholder for a file
			b.Parts[i].Filename = cmp.Or(p.Filename, p.Name)
			b.Parts[i].MarkMissing(reasonAbsent)
		case p.Content == "" && (p.isFile() || !p.hasValue && b.size >= 0):
			b.Parts[i].MarkMissing(reasonAbsent)
		case !p.isBytes && strings.Contains(p.Content, "\uFFFD"):
			b.Parts[i].MarkMissing(reasonDamaged)
		case p.Content != b.Parts[i].Content:
			b.warnf("has the file %q, which was decoded in a way that no size in the recording confirms", p.Filename)
		}
	}
	// Clients add headers of their own to each part, which the params do not show.
	const maxHeaderBytes = 128
	if length := b.formSize(b.Parts); length+maxHeaderBytes*len(b.Parts) < b.size {
		b.handleFormSizeMismatch(length)
	} else if !b.hasMissingPart() {
		b.warnOnSizeMismatch(length)
	}
}

// paramPart is a part of a multipart form as it is stored in postData.params.
type paramPart struct {
	convert.RecordedPart
	hasValue bool
	isBytes  bool // the value was marked as base64, and has been decoded
}

func readParam(param map[string]gjson.Result) paramPart {
	p := paramPart{hasValue: param["value"].Exists()}
	p.Name, p.Content = storedString(param["name"]), storedString(param["value"])
	p.Filename, p.ContentType = param["fileName"].Str, param["contentType"].Str
	p.NoFileChosen = param["fileName"].Type == gjson.String && p.Filename == "" && p.Content == "" && p.ContentType != ""
	if !p.hasValue {
		p.Filename = httpmsg.BaseName(p.Filename) // Insomnia gives the whole path
	}
	if isMarkedBase64(param) {
		p.Content, p.isBytes = fromBase64(p.Content)
		if !p.isBytes {
			p.MarkMissing(reasonNotBase64)
		}
	}
	return p
}

func (p paramPart) isFile() bool { return p.Filename != "" }
func (p paramPart) isBinaryFile() bool {
	return p.isFile() && !textType.MatchString(httpmsg.MediaType(p.ContentType))
}

// partEncoding is one way in which a recorder may have encoded the values of some parts.
type partEncoding struct {
	appliesTo func(paramPart) bool
	decode    func(string) (string, bool)
}

// partEncodings are tried in order, starting with no encoding. The Charles proxy stores files in unmarked base64.
var partEncodings = []partEncoding{
	{appliesTo: func(paramPart) bool { return false }},
	{paramPart.isBinaryFile, fromBase64},
	{paramPart.isFile, fromBase64},
	{paramPart.isFile, fromLatin1},
	{func(paramPart) bool { return true }, fromLatin1},
}

func (r partEncoding) apply(stored []paramPart) []convert.RecordedPart {
	parts := make([]convert.RecordedPart, len(stored))
	for i, p := range stored {
		parts[i] = p.RecordedPart
		if p.isBytes || !r.appliesTo(p) {
			continue
		}
		if content, ok := r.decode(p.Content); ok {
			parts[i].Content = content
		}
	}
	return parts
}

// guessFileBytes decodes a binary file when the size does not show how it was stored.
func guessFileBytes(value string) (string, bool) {
	if httpmsg.HasControlChars(value) {
		return fromLatin1(value)
	}
	decoded, ok := fromBase64(value)
	return decoded, ok && httpmsg.HasControlChars(decoded)
}

var textType = regexp.MustCompile(`^text/|[/+](json|xml)$`)

// formSize returns the length of the body that a browser would build from these parts.
func (b *bodyDecoder) formSize(parts []convert.RecordedPart) int {
	_, parameters, _ := mime.ParseMediaType(b.contentType) // with no boundary, no size will agree
	delimiter := len("--" + parameters["boundary"] + "\r\n")
	size := delimiter + len("--")
	for _, p := range parts {
		size += delimiter + len(p.Format()) + len(p.Content) + len("\r\n")
	}
	return size
}
