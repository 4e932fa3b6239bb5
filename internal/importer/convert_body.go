package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxBody is the most that is written into a configuration. A larger body belongs in a file.
const maxBody = 256 << 10

// body takes the body apart as far as it can, to find the values in it.
func (c *converter) body(from recorded) {
	r := c.current
	contentType, _ := header(from.headers, "Content-Type")
	if from.parts == nil && mediaType(contentType) == multipartType {
		from.parts = decodeMultipart(contentType, from.body)
	}
	implied, around := "", from.suspicion()
	switch fields, isForm := decodeFields(from.body); {
	case from.bodyFile != nil:
		r.bodyFile = c.file(*from.bodyFile)
	case from.parts != nil:
		r.multipart, implied = c.multipart(from.parts, around), contentType
	case from.body == "":
	case len(from.body) > maxBody:
		r.bodyFile = c.file(attachment{name: "a body of over 256 KiB"})
	case isJSON(from.body) && !needsText(fromJSON(from.body)):
		r.json, implied = c.json(spotNamed("", around), fromJSON(from.body)), jsonType
	case isForm && mediaType(contentType) == formType && !namesHoldSecret(fields):
		r.form, implied = c.fields(fields, max(around, suspicionAmong(fields))), formType
	default:
		r.body = c.textBody(from.body, around)
	}
	if i := r.headers.find("Content-Type"); i >= 0 && contentType == implied {
		r.headers = slices.Delete(r.headers, i, i+1)
	}
}

// suspicion is what the request as a whole says about its fields.
func (r recorded) suspicion() suspicion {
	action, _ := header(r.headers, "SOAPAction")
	if r.startsSession || isLoginPath(r.url.path) || isLoginPath(action) {
		return inLogin
	}
	return unsuspected
}

// textBody takes a login's body that has no fields for one secret.
func (c *converter) textBody(body string, around suspicion) value {
	at := spotNamed("", around)
	structured := strings.ContainsAny(body, "=<{\n")
	if c.examples.secret[pair{"", body}] || !structured && at.suspects(body) {
		return c.orText(at, body)
	}
	return c.freeText(at, body)
}

// isJSON says whether s is an object or an array.
func isJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && utf8.ValidString(s) && json.Valid([]byte(s))
}

// needsText says whether v is nested too deeply to take apart, or has a secret for a key.
func needsText(v value) bool {
	switch v := v.(type) {
	case list:
		return slices.ContainsFunc(v, needsText)
	case object:
		return slices.ContainsFunc(v, func(f field) bool { return shapeName(f.name) != "" || needsText(f.value) })
	}
	_, raw := v.(rawJSON)
	return raw
}

// json returns a changed copy of v. Each value keeps its JSON type, wherever it now comes from.
func (c *converter) json(at spot, v value) value {
	switch v := v.(type) {
	case text:
		at.wants = jsonString
		return c.orText(at, string(v))
	case literal:
		if keywords[string(v)] {
			return v
		}
		at.wants = jsonNumber
		if changed, whole := c.scalar(at, string(v)).(expr); whole {
			return changed
		}
	case list:
		items := make(list, len(v))
		for i := range v {
			if label, _ := v[0].(text); i == 1 && len(v) == 2 && isCredential(string(label)) && !isCredential(spelling(v[1])) {
				at = spotNamed(string(label), at.suspicion) // a name and its value
			}
			items[i] = c.json(at, v[i])
		}
		return items
	case object:
		return c.jsonObject(at, v)
	}
	return v
}

func (c *converter) jsonObject(at spot, o object) object {
	label, _ := cmp.Or(fieldOf(o, "name"), fieldOf(o, "key")).(text)
	operation, _ := fieldOf(o, "operationName").(text)
	query, _ := fieldOf(o, "query").(text)
	around := max(at.suspicion, suspicionAmong(o.scalarFields()))
	if isCredential(at.label) || loginTerms().foundIn(at.label) || at.name == "secrets" || callsLogin(string(query)) {
		around = inLogin
	}
	fields := make(object, len(o))
	for i, f := range o {
		name := f.name
		switch _, isText := f.value.(text); {
		case name == "id":
			name = singular(at.label) + "_id"
		case name == "value" && isCredential(string(label)):
			name = string(label)
		case name == "variables" && !isText: // the id among those of GetCart is a cart's
			name = operationEnding.ReplaceAllString(snake(string(operation)), "")
		}
		fields[i] = field{f.name, c.json(spotNamed(name, around), f.value)}
	}
	return fields
}

var operationEnding = regexp.MustCompile(`(_by_id)?(_query|_mutation)?$`)

// graphQLOperation tells apart requests that all have one path.
func graphQLOperation(body string) string {
	if len(body) > maxBody || !isJSON(body) {
		return ""
	}
	return snake(withoutSecrets(gjson.Get(body, "operationName").Str, " "))
}

// decodeMultipart returns nil for a body that is not a whole form.
func decodeMultipart(contentType, body string) (parts []recordedPart) {
	_, parameters, _ := mime.ParseMediaType(contentType) // with no boundary, the reader fails
	form := multipart.NewReader(strings.NewReader(body), parameters["boundary"])
	for {
		p, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			return parts
		} else if err != nil {
			return nil
		}
		content, err := io.ReadAll(p)
		if err != nil {
			return nil
		}
		parts = append(parts, recordedPart{name: p.FormName(), filename: p.FileName(), contentType: p.Header.Get("Content-Type"), content: string(content)})
	}
}

func (c *converter) multipart(from []recordedPart, around suspicion) (parts []part) {
	var fields []pair
	for _, p := range from {
		fields = append(fields, pair{p.name, p.content})
	}
	around = max(around, suspicionAmong(fields))
	for _, p := range from {
		at := spotNamed(p.name, around)
		if p.filename != "" {
			at.suspicion = unsuspected
		}
		// What HCL would change is written in base64, which has no room for a variable.
		encoded := !stable(p.content) && !isCredential(p.name) && !at.suspects(p.content)
		// Browsers leave out what was uploaded.
		lost := p.filename != "" && p.content == ""
		if p.file == nil && (lost || len(p.content) > maxBody || encoded && len(c.credentialSpans(at, p.content)) > 0) {
			p.file = &attachment{name: cmp.Or(p.filename, p.name)}
		}
		to := part{name: p.name, filename: withoutSecrets(p.filename, "file"), contentType: p.contentType}
		switch {
		case p.file != nil:
			to.content, to.encoded = expr("filebase64("+c.file(*p.file).source()+")"), true
		case encoded:
			to.content = text(p.content)
		default:
			to.content = c.orText(at, p.content)
		}
		parts = append(parts, to)
	}
	return parts
}

// file names a file that exists. One that does not would fail validation, so it is left to a variable.
func (c *converter) file(f attachment) value {
	if f.exists && stable(f.name) {
		return text(f.name)
	}
	v := c.declare(variable{name: c.current.name + "_file", description: "The file to send in place of " + f.name + ".", source: "a file that action." + c.current.name + " sends"})
	c.note("Set %s to the file that action.%s is to send in place of %s.", v, c.current.name, f.name)
	return v
}
