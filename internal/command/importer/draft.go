// Package importer turns recordings and descriptions of HTTP traffic into a
// configuration to start from. Each format fills a draft, and the draft writes itself.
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
	// Notes say what was left out or changed. They may quote the input, but not its secrets.
	Notes []string
	// Files are the bodies that HCL names. It validates once they are saved.
	Files []File
}

// Draft is a configuration with one client, one behavior and one small simulation.
// Text in it may be anything, and stays text; names come from its name method.
type Draft struct {
	// comment opens the file.
	Comment string
	// origin is where the input's requests went. It is named in a comment only.
	Origin string
	// basePath ends the default of base_url: empty, or escaped and starting with "/".
	BasePath string
	// behavior names the behavior and the simulation.
	Behavior string
	// hosts are the variables that hold the URLs of hosts other than base_url's.
	Hosts []ast.Expr
	// headers go with every request.
	headers   ast.Object
	variables []variable
	State     []StateField
	// requests each become an action, whether or not a step does it.
	Requests []*Request
	// steps run in order. With none, there is no behavior and no simulation.
	Steps []Step
	files []File
	Notes []string
	// knownSecrets finds the values that became variables, to keep them out of comments and notes.
	KnownSecrets secrets.Finder

	usedNames map[string]int
	noted     map[string]bool
}

// variable is a string. One without a default must be given before a run.
type variable struct {
	name, description string
	// source tells the user what in the input the variable stands for. It holds no secret.
	source string
	// comment stands above the block.
	comment      string
	defaultValue ast.Value
	sensitive    bool
}

type StateField struct {
	Name      string
	Sensitive bool
}

type Step struct {
	Name, Comment string
	// do holds groups that run one after another. A group's requests run side by side.
	Do    [][]*Request
	Think time.Duration
	// ContinueOnFailure goes to the next step after a failure too.
	ContinueOnFailure bool
}

// request is an http_request action. It has at most one of json, form, multipart, body and bodyFile.
type Request struct {
	Name, Comment string
	// method is in capitals; empty means GET.
	Method string
	// host is one of the draft's hosts, or empty for base_url.
	Host      ast.Expr
	Transport Transport
	// path starts with "/" and may hold a query. Its text is escaped already; its other parts are not.
	Path ast.Template
	// query, headers and form hold scalars, not escaped. A name may repeat.
	Query, Headers, Form ast.Object
	Bearer               ast.Value
	// username and password are for basic authentication.
	Username, Password ast.Value
	JSON               ast.Value
	Multipart          []Part
	Body, BodyFile     ast.Value
	Expect             ast.Expr
	Set                ast.Object
}

const maxNameLength = 48

