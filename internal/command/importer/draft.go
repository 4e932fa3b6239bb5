// Package importer builds the configuration that `simload import` prints. The package of an input format (har, curl or
// openapi) fills a Draft, and Draft.Write renders it as HCL.
//
// The formats share the other subpackages: convert turns recorded requests into actions, secrets detects credentials,
// ast holds HCL values, httpmsg parses parts of HTTP messages, and ident splits names into words.
package importer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// Result is an imported configuration.
type Result struct {
	// HCL is formatted, and validates with no variables given.
	HCL []byte
	// Notes tell the user what was left out or changed. They may quote the input, but not its secrets.
	Notes []string
	// Files are the request bodies that HCL refers to. The configuration only validates once they are saved.
	Files []File
}

// Draft is a configuration under construction, with one client, one behavior and one small simulation. Its text may
// hold any bytes, and is escaped when it is written. Block names must come from UniqueName.
type Draft struct {
	Comment string // written at the top of the file
	// Origin is the scheme and host that the input's requests went to. It only appears in a comment.
	Origin string
	// BasePath is appended to the default of base_url. It is escaped, and is empty or starts with "/".
	BasePath string
	Behavior string // the name of the behavior and of the simulation
	// Hosts are the variables that hold the URLs of hosts other than base_url's.
	Hosts     []ast.Expr
	headers   ast.Object // sent with every request
	variables []Variable
	State     []StateField
	// Requests each become an action, whether or not a step uses it.
	Requests []*Request
	// Steps run in order. Without steps, no behavior and no simulation is written.
	Steps []Step
	files []File
	Notes []string
	// KnownSecrets finds the values that became variables, to keep them out of comments and notes.
	KnownSecrets secrets.Finder

	usedNames map[string]int
	noted     map[string]bool
}

// Variable is a variable block of type string. Without a default, it must be set before a run.
type Variable struct {
	name, description string
	// source tells the user which value of the input the variable replaces. It holds no secret.
	source       string
	comment      string // written above the block
	defaultValue ast.Value
	sensitive    bool
}

// StateField is one field of the client's state.
type StateField struct {
	Name      string
	Sensitive bool
}

// Step is one step block of the behavior.
type Step struct {
	Name, Comment string
	// Do holds groups that run one after another. The requests in a group run concurrently.
	Do    [][]*Request
	Think time.Duration
	// ContinueOnFailure makes the session go to the next step even if this one fails.
	ContinueOnFailure bool
}

// Request is an http_request action. At most one of JSON, Form, Multipart, Body and BodyFile is set.
type Request struct {
	Name, Comment string
	Method        string   // in upper case; empty means GET
	Host          ast.Expr // one of Draft.Hosts, or empty for base_url
	Transport     Transport
	// Path starts with "/" and may include a query. Its text is already escaped, but its expressions are not.
	Path ast.Template
	// Query, Headers and Form hold unescaped scalars. A name may repeat.
	Query, Headers, Form ast.Object
	Bearer               ast.Value
	// Username and Password are for basic authentication.
	Username, Password ast.Value
	JSON               ast.Value
	Multipart          []Part
	Body, BodyFile     ast.Value
	Expect             ast.Expr
	Set                ast.Object
}

const maxNameLength = 48

// UniqueName returns an identifier based on hint, unique within its kind: "action", "step", "state" or "variable".
func (d *Draft) UniqueName(kind, hint string) string {
	if d.usedNames == nil {
		d.usedNames = map[string]int{"variable.base_url": 1}
	}
	base := cmp.Or(ident.Snake(hint), kind)
	if base[0] <= '9' || ast.IsKeyword(base) {
		base = kind + "_" + base
	}
	base = strings.TrimRight(base[:min(len(base), maxNameLength)], "_")
	name := base
	for d.usedNames[kind+"."+name] > 0 {
		d.usedNames[kind+"."+base]++
		name = base + "_" + strconv.Itoa(d.usedNames[kind+"."+base])
	}
	d.usedNames[kind+"."+name] = 1
	return name
}

// AddVariable declares a variable, using its name as a hint, and returns a reference to it.
func (d *Draft) AddVariable(v Variable) ast.Expr {
	v.name = d.UniqueName("variable", v.name)
	d.variables = append(d.variables, v)
	return ast.Expr("var." + v.name)
}

// AddSecret declares a sensitive variable with no default, and returns a reference to it.
func (d *Draft) AddSecret(hint, description, source string) ast.Expr {
	return d.AddVariable(Variable{name: hint, description: description, source: source, sensitive: true})
}

// Notef adds a note for the user, unless the same note exists.
func (d *Draft) Notef(format string, args ...any) {
	if d.noted == nil {
		d.noted = map[string]bool{}
	}
	if text := fmt.Sprintf(format, args...); !d.noted[text] {
		d.noted[text] = true
		d.Notes = append(d.Notes, text)
	}
}

