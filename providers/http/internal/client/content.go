package client

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
)

// impliedType is the Content-Type that the kind of body implies, if any. That of a multipart form is known only once it is written.
func (a *arguments) impliedType() string {
	switch {
	case a.JSON != "":
		return "application/json"
	case a.Form != nil:
		return "application/x-www-form-urlencoded"
	}
	return ""
}

// content returns the body, in the charset that contentType declares, and the Content-Type to send it with.
func (a *arguments) content(contentType string) (body, sentType string, err error) {
	switch {
	case a.Multipart != nil:
		return a.Multipart.encode()
	case a.BodyFile != nil:
		body = *a.BodyFile
	case a.JSON != "":
		body, err = inCharset(string(a.JSON), charsetParameter(contentType))
	case a.Form != nil:
		body, err = encodeForm(a.Form, charsetParameter(contentType))
	case a.Body != nil:
		body, err = inCharset(*a.Body, textCharset(*a.Body, contentType))
	}
	if err != nil {
		return "", "", sdk.Kind(fmt.Errorf("the body %w", err), "invalid_argument")
	}
	return body, contentType, nil
}

// textCharset returns the charset that is declared for a text: by its Content-Type, or else by the text itself if it is sent as XML.
func textCharset(text, contentType string) string {
	label := charsetParameter(contentType)
	if label == "" && strings.Contains(strings.ToLower(contentType), "xml") {
		return xmlCharset(text)
	}
	return label
}

// encodeForm escapes the bytes that each name and value has in a charset.
func encodeForm(form parameters, label string) (body string, err error) {
	text := make([]byte, 0, 256)
	form.Each(func(name, value string) {
		name, badName := inCharset(name, label)
		value, badValue := inCharset(value, label)
		err = cmp.Or(err, badName, badValue)
		if len(text) > 0 {
			text = append(text, '&')
		}
		text = httptext.AppendParameter(text, name, value)
	})
	return string(text), err
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}