// UniqueName returns an identifier like hint that nothing else of this kind has.
// The kinds are "action", "step", "state" and "variable".
func (d *Draft) UniqueName(kind, hint string) string {
	if d.usedNames == nil {
		d.usedNames = map[string]int{"variable.base_url": 1}
	}
	base := cmp.Or(ident.Snake(hint), kind)
	if base[0] <= '9' || ast.Keywords[base] {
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

// AddVariable adds a variable, whose name is taken as a hint.
func (d *Draft) AddVariable(v variable) ast.Expr {
	v.name = d.UniqueName("variable", v.name)
	d.variables = append(d.variables, v)
	return ast.Expr("var." + v.name)
}

// AddSecret adds a sensitive variable with no default.
func (d *Draft) AddSecret(hint, description, source string) ast.Expr {
	return d.AddVariable(variable{name: hint, description: description, source: source, sensitive: true})
}

// Notef tells the user something, once.
func (d *Draft) Notef(format string, args ...any) {
	if d.noted == nil {
		d.noted = map[string]bool{}
	}
	if text := fmt.Sprintf(format, args...); !d.noted[text] {
		d.noted[text], d.Notes = true, append(d.Notes, text)
	}
}

// redact takes the secrets out of a comment or a note.
func (d *Draft) redact(s string) string {
	var known []secrets.Finding
	for m := range d.KnownSecrets.All(s) {
		// A password such as "password" would take that word out of every sentence.
		if strings.ContainsFunc(m.Key, func(r rune) bool { return r < 'a' || r > 'z' }) {
			known = append(known, secrets.Finding{From: m.From, To: m.To})
		}
	}
	return secrets.Replace(s, secrets.Mask, known...)
}

// finalNotes are the notes, the files that were saved, and then what each variable stands for.
func (d *Draft) finalNotes() (notes []string) {
	for _, note := range d.Notes {
		notes = append(notes, d.redact(note))
	}
	for _, f := range d.files {
		notes = append(notes, "Saved "+f.Name+", which is sent as it is. Keep it with the configuration.")
	}
	var secrets, secretLines []string
	for _, v := range d.variables {
		line := "var." + v.name + " stands for " + v.source + "."
		if v.sensitive {
			secrets, secretLines = append(secrets, v.name), append(secretLines, "  "+line)
		} else {
			notes = append(notes, line)
		}
	}
	if len(secrets) > 0 {
		notes = append(notes, fmt.Sprintf("Credentials became sensitive variables: %s. Set each before a run, as in SIMLOAD_VAR_%s=VALUE.", Summarize(secrets), secrets[0]))
	}
	return append(notes, secretLines...)
}

// bodyFolder holds the bodies that a configuration cannot.
const bodyFolder = "bodies"

// File is a body that the configuration names, and that must be saved beside it.
type File struct {
	// Name is a relative path with slashes. It ends in a hash of the content, so no two imports disagree on it.
	Name    string
	Content []byte
}

// Attachment is a file that a request sends. It is never read.
type Attachment struct {
	Name   string
	Exists bool
	// reason says why the user must give the file, in words that follow "which". It may be empty.
	Reason string
}

// AddFile adds a file that an action sends, and returns its name.
func (d *Draft) AddFile(r *Request, content string) ast.Value {
	sum := sha256.Sum256([]byte(content))
	ending := fmt.Sprintf("-%x.bin", sum[:6])
	i := slices.IndexFunc(d.files, func(f File) bool { return strings.HasSuffix(f.Name, ending) })
	if i < 0 {
		i = len(d.files)
		d.files = append(d.files, File{bodyFolder + "/" + r.Name + ending, []byte(content)})
	}
	return ast.Text(d.files[i].Name)
}

// AddFileVariable leaves it to the user to name a file that an action sends.
func (d *Draft) AddFileVariable(r *Request, f Attachment) ast.Value {
	what := f.Name
	if f.Reason != "" {
		what += ", which " + f.Reason
	}
	v := d.AddVariable(variable{
		name: r.Name + "_file", description: "The file that action." + r.Name + " sends in place of " + what + ".",
		source: "a file that action." + r.Name + " sends",
	})
	d.Notef("Set %s to the file that action.%s is to send in place of %s.", v, r.Name, what)
	return v
}

// shareHeaders moves to the provider each constant header that all of several requests have.
func (d *Draft) ShareHeaders() {
	counts := map[httpmsg.Pair]int{}
	constant := func(h ast.Field) (httpmsg.Pair, bool) {
		t, ok := h.Value.(ast.Text)
		return httpmsg.Pair{strings.ToLower(h.Name), string(t)}, ok && !strings.EqualFold(h.Name, "Content-Type")
	}
	for _, r := range d.Requests {
		times := map[string]int{}
		for _, h := range r.Headers {
			times[strings.ToLower(h.Name)]++
		}
		for _, h := range r.Headers {
			if p, ok := constant(h); ok && times[p.Name] == 1 {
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

// Summarize joins the first few items of a list.
func Summarize(items []string) string {
	const most = 12
	if len(items) > most {
		return strings.Join(items[:most], ", ") + " and more"
	}
	return strings.Join(items, ", ")
}

// decodeText follows a byte-order mark, and drops it. It also drops Markdown's fence from around text that was copied with it.
func DecodeText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	opening, _, _ := bytes.Cut(data, []byte("\n"))
	inside, closed := bytes.CutSuffix(bytes.TrimSpace(data), []byte("\n```"))
	if closed && bytes.HasPrefix(opening, []byte("```")) {
		data = inside[len(opening):] // with the line break, so that lines keep their numbers
	}
	return data, err
}

func ErrorLine(fault *json.SyntaxError, data []byte) int {
	return 1 + bytes.Count(data[:min(int(fault.Offset), len(data))], []byte("\n"))
}
