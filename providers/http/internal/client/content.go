package client

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
)

// impliedType returns the Content-Type that the kind of body implies, if any. For a multipart form, the type is known
// only after encoding.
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
		return "", "", sdk.Kind(fmt.Errorf("the body %w", err), "invalid_argument")
	}
	return body, contentType, nil
}

// textCharset returns the charset that is declared for a text: by its Content-Type, or else by the text itself if it is
// sent as XML.
func textCharset(text, contentType string) string {
	label := charsetParameter(contentType)
	if label == "" && strings.Contains(strings.ToLower(contentType), "xml") {
		return xmlCharset(text)
	}
	return label
}

// encodeForm converts each name and value to a charset, and URL-encodes the bytes.
func encodeForm(form parameters, label string) (body string, err error) {
	text := make([]byte, 0, 256)
	form.Each(func(name, value string) {
		name, badName := encodeText(name, label)
		value, badValue := encodeText(value, label)
		err = cmp.Or(err, badName, badValue)
		if len(text) > 0 {
			text = append(text, '&')
		}
		text = httptext.AppendParameter(text, name, value)
	})
	return string(text), err
}

func basicAuth(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}
