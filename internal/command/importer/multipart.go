package importer

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// partHead is what the headers of a part of a multipart form say.
type partHead struct {
	name, filename, contentType string
	// noFileChosen says that the filename is there and empty, as browsers send a file input that was left alone.
	noFileChosen bool
	// others are the remaining headers that bear on the content.
	others []pair
}

type recordedPart struct {
	partHead
	content string
	// file stands in for content.
	file *attachment
	// cut says that the body ends inside this part.
	cut bool
}

// lose leaves the content to a file that the user must give.
func (p *recordedPart) lose(reason string) {
	p.content, p.file = "", &attachment{name: cmp.Or(p.filename, p.name), reason: reason}
}

// part is a field of a multipart form, or with a filename a file.
type part struct {
	partHead
	// content is a scalar. With isBytes its text is any bytes, and with encoded it gives base64.
	content          value
	isBytes, encoded bool
}

// decodeMultipart returns the parts that it can read, and whether they are the whole form.
func decodeMultipart(contentType, body string) (parts []recordedPart, complete bool) {
	_, parameters, _ := mime.ParseMediaType(contentType) // with no boundary, the reader fails
	form := multipart.NewReader(strings.NewReader(body), parameters["boundary"])
	for {
		p, err := form.NextRawPart()
		if err != nil {
			// The reader returns a bare EOF at the form's end, but also where the body stops inside a part's headers.
			return parts, err == io.EOF && strings.Contains(body, "--"+parameters["boundary"]+"--") //nolint:errorlint // a wrapped EOF is a fault
		}
		content, err := io.ReadAll(p)
		parts = append(parts, recordedPart{partHead: headOf(p), content: string(content), cut: err != nil})
		if err != nil {
			return parts, false
		}
	}
}

func headOf(p *multipart.Part) partHead {
	// The part's own FileName would drop the folder of an upload.
	_, disposition, _ := mime.ParseMediaType(p.Header.Get("Content-Disposition"))
	filename, hasFilename := disposition["filename"]
	head := partHead{name: disposition["name"], filename: filename, contentType: p.Header.Get("Content-Type"), noFileChosen: hasFilename && filename == ""}
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		value := p.Header.Get(name)
		changesNothing := name == "Content-Transfer-Encoding" && slices.Contains([]string{"binary", "8bit", "7bit"}, strings.ToLower(value))
		if !changesNothing && !slices.Contains([]string{"Content-Disposition", "Content-Type", "Content-Length"}, name) {
			head.others = append(head.others, pair{name, value})
		}
	}
	return head
}

// multipart converts the parts of a form. whole says that an empty file in it really was empty; browsers leave out what was uploaded.
func (c *converter) multipart(from []recordedPart, whole bool, around suspicion) (parts []part) {
	var fields []pair
	for _, p := range from {
		fields = append(fields, pair{p.name, p.content})
	}
	around = max(around, suspicionAmong(fields))
	for _, p := range from {
		if !whole && p.file == nil && p.filename != "" && p.content == "" {
			p.lose("the input lacks")
		}
		parts = append(parts, c.part(p, around))
	}
	return parts
}

func (c *converter) part(p recordedPart, around suspicion) part {
	at := spotNamed(p.name, around)
	if p.filename != "" {
		at.suspicion = unsuspected
	}
	to := part{partHead: p.partHead}
	to.filename, to.others = withoutSecrets(p.filename, "file"), nil
	for _, h := range p.others {
		if !isCredential(h.name) {
			to.others = append(to.others, pair{h.name, withoutSecrets(h.value, "value")})
		}
	}
	// What HCL or a charset would change is written in base64, which has no room for a variable.
	changed := !stable(p.content) || charsetOf(p.contentType, p.content).changes(p.content)
	isBytes := changed && !isCredential(p.name) && !at.suspects(p.content)
	switch {
	case p.file != nil:
		to.content, to.encoded = fileBase64(c.file(*p.file)), true
	case len(p.content) > maxBody:
		to.content, to.encoded = fileBase64(c.partAsFile(p)), true
	case isBytes && c.holdsSecret(p.content):
		p.lose(mayHoldSecret)
		to.content, to.encoded = fileBase64(c.file(*p.file)), true
	case isBytes:
		to.content, to.isBytes = text(p.content), true
	default:
		to.content = c.orText(at, p.content)
	}
	return to
}

