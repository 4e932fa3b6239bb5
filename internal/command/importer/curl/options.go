package curl

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

type option struct {
	takesValue bool
	apply      func(c *command, value string) error
}

// options holds each supported option under all of its names.
var options = func() map[string]option {
	byName := map[string]option{}
	addValued := func(names string, apply func(*command, string) error) {
		for name := range strings.FieldsSeq(names) {
			byName[name] = option{true, apply}
		}
	}
	addFlag := func(names string, apply func(*command)) {
		for name := range strings.FieldsSeq(names) {
			byName[name] = option{false, func(c *command, _ string) error { apply(c); return nil }}
		}
	}
	addHeaderOption := func(names, header, prefix string) {
		addValued(names, func(c *command, v string) error {
			return c.setImpliedHeader(header, prefix+strings.TrimSuffix(v, ";auto"))
		})
	}
	addValued("--url", func(c *command, v string) error { c.urls = append(c.urls, v); return nil })
	addValued("--url-query", (*command).addQuery)
	addValued("-X --request", func(c *command, v string) error { c.method = strings.ToUpper(v); return nil })
	addValued("-H --header", (*command).addHeader)
	addValued("-b --cookie", (*command).addCookies)
	addValued("-c --cookie-jar", func(c *command, _ string) error { c.cookieFile = true; return nil })
	addValued("-u --user", (*command).addUser)
	addValued("-d --data --data-ascii --data-binary", (*command).addData)
	addValued("--data-raw", (*command).addRawData)
	addValued("--data-urlencode", (*command).addEscapedData)
	addValued("--json", func(c *command, v string) error { c.jsonData = true; return c.addData(v) })
	addValued("-T --upload-file", func(c *command, v string) error { c.upload = true; return c.setBodyFile(v) })
	addValued("-F --form", (*command).addPart)
	addValued("--form-string", (*command).addTextPart)
	addHeaderOption("-A --user-agent", "User-Agent", "")
	addHeaderOption("-e --referer", "Referer", "")
	addHeaderOption("-r --range", "Range", "bytes=")
	addHeaderOption("--oauth2-bearer", "Authorization", "Bearer ")
	addFlag("-G --get", func(c *command) { c.dataInQuery = true })
	addFlag("-I --head", func(c *command) { c.head = true })
	addFlag("-L --location --location-trusted", func(c *command) { c.followRedirects = true })
	addFlag("-g --globoff", func(c *command) { c.globbingOff = true })
	addFlag("-k --insecure", func(c *command) { c.insecure = true })

	// These only affect curl's own output, or ask for what simload does anyway.
	addFlag(`-s --silent -S --show-error -v --verbose -i --include --show-headers -f --fail --fail-with-body
		-# --progress-bar --no-progress-meter -N --no-buffer -O --remote-name -J --remote-header-name -q --disable
		--compressed --basic --http1.1 --path-as-is`, func(*command) {})
	addValued("-o --output -w --write-out -D --dump-header --stderr --trace --trace-ascii",
		func(*command, string) error { return nil })

	const connection = "Left out curl's %s. Connections, TLS, timeouts and retries are set on the provider or the action."
	for name := range strings.FieldsSeq(`-0 --http1.0 --http2 --http2-prior-knowledge --http3 -4 --ipv4 -6 --ipv6
		--tlsv1.2 --tlsv1.3 --no-keepalive --ssl-no-revoke`) {
		addFlag(name, func(c *command) { c.Notef(connection, name) })
	}
	for name := range strings.FieldsSeq(`-m --max-time --connect-timeout --retry --retry-delay --retry-max-time
		--max-redirs --limit-rate -x --proxy -U --proxy-user --noproxy --resolve --connect-to --cacert --capath
		-E --cert --key`) {
		addValued(name, func(c *command, _ string) error { c.Notef(connection, name); return nil })
	}
	for name := range strings.FieldsSeq("--digest --ntlm --negotiate --anyauth --aws-sigv4") {
		byName[name] = option{false, func(*command, string) error {
			return fmt.Errorf(
				"the option %q cannot be imported: simload authenticates with a fixed header, such as basic or bearer", name)
		}}
	}
	return byName
}()