// redact masks the secrets in a comment or a note.
func (d *Draft) redact(s string) string {
	var known []secrets.Finding
	for m := range d.KnownSecrets.All(s) {
		// Skip lower-case words: a password such as "password" would be masked in every sentence.
		if strings.ContainsFunc(m.Key, func(r rune) bool { return r < 'a' || r > 'z' }) {
			known = append(known, secrets.Finding{From: m.From, To: m.To})
		}
	}
	return secrets.Replace(s, secrets.Mask, known...)
}

// finalNotes returns the notes, followed by a line for each saved file and each variable.
func (d *Draft) finalNotes() (notes []string) {
	for _, note := range d.Notes {
		notes = append(notes, d.redact(note))
	}
	for _, f := range d.files {
		notes = append(notes, "Saved "+f.Name+", which is sent as it is. Keep it with the configuration.")
	}
	var secretNames, secretLines []string
	for _, v := range d.variables {
		line := "var." + v.name + " stands for " + v.source + "."
		if v.sensitive {
			secretNames = append(secretNames, v.name)
			secretLines = append(secretLines, "  "+line)
		} else {
			notes = append(notes, line)
		}
	}
	if len(secretNames) > 0 {
		const format = "Credentials became sensitive variables: %s. Set each before a run, as in SIMLOAD_VAR_%s=VALUE."
		notes = append(notes, fmt.Sprintf(format, Summarize(secretNames), secretNames[0]))
	}
	return append(notes, secretLines...)
}

// File is a request body that cannot be written in HCL. It must be saved next to the configuration.
type File struct {
	// Name is a relative path with slashes. It ends in a hash of the content, so different bodies never collide.
	Name    string
	Content []byte
}

// Attachment is a file that a request sends. The importer never reads it.
type Attachment struct {
	Name   string
	Exists bool
	// Reason says why the user must supply the file, as a clause that follows "which". It may be empty.
	Reason string
}

// AddFile adds a file with the body that r sends, and returns its name. Equal bodies share a file.
func (d *Draft) AddFile(r *Request, content string) ast.Value {
	sum := sha256.Sum256([]byte(content))
	suffix := fmt.Sprintf("-%x.bin", sum[:6])
	i := slices.IndexFunc(d.files, func(f File) bool { return strings.HasSuffix(f.Name, suffix) })
	if i < 0 {
		i = len(d.files)
		d.files = append(d.files, File{"bodies/" + r.Name + suffix, []byte(content)})
	}
	return ast.Text(d.files[i].Name)
}

// AddFileVariable declares a variable in which the user must name the file that r sends.
func (d *Draft) AddFileVariable(r *Request, f Attachment) ast.Value {
	what := f.Name
	if f.Reason != "" {
		what += ", which " + f.Reason
	}
	v := d.AddVariable(Variable{
		name: r.Name + "_file", description: "The file that action." + r.Name + " sends in place of " + what + ".",
		source: "a file that action." + r.Name + " sends",
	})
	d.Notef("Set %s to the file that action.%s is to send in place of %s.", v, r.Name, what)
	return v
}

// MoveCommonHeaders moves to the provider block each constant header that all of two or more requests have.
func (d *Draft) MoveCommonHeaders() {
	counts := map[httpmsg.Pair]int{}
	constant := func(h ast.Field) (httpmsg.Pair, bool) {
		t, ok := h.Value.(ast.Text)
		return httpmsg.Pair{Name: strings.ToLower(h.Name), Value: string(t)}, ok && !strings.EqualFold(h.Name, "Content-Type")
	}
	for _, r := range d.Requests {
		occurrences := map[string]int{}
		for _, h := range r.Headers {
			occurrences[strings.ToLower(h.Name)]++
		}
		for _, h := range r.Headers {
			if p, ok := constant(h); ok && occurrences[p.Name] == 1 {
				counts[p]++
			}
		}
	}
	for i, r := range d.Requests {
		r.Headers = slices.DeleteFunc(r.Headers, func(h ast.Field) bool {
			p, ok := constant(h)
			shared := ok && counts[p] == len(d.Requests) && counts[p] > 1
			if shared && i == 0 {
				d.headers = append(d.headers, h)
			}
			return shared
		})
	}
}

// Summarize joins the first few items with commas, for use in a note.
func Summarize(items []string) string {
	const maxItems = 12
	if len(items) > maxItems {
		return strings.Join(items[:maxItems], ", ") + " and more"
	}
	return strings.Join(items, ", ")
}

// DecodeText converts an input file to UTF-8 according to its byte-order mark, and drops the mark. It also drops a
// Markdown code fence that was copied along with the text.
func DecodeText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	opening, _, _ := bytes.Cut(data, []byte("\n"))
	inside, closed := bytes.CutSuffix(bytes.TrimSpace(data), []byte("\n```"))
	if closed && bytes.HasPrefix(opening, []byte("```")) {
		data = inside[len(opening):] // keep the line break, so that line numbers stay the same
	}
	return data, err
}

// ErrorLine returns the number of the line of data on which a JSON syntax error was found.
func ErrorLine(syntaxErr *json.SyntaxError, data []byte) int {
	return 1 + bytes.Count(data[:min(int(syntaxErr.Offset), len(data))], []byte("\n"))
}
