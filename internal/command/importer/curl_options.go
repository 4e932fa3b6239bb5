package importer

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

type curlOption struct {
	takesValue bool
	apply      func(c *curlCommand, value string) error
}

// curlOptions holds each option under all of its names.
var curlOptions = func() map[string]curlOption {
	all := map[string]curlOption{}
	valued := func(names string, apply func(*curlCommand, string) error) {
		for name := range strings.FieldsSeq(names) {
			all[name] = curlOption{true, apply}
		}
	}
	flag := func(names string, apply func(*curlCommand)) {
		for name := range strings.FieldsSeq(names) {
			all[name] = curlOption{false, func(c *curlCommand, _ string) error { apply(c); return nil }}
		}
	}
	implies := func(names, header, prefix string) {
		valued(names, func(c *curlCommand, v string) error {
			return c.setImpliedHeader(header, prefix+strings.TrimSuffix(v, ";auto"))
		})
	}
	valued("--url", func(c *curlCommand, v string) error { c.urls = append(c.urls, v); return nil })
	valued("--url-query", (*curlCommand).addQuery)
	valued("-X --request", func(c *curlCommand, v string) error { c.method = strings.ToUpper(v); return nil })
	valued("-H --header", (*curlCommand).addHeader)
	valued("-b --cookie", (*curlCommand).addCookies)
	valued("-c --cookie-jar", func(c *curlCommand, _ string) error { c.cookieFile = true; return nil })
	valued("-u --user", (*curlCommand).addUser)
	valued("-d --data --data-ascii --data-binary", (*curlCommand).addData)
	valued("--data-raw", (*curlCommand).addRawData)
	valued("--data-urlencode", (*curlCommand).addEscapedData)
	valued("--json", func(c *curlCommand, v string) error { c.jsonData = true; return c.addData(v) })
	valued("-T --upload-file", func(c *curlCommand, v string) error { c.upload = true; return c.setBodyFile(v) })
	valued("-F --form", (*curlCommand).addPart)
	valued("--form-string", (*curlCommand).addTextPart)
	implies("-A --user-agent", "User-Agent", "")
	implies("-e --referer", "Referer", "")
	implies("-r --range", "Range", "bytes=")
	implies("--oauth2-bearer", "Authorization", "Bearer ")
	flag("-G --get", func(c *curlCommand) { c.get = true })
	flag("-I --head", func(c *curlCommand) { c.head = true })
	flag("-L --location --location-trusted", func(c *curlCommand) { c.followRedirects = true })
	flag("-g --globoff", func(c *curlCommand) { c.globbingOff = true })
	flag("-k --insecure", func(c *curlCommand) { c.insecure = true })

	// These are about curl's own output, or ask for what simload does anyway.
	flag(`-s --silent -S --show-error -v --verbose -i --include --show-headers -f --fail --fail-with-body -# --progress-bar
		--no-progress-meter -N --no-buffer -O --remote-name -J --remote-header-name -q --disable --compressed --basic --http1.1 --path-as-is`, func(*curlCommand) {})
	valued("-o --output -w --write-out -D --dump-header --stderr --trace --trace-ascii", func(*curlCommand, string) error { return nil })

	const connection = "Left out curl's %s. Connections, TLS, timeouts and retries are set on the provider or the action."
	for name := range strings.FieldsSeq("-0 --http1.0 --http2 --http2-prior-knowledge --http3 -4 --ipv4 -6 --ipv6 --tlsv1.2 --tlsv1.3 --no-keepalive --ssl-no-revoke") {
		flag(name, func(c *curlCommand) { c.Notef(connection, name) })
	}
	for name := range strings.FieldsSeq(`-m --max-time --connect-timeout --retry --retry-delay --retry-max-time --max-redirs --limit-rate
		-x --proxy -U --proxy-user --noproxy --resolve --connect-to --cacert --capath -E --cert --key`) {
		valued(name, func(c *curlCommand, _ string) error { c.Notef(connection, name); return nil })
	}
	for name := range strings.FieldsSeq("--digest --ntlm --negotiate --anyauth --aws-sigv4") {
		all[name] = curlOption{false, func(*curlCommand, string) error {
			return fmt.Errorf("the option %q cannot be imported: simload authenticates with a fixed header, such as basic or bearer", name)
		}}
	}
	return all
}()