// parseOptions parses words as curl does: short options may be combined, and may have their value attached.
func (c *command) parseOptions(words []string) error {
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

// parseOption applies the options in one word, and returns the remaining words.
func (c *command) parseOption(word string, rest []string) ([]string, error) {
	for letters := word[1:]; letters != ""; {
		name, value, attached := "-"+letters[:1], letters[1:], len(letters) > 1
		letters = value
		if word[1] == '-' {
			name, value, attached = strings.Cut(word, "=")
			letters = ""
		}
		o, known := options[name]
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
	return suggest.HintFromKeys(option, options)
}

func (c *command) setImpliedHeader(name, value string) error {
	c.impliedHeaders.Delete(name)
	c.impliedHeaders.Add(name, value)
	return nil
}

// addHeader takes "Name: value", "Name;" for an empty header, or "Name:" to remove a header.
func (c *command) addHeader(line string) error {
	if strings.HasPrefix(line, "@") {
		return errors.New("headers in a file (-H @FILE) cannot be imported, as no file is read; give each with its own -H")
	}
	switch name, value, paired := strings.Cut(line, ":"); {
	case name == "": // a pseudo-header of HTTP/2
	case !paired && strings.HasSuffix(name, ";"):
		c.headers.Add(strings.TrimSuffix(name, ";"), "")
	case strings.TrimSpace(value) == "":
		c.removedHeaders = append(c.removedHeaders, strings.ToLower(name))
	default:
		c.headers.Add(name, strings.TrimSpace(value))
	}
	return nil
}

func (c *command) addCookies(cookies string) error {
	if strings.Contains(cookies, "=") {
		c.headers.Add("Cookie", cookies)
	} else if cookies != "" {
		c.cookieFile = true
		c.Notef("Left out the cookies in a file. Each client starts with none, and keeps those that it is given.")
	}
	return nil
}

func (c *command) addUser(login string) error {
	if !strings.Contains(login, ":") {
		login += ":?" // curl would prompt for the password, so give it a variable
	}
	return c.setImpliedHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login)))
}

func (c *command) newAttachment(name string) *importer.Attachment {
	if name == "-" {
		return &importer.Attachment{Name: "standard input"}
	}
	return &importer.Attachment{Name: name, Exists: c.exists(name)}
}

func (c *command) setBodyFile(name string) error {
	if c.bodyFile != nil {
		return errors.New("a request's body can come from only one file")
	}
	c.bodyFile = c.newAttachment(name)
	return nil
}

func (c *command) addData(data string) error {
	if name, isFile := strings.CutPrefix(data, "@"); isFile {
		c.hasData = true
		return c.setBodyFile(name)
	}
	return c.addRawData(data)
}

func (c *command) addRawData(data string) error {
	c.hasData = true
	c.data = append(c.data, data)
	return nil
}

// escapeField takes "name=value", "=value" or "value", and escapes the value.
func escapeField(field string) (string, error) {
	name, value, paired := strings.Cut(field, "=")
	switch {
	case !paired && strings.Contains(field, "@"):
		return "", errors.New(
			"a field that is escaped from a file (NAME@FILE) cannot be imported, as no file is read; write NAME=VALUE")
	case !paired || name == "":
		return url.QueryEscape(cmp.Or(value, name)), nil
	}
	return name + "=" + url.QueryEscape(value), nil
}

func (c *command) addEscapedData(field string) error {
	field, err := escapeField(field)
	return cmp.Or(err, c.addRawData(field))
}

func (c *command) addQuery(field string) (err error) {
	field, escaped := strings.CutPrefix(field, "+")
	if !escaped {
		field, err = escapeField(field)
	}
	c.query = append(c.query, field)
	return err
}

var errFormField = errors.New("a form's field (-F) is written as NAME=VALUE or NAME=@FILE")

func (c *command) addTextPart(field string) error {
	name, content, paired := strings.Cut(field, "=")
	c.parts = append(c.parts, convert.RecordedPart{PartHeader: httpmsg.PartHeader{Name: name}, Content: content})
	if !paired {
		return errFormField
	}
	return nil
}

// uploadTypes are the content types that curl derives from a file's extension.
var uploadTypes = map[string]string{
	".gif": "image/gif", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".png": "image/png", ".svg": "image/svg+xml",
	".txt": "text/plain", ".htm": "text/html", ".html": "text/html", ".pdf": "application/pdf", ".xml": "application/xml",
}

// addPart takes text, @FILE for an upload or <FILE for a field's content, then ;type= and ;filename=.
func (c *command) addPart(field string) error {
	name, rest, paired := strings.Cut(field, "=")
	if !paired {
		return errFormField
	}
	p, source := convert.RecordedPart{PartHeader: httpmsg.PartHeader{Name: name}}, ""
	if strings.HasPrefix(rest, "@") || strings.HasPrefix(rest, "<") {
		source, rest = rest[:1], rest[1:]
	}
	p.Content, rest = cutFormValue(rest)
	if source != "" {
		p.File = c.newAttachment(p.Content)
	}
	if source == "@" {
		p.Filename = httpmsg.BaseName(p.Content)
		p.ContentType = uploadTypes[strings.ToLower(path.Ext(p.Content))]
	}
	for rest != "" {
		key, after, _ := strings.Cut(rest, "=")
		var value string
		value, rest = cutFormValue(after)
		key = strings.TrimSpace(key)
		switch key {
		case "type":
			p.ContentType = value
		case "charset":
			if p.ContentType != "" {
				p.ContentType += ";charset=" + value
			}
		case "filename":
			p.Filename = value
		case "headers", "encoder":
			return fmt.Errorf("a form's field (-F) with ;%s= cannot be imported; leave that out", key)
		}
	}
	c.parts = append(c.parts, p)
	return nil
}

// cutFormValue splits s after its first value, which may be quoted, and drops the semicolon that follows.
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
