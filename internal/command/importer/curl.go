package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// MaxCurlBytes is the limit on the text of curl commands.
	MaxCurlBytes = 8 << 20
	// maxURLs bounds a command, each of whose URLs gets a copy of its headers and data.
	maxURLs = 20
)

// Exists says whether a file that a command names is there to be sent.
type Exists func(name string) bool

var (
	curlProgram = regexp.MustCompile(`(?i)(^|[/\\])curl(\.exe)?$`)
	// lineEnds are the file's: a browser escapes those in a body.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Curl makes a behavior of one or more commands, quoted for a POSIX shell or for cmd.exe.
func Curl(data []byte, exists Exists) (_ Result, err error) {
	defer redactError(&err)
	data, err = decodeText(data)
	if err != nil {
		return Result{}, err
	}
	d, text := &draft{}, strings.TrimSpace(lineEnds.Replace(string(data)))
	var commands [][]string
	if forCmd.MatchString(text) {
		commands = cmdCommands(text)
	} else if commands, err = splitPOSIX(d, text); err != nil {
		return Result{}, err
	}
	for i, words := range commands {
		if len(words) > 0 && words[0] == "$" { // a manual's prompt
			words = words[1:]
		}
		if len(words) == 0 || !curlProgram.MatchString(words[0]) {
			return Result{}, fmt.Errorf("command %d does not start with curl. Copy requests as cURL, not as PowerShell or fetch; quote a URL that holds &; and end a line that goes on with \\", i+1)
		}
		commands[i] = words[1:]
	}
	return importCommands(d, commands, exists)
}

// CurlArguments is Curl for one command that a shell has split already. Its first word may be curl.
func CurlArguments(words []string, exists Exists) (_ Result, err error) {
	defer redactError(&err)
	if len(words) > 0 && !strings.Contains(words[0], "://") && curlProgram.MatchString(words[0]) {
		words = words[1:]
	}
	return importCommands(&draft{}, [][]string{words}, exists)
}

func importCommands(d *draft, commands [][]string, exists Exists) (Result, error) {
	d.comment, d.behavior = "Imported from curl.", "imported"
	var all []recorded
	for i, words := range commands {
		c := curlCommand{draft: d, exists: exists}
		sent, err := c.parse(words)
		if err != nil && len(commands) > 1 {
			err = fmt.Errorf("command %d: %w", i+1, err)
		}
		if err != nil {
			return Result{}, err
		}
		all = append(all, sent...)
	}
	if len(all) == 0 {
		return Result{}, errors.New("there is no curl command with an http:// or https:// URL")
	} else if err := checkSize(all); err != nil {
		return Result{}, err
	}
	resolveTransports(d, all)
	c := newRecordingConverter(d, all[0].url, all)
	for _, from := range all {
		r := c.convert(from)
		d.steps = append(d.steps, step{name: d.name("step", strings.TrimPrefix(r.name, "get_")), do: [][]*request{{r}}})
	}
	return c.finish()
}

// curlCommand is what one command's options have asked for.
type curlCommand struct {
	*draft
	exists Exists

	urls, data, query []string
	headers           []pair
	// implied are headers that options stand for. One in headers wins, and removed takes it away.
	implied                        []pair
	removed                        []string
	method                         string
	parts                          []recordedPart
	file                           *attachment
	get, head, upload, follows     bool
	globbingOff, hasData, jsonData bool
	insecure, cookieFile           bool
}

func (c *curlCommand) parse(words []string) (sent []recorded, err error) {
	if err := c.options(words); err != nil {
		return nil, err
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	for _, address := range c.urls {
		if typeset.MatchString(address) {
			return nil, errors.New(`an argument starts with a typographic quote or dash, which a shell takes for a letter; type it again as " or ' or -`)
		}
		l, err := c.locate(address)
		if errors.Is(err, errNotHTTP) && otherScheme.MatchString(address) {
			c.note("Left out what is not HTTP, such as data: and ws: URLs.")
			continue
		} else if err != nil {
			return nil, errors.New("an argument is neither an option nor an http:// or https:// URL; if its host is a placeholder, such as {{host}}, write any name there")
		}
		sent = append(sent, c.request(l))
	}
	return sent, nil
}

func (c *curlCommand) check() error {
	switch {
	case len(c.urls) == 0:
		return errors.New("the curl command has no URL")
	case len(c.urls) > maxURLs:
		return fmt.Errorf("%d URLs in one command are over the limit of %d", len(c.urls), maxURLs)
	case c.method != "" && !sendable(c.method):
		return fmt.Errorf("the method %.20q cannot be sent", c.method)
	case c.parts != nil && (c.hasData || c.file != nil):
		return errors.New("a request cannot have both a form (-F) and other data")
	case c.file != nil && (len(c.data) > 0 || c.get):
		return errors.New("data from a file can only be the whole body; put all of it in the file")
	}
	return nil
}

var (
	otherScheme = regexp.MustCompile(`(?i)^(data:|blob:|about:|([a-gi-z][a-z0-9+.-]*)://)`)
	typeset     = regexp.MustCompile(`^[“”„‘’–—]`)
	// hostVariable matches a shell's variable before the path. Without its braces, it passes for a host's name.
	hostVariable = regexp.MustCompile(`^((?:\w+://)?[^/]*?\$)\{(\w+)\}`)
	globEscapes  = strings.NewReplacer(`\[`, "[", `\]`, "]", `\{`, "{", `\}`, "}")
	glob         = regexp.MustCompile(`(^|[^\\])(\[\w+-\w+(:\d+)?\]|\{[^{}"]*,[^{}"]*\})`)
)

func (c *curlCommand) locate(address string) (location, error) {
	if !c.globbingOff {
		if glob.MatchString(address) {
			c.note("A range or a list in a URL, which curl would expand, is kept as text.")
		}
		address = globEscapes.Replace(address)
	}
	address = hostVariable.ReplaceAllString(address, "$1$2")
	if !otherScheme.MatchString(address) && !urlParts.MatchString(address) {
		address = "http://" + address
	}
	return locate(address)
}

func (c *curlCommand) request(l location) recorded {
	r := recorded{method: "GET", url: l, parts: c.parts, bodyFile: c.file, headers: slices.Clone(c.headers)}
	r.transport, r.cookieFile = transport{insecure: c.insecure, noRedirects: !c.follows}, c.cookieFile
	implied, query, joint := slices.Clone(c.implied), c.query, "&"
	if c.jsonData {
		implied, joint = append(implied, pair{"Content-Type", jsonType}, pair{"Accept", jsonType}), ""
	}
	switch {
	case c.get:
		query = slices.Concat(c.data, query)
	case c.upload:
		if r.method = "PUT"; strings.HasSuffix(l.path, "/") {
			r.url.path += escapeSegment(baseName(c.file.name))
		}
	case c.hasData:
		r.method, r.body, implied = "POST", strings.Join(c.data, joint), append(implied, pair{"Content-Type", formType})
	case c.parts != nil:
		r.method = "POST"
	}
	if c.method != "" {
		r.method = c.method
	} else if c.head {
		r.method = "HEAD"
	}
	r.url.query = strings.Trim(strings.Join(append([]string{l.query}, query...), "&"), "&")
	for _, h := range append(implied, pair{"Accept", "*/*"}) {
		if _, given := header(r.headers, h.name); !given && !slices.Contains(c.removed, strings.ToLower(h.name)) {
			r.headers = append(r.headers, h)
		}
	}
	// Safari names the URL's own host, which must not outlast a change of base_url.
	r.headers = slices.DeleteFunc(r.headers, func(h pair) bool { return strings.EqualFold(h.name, "Host") && strings.EqualFold(h.value, l.host) })
	return r
}

func baseName(file string) string { return file[strings.LastIndexAny(file, `/\`)+1:] }