func fileBase64(name value) expr { return expr("filebase64(" + name.source() + ")") }

// multipartContent encodes a form here if the argument multipart would change it, and then returns its Content-Type.
func (d *draft) multipartContent(r *request) (argument field, contentType string) {
	if lost := lostInArgument(r.multipart); lost != "" {
		body, contentType := encodeMultipart(r.multipart)
		_, constant := constantText(body)
		hasFile := slices.ContainsFunc(r.multipart, func(p part) bool { return p.encoded })
		if !hasFile && (constant || exact(body)) {
			return d.textContent(r, body), contentType
		}
		d.note("action.%s sends its multipart form without %s.", r.name, lost)
	}
	fields := make(object, len(r.multipart))
	for i, p := range r.multipart {
		fields[i] = field{p.name, p.value()}
	}
	return field{"multipart", grouped(fields)}, ""
}

// lostInArgument names what the argument multipart cannot say about these parts, or returns "".
func lostInArgument(parts []part) string {
	for i, p := range parts {
		switch {
		case p.noFileChosen:
			return fmt.Sprintf("the empty filename of the field %q", p.name)
		case len(p.others) > 0:
			return fmt.Sprintf("the header %s of the field %q", p.others[0].name, p.name)
		case !stable(p.name + "/" + p.filename):
			return "the exact bytes of a field's name or filename"
		case needsOrder(p.name), p.name == "map" && i > 0 && parts[i-1].name == "operations": // a GraphQL upload
			return "the order of its fields"
		}
	}
	return ""
}

func encodeMultipart(parts []part) (body template, contentType string) {
	hash := sha256.New()
	for _, p := range parts {
		hash.Write([]byte(p.content.source()))
	}
	boundary := fmt.Sprintf("simload-%x", hash.Sum(nil)[:12])
	for _, p := range parts {
		body = append(body, text("--"+boundary+"\r\n"+p.head()), p.content, text("\r\n"))
	}
	return append(body, text("--"+boundary+"--\r\n")), multipartType + "; boundary=" + boundary
}

var quotePartName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`).Replace

// head returns the part's headers as a browser writes them, with the empty line after them.
func (h partHead) head() string {
	lines := `Content-Disposition: form-data; name="` + quotePartName(h.name) + `"`
	if h.filename != "" || h.noFileChosen {
		lines += `; filename="` + quotePartName(h.filename) + `"`
	}
	if h.hasContentType() {
		lines += "\r\nContent-Type: " + h.contentType
	}
	for _, other := range h.others {
		lines += "\r\n" + other.name + ": " + other.value
	}
	return lines + "\r\n\r\n"
}

func (h partHead) hasContentType() bool {
	return h.contentType != "" && httpguts.ValidHeaderFieldValue(h.contentType)
}

func (p part) value() value {
	content := field{"content", template{p.content}}
	if bytes, constant := constantText(p.content); p.encoded {
		content.name = "content_base64"
	} else if p.isBytes || constant && !exact(text(bytes)) {
		content = field{"content_base64", text(base64.StdEncoding.EncodeToString([]byte(bytes)))}
	}
	fields := object{content}
	if p.filename != "" {
		fields = append(fields, field{"filename", text(p.filename)})
	}
	if p.hasContentType() {
		fields = append(fields, field{"content_type", text(p.contentType)})
	}
	if len(fields) == 1 && content.name == "content" {
		return content.value
	}
	return fields
}
