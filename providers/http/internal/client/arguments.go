package client

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

// arguments are those of http_request. An argument that is validated has its own type, so that the plan checks a
// constant even if other arguments vary.

type arguments struct {
	Method    method              `sim:"method" default:"GET" doc:"The request's method."`
	Path      *path               `sim:"path,segments" one_of:"place" doc:"Added to base_url. Interpolated values are escaped."`
	URL       *string             `sim:"url" one_of:"place" doc:"In place of path: an absolute URL, or one relative to base_url."`
	Query     httptext.Parameters `sim:"query" doc:"Parameters to escape and add to the URL: text, or a list for a repeated name."`
	Headers   httptext.Headers    `sim:"headers" doc:"The request's headers."`
	Bearer    httptext.Token      `sim:"bearer,sensitive" one_of:"login" doc:"A token for the Authorization header."`
	BasicAuth *credentials        `sim:"basic_auth,sensitive" one_of:"login" doc:"A username and password for the Authorization header."`
	JSON      sdk.JSON            `sim:"json" one_of:"content" doc:"A value to send as a JSON body."`
	Form      httptext.Parameters `sim:"form" one_of:"content" doc:"Fields to send as a URL-encoded form: text, or a list for a repeated name."`
	Multipart parts               `sim:"multipart" one_of:"content" doc:"Fields to send as multipart/form-data: text, or objects with content or content_base64, filename and content_type, or a list of those for a repeated name."`
	Body      *string             `sim:"body" one_of:"content" doc:"Text to send as the body."`
	BodyFile  *string             `sim:"body_file,file" one_of:"content" doc:"A file to send as the body."`
}

type method string

func (m method) Validate() error {
	switch upper := strings.ToUpper(string(m)); {
	case !httpguts.ValidHeaderFieldName(string(m)):
		return errors.New(`must be one word, such as "GET" or "POST"`)
	case upper == "CONNECT":
		return errors.New("CONNECT opens a tunnel to another host, which http_request does not do")
	case upper != string(m):
		return fmt.Errorf("methods are written in capitals: use %q", upper)
	}
	return nil
}

type path string

func (p path) Validate() error {
	if strings.HasPrefix(string(p), "http://") || strings.HasPrefix(string(p), "https://") {
		return errors.New("this is a whole URL; set url in place of path")
	}
	return nil
}

type credentials struct {
	Username string `sim:"username,required" doc:"The user's name, with no colon."`
	Password string `sim:"password" doc:"The user's password."`
}

func (c *credentials) Validate() error {
	if strings.Contains(c.Username, ":") {
		return errors.New("a username must not hold a colon")
	}
	return nil
}

// impliedType returns the Content-Type of a JSON or form body. A multipart body's is known only once it is encoded.
func (a *arguments) impliedType() string {
	switch {
	case a.JSON != "":
		return "application/json"
	case a.Form != nil:
		return "application/x-www-form-urlencoded"
	}
	return ""
}

// encodeBody returns the body, in the charset that contentType declares, and the Content-Type to send it with.
func (a *arguments) encodeBody(contentType string) (body, sentType string, err error) {
	switch {
	case a.Multipart != nil:
		return a.Multipart.encode()
	case a.BodyFile != nil:
		body = *a.BodyFile
	case a.JSON != "":
		body, err = encodeText(string(a.JSON), charsetParameter(contentType))
	case a.Form != nil:
		body, err = encodeForm(a.Form, charsetParameter(contentType))
	case a.Body != nil:
		body, err = encodeText(*a.Body, textCharset(*a.Body, contentType))
	}
	if err != nil {
		return "", "", exchange.Errorf("invalid_argument", "the body %w", err)
	}
	return body, contentType, nil
}

// textCharset returns the charset in a text's Content-Type or, failing that and if it is XML, in its own declaration.
func textCharset(text, contentType string) string {
	charset := charsetParameter(contentType)
	if charset == "" && strings.Contains(strings.ToLower(contentType), "xml") {
		return xmlCharset(text)
	}
	return charset
}

