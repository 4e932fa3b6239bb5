package httptext

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
)

// Parameters is an argument that holds a query or a form. A value is text, or a list of texts for a repeated name.
type Parameters map[string]sdk.JSON

// Validate refuses an object, and a list inside a list.
func (p Parameters) Validate() error {
	for name, value := range p {
		if !IsList(value) && value[0] != '{' {
			continue
		}
		for _, element := range Elements(value) {
			if element.Type == gjson.JSON {
				return fmt.Errorf("%q must be text, or a list of texts; use jsonencode() to send JSON in it", name)
			}
		}
	}
	return nil
}

// IsList reports whether a value, which is not null, is a list.
func IsList(value sdk.JSON) bool { return value[0] == '[' }

// Elements returns the elements of a list that are not null, or else the value alone.
func Elements(value sdk.JSON) (elements []gjson.Result) {
	for _, element := range gjson.Parse(string(value)).Array() {
		if element.Type != gjson.Null {
			elements = append(elements, element)
		}
	}
	return elements
}

// Text returns a string's content, or a number or a bool as it was written.
func Text(v gjson.Result) string {
	if v.Type == gjson.String {
		return v.Str
	}
	return v.Raw
}

// Each calls visit for every value, in order of name and then in the order of its list.
func (p Parameters) Each(visit func(name, value string)) {
	for _, name := range AppendSortedKeys(make([]string, 0, 16), p) {
		value := p[name]
		if !IsList(value) {
			visit(name, Text(gjson.Parse(string(value))))
			continue
		}
		for _, element := range Elements(value) {
			visit(name, Text(element))
		}
	}
}

// WithQuery adds parameters to a target, escaped.
func WithQuery(target string, query Parameters) string {
	if len(query) == 0 {
		return target
	}
	separator := byte('?')
	if strings.Contains(target, "?") {
		separator = '&'
	}
	text := append(make([]byte, 0, 256), target...)
	query.Each(func(name, value string) {
		text = AppendParameter(append(text, separator), name, value)
		separator = '&'
	})
	return string(text)
}

// AppendParameter appends name=value, escaped.
func AppendParameter(dst []byte, name, value string) []byte {
	dst = append(dst, url.QueryEscape(name)...)
	return append(append(dst, '='), url.QueryEscape(value)...)
}
