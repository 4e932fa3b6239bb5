package client

import (
	"encoding/base64"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/providers/http/internal/http1"
)

const (
	runHeader = "X-Simload-Run"
	userAgent = "simload/" + version
)

// message is a request, ready to be written.
type message struct {
	http1.Request
	target string
}

// compose writes the request by hand, as fasthttp would add headers and tidy the path.
func (c *Client) compose(a *arguments, run string) (message, error) {
	target, err := c.base.target(a)
	if err != nil {
		return message{}, err
	}
	if !httpguts.ValidHeaderFieldValue(run) {
		return message{}, errors.New("the run's id cannot be sent in a header")
	}
	body := string(a.JSON)
	if a.Body != nil {
		body = *a.Body
	}
	fields := c.fields(make(fieldList, 0, 16), a, run)
	if body != "" || a.Method == "POST" || a.Method == "PUT" || a.Method == "PATCH" {
		fields = fields.with("Content-Length", strconv.Itoa(len(body)))
	}

	const protocol = " HTTP/1.1\r\n"
	text := make([]byte, 0, len(a.Method)+1+len(target)+len(protocol)+fields.size()+len(body))
	text = append(append(text, a.Method...), ' ')
	text = append(append(text, target...), protocol...)
	text = append(fields.appendTo(text), body...)
	return message{target: target, Request: http1.Request{
		Text: text,
		Head: a.Method == "HEAD",
		Last: httpguts.HeaderValuesContainsToken([]string{fields.value("Connection")}, "close"),
	}}, nil
}

// fields lays the action's headers over its other arguments, and those over the provider's headers.
func (c *Client) fields(l fieldList, a *arguments, run string) fieldList {
	l = append(l, field{"Host", c.base.url.Host}, field{"User-Agent", userAgent}, field{runHeader, run})
	if a.JSON != "" {
		l = append(l, field{"Content-Type", "application/json"})
	}
	l = l.withAll(c.headers)
	if a.Bearer != "" {
		l = l.with("Authorization", "Bearer "+string(a.Bearer))
	}
	if user := a.BasicAuth; user != nil {
		l = l.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username+":"+user.Password)))
	}
	l = l.withAll(a.Headers)
	if agent := l.value("User-Agent"); agent != userAgent {
		l = l.with("User-Agent", strings.TrimSpace(agent+" "+userAgent))
	}
	if !c.keepAlive {
		l = l.with("Connection", "close")
	}
	return l
}

type field struct{ name, value string }

// fieldList holds headers in order, one for each name whatever its case.
type fieldList []field

func (l fieldList) find(name string) int {
	return slices.IndexFunc(l, func(f field) bool { return len(f.name) == len(name) && strings.EqualFold(f.name, name) })
}

func (l fieldList) value(name string) string {
	if i := l.find(name); i >= 0 {
		return l[i].value
	}
	return ""
}

func (l fieldList) with(name, value string) fieldList {
	if i := l.find(name); i >= 0 {
		l[i] = field{name, value}
		return l
	}
	return append(l, field{name, value})
}

func (l fieldList) withAll(h headers) fieldList {
	if len(h) == 0 {
		return l
	}
	for _, name := range appendSortedKeys(make([]string, 0, 16), h) {
		l = l.with(name, h[name])
	}
	return l
}

func (l fieldList) size() int {
	n := len("\r\n")
	for _, f := range l {
		n += len(f.name) + len(f.value) + len(": \r\n")
	}
	return n
}

func (l fieldList) appendTo(dst []byte) []byte {
	for _, f := range l {
		dst = append(append(dst, f.name...), ": "...)
		dst = append(append(dst, f.value...), "\r\n"...)
	}
	return append(dst, "\r\n"...)
}

// appendSortedKeys lets its callers keep the keys on the stack.
func appendSortedKeys(dst []string, m map[string]string) []string {
	for key := range m {
		dst = append(dst, key)
	}
	slices.Sort(dst)
	return dst
}