// parseOptions reads words as curl does: short options may be joined, and may have their value attached.
func (c *curlCommand) parseOptions(words []string) error {
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		if word == "--" {
			c.urls = append(c.urls, words...)
			return nil
		} else if len(word) < 2 || word[0] != '-' {
			c.urls = append(c.urls, word)
			continue
		}
		var err error
		if words, err = c.parseOption(word, words); err != nil {
			return err
		}
	}
	return nil
}

// parseOption applies the options in one word, and returns the words that are left.
func (c *curlCommand) parseOption(word string, rest []string) ([]string, error) {
	for letters := word[1:]; letters != ""; {
		name, value, attached := "-"+letters[:1], letters[1:], len(letters) > 1
		if letters = value; word[1] == '-' {
			name, value, attached = strings.Cut(word, "=")
			letters = ""
		}
		o, known := curlOptions[name]
		switch {
		case !known:
			return nil, fmt.Errorf("the option %.40q cannot be imported; leave it out.%s", name, suggestOption(name))
		case o.takesValue && attached:
			return rest, o.apply(c, value)
		case o.takesValue && len(rest) == 0:
			return nil, fmt.Errorf("the option %s needs a value", name)
		case o.takesValue:
			return rest[1:], o.apply(c, rest[0])
		}
		if err := o.apply(c, ""); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

func suggestOption(option string) string {
	if len(option) <= len("-x") || len(option) > 40 {
		return ""
	}
	return suggest.Hint(option, slices.Sorted(maps.Keys(curlOptions)))
}

func (c *curlCommand) setImpliedHeader(name, value string) error {
	c.implied = append(slices.DeleteFunc(c.implied, func(h Pair) bool { return h.name == name }), Pair{name, value})
	return nil
}

// addHeader takes "Name: value", "Name;" for an empty header, and "Name:" for none.
func (c *curlCommand) addHeader(line string) error {
	if strings.HasPrefix(line, "@") {
		return errors.New("headers in a file (-H @FILE) cannot be imported, as no file is read; give each with its own -H")
	}
	switch name, value, paired := strings.Cut(line, ":"); {
	case name == "": // a pseudo-header of HTTP/2
	case !paired && strings.HasSuffix(name, ";"):
		c.headers = append(c.headers, Pair{strings.TrimSuffix(name, ";"), ""})
	case strings.TrimSpace(value) == "":
		c.removed = append(c.removed, strings.ToLower(name))
	default:
		c.headers = append(c.headers, Pair{name, strings.TrimSpace(value)})
	}
	return nil
}

func (c *curlCommand) addCookies(cookies string) error {
	if strings.Contains(cookies, "=") {
		c.headers = append(c.headers, Pair{"Cookie", cookies})
	} else if cookies != "" {
		c.cookieFile = true
		c.Notef("Left out the cookies in a file. Each client starts with none, and keeps those that it is given.")
	}
	return nil
}

func (c *curlCommand) addUser(login string) error {
	if !strings.Contains(login, ":") {
		login += ":?" // curl would ask for the password, and so will its variable
	}
	return c.setImpliedHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
}

func (c *curlCommand) newAttachment(name string) *Attachment {
	if name == "-" {
		return &Attachment{name: "standard input"}
	}
	return &Attachment{name: name, exists: c.exists(name)}
}

func (c *curlCommand) setBodyFile(name string) error {
	if c.file != nil {
		return errors.New("a request's body can come from only one file")
	}
	c.file = c.newAttachment(name)
	return nil
}

func (c *curlCommand) addData(data string) error {
	if name, isFile := strings.CutPrefix(data, "@"); isFile {
		c.hasData = true
		return c.setBodyFile(name)
	}
	return c.addRawData(data)
}

func (c *curlCommand) addRawData(data string) error {
	c.data, c.hasData = append(c.data, data), true
	return nil
}

// escapeField takes "name=value", "=value" or "value", and escapes the value.
func escapeField(field string) (string, error) {
	name, value, paired := strings.Cut(field, "=")
	switch {
	case !paired && strings.Contains(field, "@"):
		return "", errors.New("a field that is escaped from a file (NAME@FILE) cannot be imported, as no file is read; write NAME=VALUE")
	case !paired || name == "":
		return url.QueryEscape(cmp.Or(value, name)), nil
	}
	return name + "=" + url.QueryEscape(value), nil
}

func (c *curlCommand) addEscapedData(field string) error {
	field, err := escapeField(field)
	return cmp.Or(err, c.addRawData(field))
}

func (c *curlCommand) addQuery(field string) (err error) {
	field, escaped := strings.CutPrefix(field, "+")
	if !escaped {
		field, err = escapeField(field)
	}
	c.query = append(c.query, field)
	return err
}

var errFormField = errors.New("a form's field (-F) is written as NAME=VALUE or NAME=@FILE")

func (c *curlCommand) addTextPart(field string) error {
	name, content, paired := strings.Cut(field, "=")
	if c.parts = append(c.parts, RecordedPart{PartHeader: PartHeader{name: name}, content: content}); !paired {
		return errFormField
	}
	return nil
}

// uploadTypes are those that curl gives a file by its ending.
var uploadTypes = map[string]string{
	".gif": "image/gif", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".svg": "image/svg+xml",
	".txt": "text/plain", ".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf", ".xml": "application/xml",
}

// addPart takes text, @FILE for an upload or <FILE for a field's content, then ;type= and ;filename=.
func (c *curlCommand) addPart(field string) error {
	name, rest, paired := strings.Cut(field, "=")
	if !paired {
		return errFormField
	}
	p, source := RecordedPart{PartHeader: PartHeader{name: name}}, ""
	if strings.HasPrefix(rest, "@") || strings.HasPrefix(rest, "<") {
		source, rest = rest[:1], rest[1:]
	}
	if p.content, rest = cutFormValue(rest); source != "" {
		p.file = c.newAttachment(p.content)
	}
	if source == "@" {
		p.filename, p.contentType = baseName(p.content), uploadTypes[strings.ToLower(path.Ext(p.content))]
	}
	for rest != "" {
		key, after, _ := strings.Cut(rest, "=")
		var value string
		value, rest = cutFormValue(after)
		switch key = strings.TrimSpace(key); key {
		case "type":
			p.contentType = value
		case "charset":
			if p.contentType != "" {
				p.contentType += ";charset=" + value
			}
		case "filename":
			p.filename = value
		case "headers", "encoder":
			return fmt.Errorf("a form's field (-F) with ;%s= cannot be imported; leave that out", key)
		}
	}
	c.parts = append(c.parts, p)
	return nil
}

// cutFormValue cuts a value, which may be quoted, from what follows its semicolon.
func cutFormValue(s string) (word, rest string) {
	if strings.HasPrefix(s, `"`) {
		var b strings.Builder
		for i := 1; i < len(s); i++ {
			if s[i] == '"' {
				_, rest, _ = strings.Cut(s[i:], ";")
				return b.String(), rest
			} else if s[i] == '\\' && i+1 < len(s) && (s[i+1] == '"' || s[i+1] == '\\') {
				i++
			}
			b.WriteByte(s[i])
		}
	}
	word, rest, _ = strings.Cut(s, ";")
	return strings.TrimSpace(word), rest
}
