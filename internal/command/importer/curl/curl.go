// Package curl imports curl commands. It never runs them, and reads none of the files that they name.
package curl

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

const (
	// MaxBytes is the size limit for the text of the commands.
	MaxBytes = 8 << 20
	// maxURLs limits the URLs in one command, each of which gets a copy of the headers and data.
	maxURLs = 20
)

// Exists reports whether a file that a command names exists.
type Exists func(name string) bool

var (
	curlProgram = regexp.MustCompile(`(?i)(^|[/\\])curl(\.exe)?$`)
	// lineEnds normalises the input's line breaks. It cannot alter a body, in which browsers escape them.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Import returns a configuration with one step for each request. The commands may be quoted for sh or cmd.exe.
func Import(data []byte, exists Exists) (_ importer.Result, err error) {
	defer secrets.RedactError(&err)
	data, err = importer.DecodeText(data)
	if err != nil {
		return importer.Result{}, err
	}
	d, text := &importer.Draft{}, strings.TrimSpace(lineEnds.Replace(string(data)))
	var commands [][]string
	if cmdExePattern.MatchString(text) {
		commands = splitCmdExe(text)
	} else if commands, err = splitPOSIX(d, text); err != nil {
		return importer.Result{}, err
	}
	for i, words := range commands {
		if len(words) > 0 && words[0] == "$" { // a shell prompt, copied from documentation
			words = words[1:]
		}
		if len(words) == 0 || !curlProgram.MatchString(words[0]) {
			return importer.Result{}, fmt.Errorf("command %d does not start with curl. Copy requests as cURL, not as "+
				"PowerShell or fetch; quote a URL that contains &; and end a continued line with \\", i+1)
		}
		commands[i] = words[1:]
	}
	return importCommands(d, commands, exists)
}

// ImportArguments is Import for one command that a shell has already split. The first word may be "curl".
func ImportArguments(words []string, exists Exists) (_ importer.Result, err error) {
	defer secrets.RedactError(&err)
	if len(words) > 0 && !strings.Contains(words[0], "://") && curlProgram.MatchString(words[0]) {
		words = words[1:]
	}
	return importCommands(&importer.Draft{}, [][]string{words}, exists)
}

func importCommands(d *importer.Draft, commands [][]string, exists Exists) (importer.Result, error) {
	d.Comment, d.Behavior = "Imported from curl.", "imported"
	var requests []convert.Recorded
	for i, words := range commands {
		c := command{Draft: d, exists: exists}
		sent, err := c.parse(words)
		if err != nil && len(commands) > 1 {
			err = fmt.Errorf("command %d: %w", i+1, err)
		}
		if err != nil {
			return importer.Result{}, err
		}
		requests = append(requests, sent...)
	}
	if len(requests) == 0 {
		return importer.Result{}, errors.New("there is no curl command with an http:// or https:// URL")
	} else if err := convert.CheckSize(requests); err != nil {
		return importer.Result{}, err
	}
	resolveTransports(d, requests)
	c := convert.New(d, requests[0].URL, requests)
	for _, from := range requests {
		r := c.Convert(from)
		name := d.UniqueName("step", strings.TrimPrefix(r.Name, "get_"))
		d.Steps = append(d.Steps, importer.Step{Name: name, Do: [][]*importer.Request{{r}}})
	}
	return c.Finish()
}

// command holds the parsed options of one curl command.
type command struct {
	*importer.Draft
	exists Exists

	urls, data, query []string
	headers           httpmsg.Pairs
	// impliedHeaders are set by options such as -A. An explicit header overrides them, and removedHeaders deletes them.
	impliedHeaders                             httpmsg.Pairs
	removedHeaders                             []string
	method                                     string
	parts                                      []convert.RecordedPart
	bodyFile                                   *importer.Attachment
	dataInQuery, head, upload, followRedirects bool
	globbingOff, hasData, jsonData             bool
	insecure, cookieFile                       bool
}

func (c *command) parse(words []string) (sent []convert.Recorded, err error) {
	if err := c.parseOptions(words); err != nil {
		return nil, err
	}
	if err := c.validate(); err != nil {
		return nil, err
	}
	for _, address := range c.urls {
		if typographicStart.MatchString(address) {
			return nil, errors.New(`an argument starts with a typographic quote or dash, which a shell takes for a letter; ` +
				`type it again as " or ' or -`)
		}
		parsed, err := c.parseURL(address)
		if errors.Is(err, httpmsg.ErrNotHTTP) && otherScheme.MatchString(address) {
			c.Notef("Left out what is not HTTP, such as data: and ws: URLs.")
			continue
		} else if err != nil {
			return nil, errors.New("an argument is neither an option nor an http:// or https:// URL; if its host is a " +
				"placeholder, such as {{host}}, write any name there")
		}
		sent = append(sent, c.buildRequest(parsed))
	}
	return sent, nil
}

func (c *command) validate() error {
	switch {
	case len(c.urls) == 0:
		return errors.New("the curl command has no URL")
	case len(c.urls) > maxURLs:
		return fmt.Errorf("%d URLs in one command are over the limit of %d", len(c.urls), maxURLs)
	case c.method != "" && !httpmsg.IsSendableMethod(c.method):
		return fmt.Errorf("the method %.20q cannot be sent", c.method)
	case c.parts != nil && (c.hasData || c.bodyFile != nil):
		return errors.New("a request cannot have both a form (-F) and other data")
	case c.bodyFile != nil && (len(c.data) > 0 || c.dataInQuery):
		return errors.New("data from a file can only be the whole body; put all of it in the file")
	}
	return nil
}

var (
	otherScheme      = regexp.MustCompile(`(?i)^(data:|blob:|about:|([a-gi-z][a-z0-9+.-]*)://)`)
	typographicStart = regexp.MustCompile(`^[“”„‘’–—]`)
	// shellVariableInHost matches ${NAME} before the path. Without its braces, it parses as a host name.
	shellVariableInHost = regexp.MustCompile(`^((?:\w+://)?[^/]*?\$)\{(\w+)\}`)
	globEscapes         = strings.NewReplacer(`\[`, "[", `\]`, "]", `\{`, "{", `\}`, "}")
	glob                = regexp.MustCompile(`(^|[^\\])(\[\w+-\w+(:\d+)?\]|\{[^{}"]*,[^{}"]*\})`)
)

func (c *command) parseURL(address string) (httpmsg.URL, error) {
	if !c.globbingOff {
		if glob.MatchString(address) {
			c.Notef("A range or a list in a URL, which curl would expand, is kept as text.")
		}
		address = globEscapes.Replace(address)
	}
	address = shellVariableInHost.ReplaceAllString(address, "$1$2")
	if !otherScheme.MatchString(address) && !httpmsg.URLPattern.MatchString(address) {
		address = "http://" + address
	}
	return httpmsg.ParseURL(address)
}

func (c *command) buildRequest(parsed httpmsg.URL) convert.Recorded {
	r := convert.Recorded{
		Method: "GET", URL: parsed, Parts: c.parts, BodyFile: c.bodyFile, Headers: slices.Clone(c.headers),
	}
	r.Transport = importer.Transport{Insecure: c.insecure, NoRedirects: !c.followRedirects}
	r.UsesCookieFile = c.cookieFile
	implied, query, separator := slices.Clone(c.impliedHeaders), c.query, "&"
	if c.jsonData {
		implied.Add("Content-Type", httpmsg.JSONType)
		implied.Add("Accept", httpmsg.JSONType)
		separator = ""
	}
	switch {
	case c.dataInQuery:
		query = slices.Concat(c.data, query)
	case c.upload:
		r.Method = "PUT"
		if strings.HasSuffix(parsed.Path, "/") {
			r.URL.Path += httpmsg.EscapeSegment(httpmsg.BaseName(c.bodyFile.Name))
		}
	case c.hasData:
		r.Method, r.Body = "POST", strings.Join(c.data, separator)
		implied.Add("Content-Type", httpmsg.FormType)
	case c.parts != nil:
		r.Method = "POST"
	}
	if c.head {
		r.Method = "HEAD"
	}
	r.Method = cmp.Or(c.method, r.Method)
	r.URL.Query = strings.Trim(strings.Join(append([]string{parsed.Query}, query...), "&"), "&")
	for _, h := range append(implied, httpmsg.Pair{Name: "Accept", Value: "*/*"}) {
		if !r.Headers.Has(h.Name) && !slices.Contains(c.removedHeaders, strings.ToLower(h.Name)) {
			r.Headers = append(r.Headers, h)
		}
	}
	// Safari adds a Host header, which would be wrong once base_url changes.
	r.Headers = slices.DeleteFunc(r.Headers, func(h httpmsg.Pair) bool {
		return strings.EqualFold(h.Name, "Host") && strings.EqualFold(h.Value, parsed.Host)
	})
	return r
}

// hostOptions combines the options of all commands for one host.
type hostOptions struct {
	insecure, verified, redirects, noRedirects bool
	cookieFile                                 bool // some command shares cookies with the others through a file
}

// resolveTransports keeps -k (insecure) and -L (follow redirects) per command, unless a host's commands must agree.
func resolveTransports(d *importer.Draft, requests []convert.Recorded) {
	options := map[string]hostOptions{}
	for _, r := range requests {
		o := options[r.URL.Host]
		options[r.URL.Host] = hostOptions{
			insecure:    o.insecure || r.Transport.Insecure,
			verified:    o.verified || !r.Transport.Insecure,
			redirects:   o.redirects || !r.Transport.NoRedirects,
			noRedirects: o.noRedirects || r.Transport.NoRedirects,
			cookieFile:  o.cookieFile || r.UsesCookieFile,
		}
	}
	for i, r := range requests {
		o := options[r.URL.Host]
		requests[i].Transport.Insecure = !o.verified
		if o.cookieFile {
			requests[i].Transport.NoRedirects = !o.redirects
		}
		noteTransport(d, r.URL.Host, o)
	}
}

func noteTransport(d *importer.Draft, host string, o hostOptions) {
	switch {
	case o.insecure && o.verified:
		d.Notef("Left out -k for %s, since only some of its commands have it. Its certificate is checked for all of them.",
			host)
	case o.insecure:
		d.Notef("The certificate of %s is not checked, because of -k. "+
			"Its provider block is insecure, and reaches only the hosts that had -k.", host)
	}
	switch mixed := o.redirects && o.noRedirects; {
	case mixed && o.cookieFile:
		d.Notef("Only some commands for %s have -L. "+
			"All of them follow redirects, since they share cookies and so need one provider block.", host)
	case mixed:
		d.Notef("Only some commands for %s have -L. "+
			"Those use another provider block than the rest, and the blocks share no cookies.", host)
	}
}