// encodeForm converts each name and value to a charset, and URL-encodes the bytes.
func encodeForm(form httptext.Parameters, charset string) (body string, err error) {
	text := make([]byte, 0, 256)
	form.Each(func(name, value string) {
		name, nameErr := encodeText(name, charset)
		value, valueErr := encodeText(value, charset)
		err = cmp.Or(err, nameErr, valueErr)
		if len(text) > 0 {
			text = append(text, '&')
		}
		text = httptext.AppendParameter(text, name, value)
	})
	return string(text), err
}

const basicScheme = "Basic "

func basicAuth(username, password string) string {
	return basicScheme + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// parts are the fields of a multipart form. Each is text, an object, or a list of texts and objects.
type parts map[string]sdk.JSON

type part struct{ name, content, filename, contentType string }

func (p parts) Validate() error {
	_, err := p.parse()
	return err
}

// parse returns the parts by name, with files last, since servers that stream an upload need the other fields first.
func (p parts) parse() ([]part, error) {
	list := make([]part, 0, len(p))
	for name, value := range p {
		for _, element := range httptext.Elements(value) {
			parsed, err := parsePart(name, element)
			if err != nil {
				return nil, fmt.Errorf("%q %w", name, err)
			}
			list = append(list, parsed)
		}
	}
	slices.SortStableFunc(list, func(a, b part) int {
		return cmp.Or(min(len(a.filename), 1)-min(len(b.filename), 1), strings.Compare(a.name, b.name))
	})
	return list, nil
}

var errPart = errors.New("must be text, or an object with either content or content_base64, and optionally filename " +
	"and content_type, all of them text; or a list of those")

func parsePart(name string, value gjson.Result) (part, error) {
	if value.Type != gjson.JSON {
		return part{name: name, content: httptext.Text(value)}, nil
	}
	p, contentCount, isText := part{name: name}, 0, false
	for key, member := range value.Map() {
		switch text := httptext.Text(member); {
		case member.Type == gjson.Null:
		case member.Type == gjson.JSON:
			return p, errPart
		case key == "content":
			p.content, isText = text, true
			contentCount++
		case key == "content_base64":
			decoded, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return p, errors.New("has a content_base64 that is not base64")
			}
			p.content = string(decoded)
			contentCount++
		case key == "filename":
			p.filename = text
		case key == "content_type" && httpguts.ValidHeaderFieldValue(text):
			p.contentType = text
		case key == "content_type":
			return p, fmt.Errorf("has a content_type that %w", httptext.ErrControlCharacter)
		default:
			return p, fmt.Errorf("has no part named %q; it %w", key, errPart)
		}
	}
	if contentCount != 1 {
		return p, errPart
	}
	var err error
	if isText {
		p.content, err = encodeText(p.content, textCharset(p.content, p.contentType))
	}
	return p, err
}

func (p parts) encode() (body, contentType string, err error) {
	list, err := p.parse()
	if err != nil {
		return "", "", err
	}
	var text strings.Builder
	form := multipart.NewWriter(&text)
	for _, field := range list {
		// Writing to a strings.Builder cannot fail.
		w, _ := form.CreatePart(field.header())
		_, _ = io.WriteString(w, field.content)
	}
	err = form.Close()
	return text.String(), form.FormDataContentType(), err
}

// quoteName escapes as browsers do. It also escapes a backslash, which most servers read as an escape character.
var quoteName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`).Replace

func (p part) header() textproto.MIMEHeader {
	disposition := `form-data; name="` + quoteName(p.name) + `"`
	if p.filename != "" {
		disposition += `; filename="` + quoteName(p.filename) + `"`
		p.contentType = cmp.Or(p.contentType, "application/octet-stream")
	}
	h := textproto.MIMEHeader{"Content-Disposition": {disposition}}
	if p.contentType != "" {
		h.Set("Content-Type", p.contentType)
	}
	return h
}
