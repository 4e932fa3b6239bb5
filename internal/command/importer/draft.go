// Package importer turns recordings and descriptions of HTTP traffic into a
// configuration to start from. Each format fills a draft, and the draft writes itself.
package importer

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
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

// draft is a configuration with one client, one behavior and one small simulation.
// Text in it may be anything, and stays text; names come from its name method.
type draft struct {
	// comment opens the file.
	comment string
	// origin is where the input's requests went. It is named in a comment only.
	origin string
	// basePath ends the default of base_url: empty, or escaped and starting with "/".
	basePath string
	// behavior names the behavior and the simulation.
	behavior string
	// hosts are the variables that hold the URLs of hosts other than base_url's.
	hosts []expr
	// headers go with every request.
	headers   object
	variables []variable
	state     []stateName
	// requests each become an action, whether or not a step does it.
	requests []*request
	// steps run in order. With none, there is no behavior and no simulation.
	steps []step
	files []File
	notes []string
	// knownSecrets finds the values that became variables, to keep them out of comments and notes.
	knownSecrets finder

	taken map[string]int
	noted map[string]bool
}

// variable is a string. One without a default must be given before a run.
type variable struct {
	name, description string
	// source tells the user what in the input the variable stands for. It holds no secret.
	source string
	// comment stands above the block.
	comment      string
	defaultValue value
	sensitive    bool
}

type stateName struct {
	name      string
	sensitive bool
}

type step struct {
	name, comment string
	// do holds groups that run one after another. A group's requests run side by side.
	do    [][]*request
	think time.Duration
	// carryOn goes to the next step after a failure too.
	carryOn bool
}

// request is an http_request action. It has at most one of json, form, multipart, body and bodyFile.
type request struct {
	name, comment string
	// method is in capitals; empty means GET.
	method string
	// host is one of the draft's hosts, or empty for base_url.
	host      expr
	transport transport
	// path starts with "/" and may hold a query. Its text is escaped already; its other parts are not.
	path template
	// query, headers and form hold scalars, not escaped. A name may repeat.
	query, headers, form object
	bearer               value
	// username and password are for basic authentication.
	username, password value
	json               value
	multipart          []part
	body, bodyFile     value
	expect             expr
	set                object
}

const maxNameLength = 48

// name returns an identifier like hint that nothing else of this kind has.
// The kinds are "action", "step", "state" and "variable".
func (d *draft) name(kind, hint string) string {
	if d.taken == nil {
		d.taken = map[string]int{"variable.base_url": 1}
	}
	base := cmp.Or(snake(hint), kind)
	if base[0] <= '9' || keywords[base] {
		base = kind + "_" + base
	}
	base = strings.TrimRight(base[:min(len(base), maxNameLength)], "_")
	name := base
	for d.taken[kind+"."+name] > 0 {
		d.taken[kind+"."+base]++
		name = base + "_" + strconv.Itoa(d.taken[kind+"."+base])
	}
	d.taken[kind+"."+name] = 1
	return name
}

// declare adds a variable, whose name is taken as a hint.
func (d *draft) declare(v variable) expr {
	v.name = d.name("variable", v.name)
	d.variables = append(d.variables, v)
	return expr("var." + v.name)
}

// secret adds a sensitive variable with no default.
func (d *draft) secret(hint, description, source string) expr {
	return d.declare(variable{name: hint, description: description, source: source, sensitive: true})
}

// note tells the user something, once.
func (d *draft) note(format string, args ...any) {
	if d.noted == nil {
		d.noted = map[string]bool{}
	}
	if text := fmt.Sprintf(format, args...); !d.noted[text] {
		d.noted[text], d.notes = true, append(d.notes, text)
	}
}

// redact takes the secrets out of a comment or a note.
func (d *draft) redact(s string) string {
	var known []finding
	for m := range d.knownSecrets.all(s) {
		// A password such as "password" would take that word out of every sentence.
		if strings.ContainsFunc(m.key, func(r rune) bool { return r < 'a' || r > 'z' }) {
			known = append(known, finding{from: m.from, to: m.to})
		}
	}
	return withoutSecrets(s, redacted, known...)
}

// finalNotes are the notes, the files that were saved, and then what each variable stands for.
func (d *draft) finalNotes() (notes []string) {
	for _, note := range d.notes {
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
		notes = append(notes, fmt.Sprintf("Credentials became sensitive variables: %s. Set each before a run, as in SIMLOAD_VAR_%s=VALUE.", listed(secrets), secrets[0]))
	}
	return append(notes, secretLines...)
}
