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
	implied := ""
	switch fields, isForm := decodeFields(from.body); {
	case from.bodyFile != nil:
		r.bodyFile = c.file(*from.bodyFile)
	case from.parts != nil:
		r.multipart, implied = c.multipart(from.parts), contentType
	case from.body == "":
	case len(from.body) > maxBody:
		r.bodyFile = c.file(attachment{name: "a body of over 256 KiB"})
	case isJSON(from.body) && !tooDeep(fromJSON(from.body)):
		r.json, implied = c.json("", fromJSON(from.body)), jsonType
	case isForm && mediaType(contentType) == formType:
		r.form, implied = c.fields(fields), formType
	default:
		r.body = c.freeText(from.body)
	}
	if i := r.headers.find("Content-Type"); i >= 0 && contentType == implied {
		r.headers = slices.Delete(r.headers, i, i+1)
	}
}

// isJSON says whether s is an object or an array.
func isJSON(s string) bool {
	s = strings.TrimSpace(s)
	return s != "" && (s[0] == '{' || s[0] == '[') && utf8.ValidString(s) && json.Valid([]byte(s))
}

func tooDeep(v value) bool {
	switch v := v.(type) {
	case list:
		return slices.ContainsFunc(v, tooDeep)
	case object:
		return slices.ContainsFunc(v, func(f field) bool { return tooDeep(f.value) })
	}
	_, raw := v.(rawJSON)
	return raw
}

// json changes v in place. Each value keeps its JSON type, wherever it now comes from.
func (c *converter) json(name string, v value) value {
	switch v := v.(type) {
	case text:
		at := spotNamed(name)
		at.wants = jsonString
		if changed := c.scalar(at, string(v)); changed != nil {
			return changed
		}
	case literal:
		if at := spotNamed(name); !keywords[string(v)] {
			at.wants = jsonNumber
			if changed, whole := c.scalar(at, string(v)).(expr); whole {
				return changed
			}
		}
	case list:
		for i := range v {
			v[i] = c.json(name, v[i])
		}
	case object:
		label, _ := cmp.Or(fieldOf(v, "name"), fieldOf(v, "key")).(text)
		operation, _ := fieldOf(v, "operationName").(text)
		for i, f := range v {
			switch {
			case f.name == "id":
				f.name = singular(name) + "_id"
			case f.name == "value" && isCredential(string(label)):
				f.name = string(label)
			case f.name == "variables": // the id among those of GetCart is a cart's
				f.name = operationEnding.ReplaceAllString(snake(string(operation)), "")
			}
			v[i].value = c.json(f.name, f.value)
		}
	}
	return v
}

var operationEnding = regexp.MustCompile(`(_by_id)?(_query|_mutation)?$`)

// graphQLOperation tells apart requests that all have one path.
func graphQLOperation(body string) string {
	if len(body) > maxBody || !isJSON(body) {
		return ""
	}
	return snake(gjson.Get(body, "operationName").Str)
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

func (c *converter) multipart(from []recordedPart) (parts []part) {
	for _, p := range from {
		// Browsers leave out what was uploaded.
		if p.file == nil && (p.filename != "" && p.content == "" || len(p.content) > maxBody) {
			p.file = &attachment{name: cmp.Or(p.filename, p.name)}
		}
		to := part{name: p.name, filename: p.filename, contentType: p.contentType}
		switch {
		case p.file != nil:
			to.content, to.encoded = expr("filebase64("+c.file(*p.file).source()+")"), true
		case !stable(p.content) && !isCredential(p.name):
			to.content = text(p.content)
		default:
			to.content = c.named(p.name, p.content)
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
	v := c.declare(variable{name: c.current.name + "_file", description: "The file to send in place of " + f.name + "."})
	c.note("Set %s to the file that action.%s is to send in place of %s.", v, c.current.name, f.name)
	return v
}
