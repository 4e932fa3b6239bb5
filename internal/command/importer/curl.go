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

// ImportCurl makes a behavior of one or more commands, quoted for a POSIX shell or for cmd.exe.
func ImportCurl(data []byte, exists Exists) (_ Result, err error) {
	defer redactError(&err)
	data, err = decodeText(data)
	if err != nil {
		return Result{}, err
	}
	d, text := &Draft{}, strings.TrimSpace(lineEnds.Replace(string(data)))
	var commands [][]string
	if cmdExePattern.MatchString(text) {
		commands = splitCmdExe(text)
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
	return importCommands(&Draft{}, [][]string{words}, exists)
}

func importCommands(d *Draft, commands [][]string, exists Exists) (Result, error) {
	d.comment, d.behavior = "Imported from curl.", "imported"
	var all []Recorded
	for i, words := range commands {
		c := curlCommand{Draft: d, exists: exists}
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
	c := New(d, all[0].URL, all)
	for _, from := range all {
		r := c.convert(from)
		d.steps = append(d.steps, step{name: d.UniqueName("step", strings.TrimPrefix(r.name, "get_")), do: [][]*request{{r}}})
	}
	return c.finish()
}

// curlCommand is what one command's options have asked for.
type curlCommand struct {
	*Draft
	exists Exists

	urls, data, query []string
	headers           []Pair
	// implied are headers that options stand for. One in headers wins, and removed takes it away.
	implied                            []Pair
	removed                            []string
	method                             string
	parts                              []RecordedPart
	file                               *Attachment
	get, head, upload, followRedirects bool
	globbingOff, hasData, jsonData     bool
	insecure, cookieFile               bool
}

func (c *curlCommand) parse(words []string) (sent []Recorded, err error) {
	if err := c.parseOptions(words); err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, err
	}
	for _, address := range c.urls {
		if typographicStart.MatchString(address) {
			return nil, errors.New(`an argument starts with a typographic quote or dash, which a shell takes for a letter; type it again as " or ' or -`)
		}
		l, err := c.parseURL(address)
		if errors.Is(err, ErrNotHTTP) && otherScheme.MatchString(address) {
			c.Notef("Left out what is not HTTP, such as data: and ws: URLs.")
			continue
		} else if err != nil {
			return nil, errors.New("an argument is neither an option nor an http:// or https:// URL; if its host is a placeholder, such as {{host}}, write any name there")
		}
		sent = append(sent, c.buildRequest(l))
	}
	return sent, nil
}

func (c *curlCommand) validate() error {
	switch {
	case len(c.urls) == 0:
		return errors.New("the curl command has no URL")
	case len(c.urls) > maxURLs:
		return fmt.Errorf("%d URLs in one command are over the limit of %d", len(c.urls), maxURLs)
	case c.method != "" && !IsSendableMethod(c.method):
		return fmt.Errorf("the method %.20q cannot be sent", c.method)
	case c.parts != nil && (c.hasData || c.file != nil):
		return errors.New("a request cannot have both a form (-F) and other data")
	case c.file != nil && (len(c.data) > 0 || c.get):
		return errors.New("data from a file can only be the whole body; put all of it in the file")
	}
	return nil
}

var (
	otherScheme      = regexp.MustCompile(`(?i)^(data:|blob:|about:|([a-gi-z][a-z0-9+.-]*)://)`)
	typographicStart = regexp.MustCompile(`^[“”„‘’–—]`)
	// shellVariableInHost matches a shell's variable before the path. Without its braces, it passes for a host's name.
	shellVariableInHost = regexp.MustCompile(`^((?:\w+://)?[^/]*?\$)\{(\w+)\}`)
	globEscapes         = strings.NewReplacer(`\[`, "[", `\]`, "]", `\{`, "{", `\}`, "}")
	glob                = regexp.MustCompile(`(^|[^\\])(\[\w+-\w+(:\d+)?\]|\{[^{}"]*,[^{}"]*\})`)
)

func (c *curlCommand) parseURL(address string) (URL, error) {
	if !c.globbingOff {
		if glob.MatchString(address) {
			c.Notef("A range or a list in a URL, which curl would expand, is kept as text.")
		}
		address = globEscapes.Replace(address)
	}
	address = shellVariableInHost.ReplaceAllString(address, "$1$2")
	if !otherScheme.MatchString(address) && !URLPattern.MatchString(address) {
		address = "http://" + address
	}
	return ParseURL(address)
}

func (c *curlCommand) buildRequest(l URL) Recorded {
	r := Recorded{method: "GET", URL: l, parts: c.parts, bodyFile: c.file, headers: slices.Clone(c.headers)}
	r.transport, r.UsesCookieFile = transport{insecure: c.insecure, noRedirects: !c.followRedirects}, c.cookieFile
	implied, query, joint := slices.Clone(c.implied), c.query, "&"
	if c.jsonData {
		implied, joint = append(implied, Pair{"Content-Type", JSONType}, Pair{"Accept", JSONType}), ""
	}
	switch {
	case c.get:
		query = slices.Concat(c.data, query)
	case c.upload:
		if r.method = "PUT"; strings.HasSuffix(l.path, "/") {
			r.URL.path += escapeSegment(baseName(c.file.name))
		}
	case c.hasData:
		r.method, r.body, implied = "POST", strings.Join(c.data, joint), append(implied, Pair{"Content-Type", FormType})
	case c.parts != nil:
		r.method = "POST"
	}
	if c.method != "" {
		r.method = c.method
	} else if c.head {
		r.method = "HEAD"
	}
	r.URL.query = strings.Trim(strings.Join(append([]string{l.query}, query...), "&"), "&")
	for _, h := range append(implied, Pair{"Accept", "*/*"}) {
		if _, given := FindHeader(r.headers, h.name); !given && !slices.Contains(c.removed, strings.ToLower(h.name)) {
			r.headers = append(r.headers, h)
		}
	}
	// Safari names the URL's own host, which must not outlast a change of base_url.
	r.headers = slices.DeleteFunc(r.headers, func(h Pair) bool { return strings.EqualFold(h.name, "Host") && strings.EqualFold(h.value, l.host) })
	return r
}

func baseName(file string) string { return file[strings.LastIndexAny(file, `/\`)+1:] }

// hostOptions is what the commands for one host ask for between them.
type hostOptions struct {
	insecure, verified, redirects, noRedirects bool
	// UsesCookieFile says that a command keeps cookies for the others.
	cookieFile bool
}

// settleTransports keeps each command's -k and -L to itself, unless the commands for a host must agree.
func resolveTransports(d *Draft, all []Recorded) {
	var hosts []string
	options := map[string]hostOptions{}
	for _, r := range all {
		o, known := options[r.URL.host]
		if !known {
			hosts = append(hosts, r.URL.host)
		}
		options[r.URL.host] = hostOptions{
			insecure:    o.insecure || r.transport.insecure,
			verified:    o.verified || !r.transport.insecure,
			redirects:   o.redirects || !r.transport.noRedirects,
			noRedirects: o.noRedirects || r.transport.noRedirects,
			cookieFile:  o.cookieFile || r.UsesCookieFile,
		}
	}
	for i, r := range all {
		o := options[r.URL.host]
		all[i].transport.insecure = !o.verified
		if o.cookieFile {
			all[i].transport.noRedirects = !o.redirects
		}
	}
	for _, host := range hosts {
		noteTransport(d, host, options[host])
	}
}

func noteTransport(d *Draft, host string, o hostOptions) {
	switch {
	case o.insecure && o.verified:
		d.Notef("Left out -k for %s, since only some of its commands have it. Its certificate is checked for all of them.", host)
	case o.insecure:
		d.Notef("The certificate of %s is not checked, because of -k. Its provider block is insecure, and reaches only the hosts that had -k.", host)
	}
	switch mixed := o.redirects && o.noRedirects; {
	case mixed && o.cookieFile:
		d.Notef("Only some commands for %s have -L. All of them follow redirects, since they share cookies and so need one provider block.", host)
	case mixed:
		d.Notef("Only some commands for %s have -L. Those use another provider block than the rest, and the blocks share no cookies.", host)
	}
}
