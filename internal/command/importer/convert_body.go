package importer

import (
	"cmp"
	"encoding/json"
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
	for _, remark := range from.remarks {
		c.note("action.%s %s.", r.name, remark)
	}
	if from.parts == nil && mediaType(contentType) == multipartType {
		if parts, complete := decodeMultipart(contentType, from.body); complete {
			from.parts = parts
		}
	}
	implied, around := "", from.suspicion()
	switch {
	case from.bodyFile != nil:
		r.bodyFile = c.file(*from.bodyFile)
	case from.parts != nil:
		r.multipart, implied = c.multipart(from.parts, from.whole, around), contentType
	case from.body != "":
		implied = c.plainBody(from.body, contentType, around)
	}
	if i := r.headers.find("Content-Type"); i >= 0 && contentType == implied {
		r.headers = slices.Delete(r.headers, i, i+1)
	}
}

// plainBody converts a body that is not multipart. It returns the Content-Type that its argument implies, if any.
func (c *converter) plainBody(body, contentType string, around suspicion) (implied string) {
	r, charset := c.current, charsetOf(contentType, body)
	content, isText := charset.decode(body)
	fields, isForm := decodeFields(body)
	switch {
	case len(body) > maxBody:
		r.bodyFile = c.bodyAsFile(body, contentType, around)
	case isText && isPlainJSON(content, charset):
		r.json = c.json(spotNamed("", around), fromJSON(content))
		return jsonType
	case isForm && mediaType(contentType) == formType && !namesHoldSecret(fields):
		r.form = c.fields(fields, max(around, suspicionAmong(fields)))
		return formType
	case isText:
		r.body = c.textBody(content, around)
	default:
		r.bodyFile = c.bodyAsFile(body, contentType, around)
	}
	return ""
}

// isPlainJSON says whether s can be taken apart and put together again. An escape may stand
// for half a character, or for one that the charset lacks.
func isPlainJSON(s string, in charset) bool {
	if !isJSON(s) || in.foreign && strings.Contains(s, `\u`) || len(loneSurrogates(s)) > 0 {
		return false
	}
	return !needsText(fromJSON(s))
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
	around := max(at.suspicion, suspicionAmong(scalarFields(o)))
	if isCredential(at.label) || hasLoginTerm(at.label) || at.name == "secrets" || callsLogin(string(query)) {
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
