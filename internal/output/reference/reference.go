// Package reference renders a provider's schema as reference documentation: JSON, terminal text and Markdown.
package reference

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
)

// Provider is a provider's schema as `providers schema -json` prints it.
type Provider struct {
	Version  string  `json:"version"`
	Doc      string  `json:"doc,omitempty"`
	Settings []Field `json:"settings"`
	// Actions and Checks are by the name that a configuration uses, such as "http_request".
	Actions map[string]Action `json:"actions"`
	Checks  map[string]Check  `json:"checks"`
}

// Action is one type of action.
type Action struct {
	Doc       string   `json:"doc,omitempty"`
	Arguments []Field  `json:"arguments"`
	Result    []Field  `json:"result"`
	Timings   []string `json:"timings"`
	Counters  []string `json:"counters"`
	Streams   bool     `json:"streams"`
	Message   []Field  `json:"message,omitempty"`
}

// Check is a type of health check that a pool can use.
type Check struct {
	Doc       string  `json:"doc,omitempty"`
	Arguments []Field `json:"arguments"`
	Fixes     bool    `json:"fixes"`
}

// Field is an argument, or a part of a result or a message.
type Field struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Doc  string `json:"doc,omitempty"`
	// Default is JSON. A duration is a string such as "30s".
	Default json.RawMessage `json:"default,omitempty"`
	Options []string        `json:"options,omitempty"`
	// Fields describes the object, if Type is one or a collection of them.
	Fields []Field `json:"fields,omitempty"`
}

// Describe converts a schema to the names and types that a configuration uses.
func Describe(s *schema.Provider) Provider {
	p := Provider{Version: s.Version, Doc: s.Settings.Doc, Settings: describeFields(s.Settings.Args)}
	p.Actions, p.Checks = map[string]Action{}, map[string]Check{}
	for kind, op := range s.Actions {
		a := Action{Doc: op.Doc, Timings: []string{}, Counters: append([]string{}, op.Counters...), Streams: op.Streams}
		a.Arguments, a.Result, a.Message = describeFields(op.Args), describeFields(op.Result), describeFields(op.Message)
		for _, name := range op.Timings {
			a.Timings = append(a.Timings, name+"_ms")
		}
		p.Actions[s.Name+"_"+kind] = a
	}
	for name, op := range s.Checks {
		p.Checks[s.Name+"_"+name] = Check{Doc: op.Doc, Arguments: describeFields(op.Args), Fixes: op.Fixes}
	}
	return p
}

func describeFields(from []schema.Field) []Field {
	described := make([]Field, len(from))
	for i, f := range from {
		name, inner := typeName(f.Type)
		described[i] = Field{Name: f.Name, Type: name, Doc: f.Doc, Default: defaultJSON(f), Options: optionNames(f)}
		described[i].Fields = describeFields(inner)
	}
	return described
}

var kindNames = map[schema.Kind]string{
	schema.String: "string", schema.Int: "int", schema.Number: "number", schema.Bool: "bool",
	schema.Duration: "duration", schema.Bytes: "bytes", schema.File: "file", schema.JSON: "any",
	schema.Object: "object", schema.List: "list", schema.Map: "map",
}

// typeName returns a name such as "list(object)", and the fields of the innermost element type.
func typeName(t schema.Type) (string, []schema.Field) {
	if t.Elem == nil {
		return kindNames[t.Kind], t.Fields
	}
	elem, inner := typeName(*t.Elem)
	return kindNames[t.Kind] + "(" + elem + ")", inner
}

func defaultJSON(f schema.Field) json.RawMessage {
	if nanos, err := strconv.ParseInt(f.Default, 10, 64); err == nil && f.Type.Kind == schema.Duration {
		return strconv.AppendQuote(nil, value.FormatDuration(time.Duration(nanos)))
	}
	return json.RawMessage(f.Default)
}

func optionNames(f schema.Field) (names []string) {
	for _, o := range []struct {
		name string
		set  bool
	}{
		{"required", f.Required}, {"block", f.Block}, {"sensitive", f.Sensitive},
		{"item", f.Item}, {"segments", f.Segments}, {"target", f.Target},
	} {
		if o.set {
			names = append(names, o.name)
		}
	}
	return names
}

// section documents one type of block, for Text and Markdown. Its text is escaped for a terminal.
type section struct {
	title, doc string
	tables     []table
}

type table struct {
	heading string
	rows    []row
}

type row struct{ name, kind, doc string }

func (p Provider) sections(name string) []section {
	list := []section{newSection(fmt.Sprintf("provider %q", name), p.Doc, fieldTable("Settings", p.Settings))}
	for _, kind := range slices.Sorted(maps.Keys(p.Actions)) {
		a := p.Actions[kind]
		if a.Streams {
			a.Doc += " Takes on_message."
		}
		if len(a.Timings) > 0 {
			a.Doc += " Timings: " + strings.Join(a.Timings, ", ") + "."
		}
		if len(a.Counters) > 0 {
			a.Doc += " Counters: " + strings.Join(a.Counters, ", ") + "."
		}
		list = append(list, newSection(fmt.Sprintf("action %q", kind), a.Doc,
			fieldTable("Arguments", a.Arguments), fieldTable("Result", a.Result), fieldTable("Message", a.Message)))
	}
	for _, check := range slices.Sorted(maps.Keys(p.Checks)) {
		c := p.Checks[check]
		if c.Fixes {
			c.Doc += " Comes with a fix."
		}
		list = append(list, newSection(fmt.Sprintf("check: uses = %q", check), c.Doc, fieldTable("Arguments", c.Arguments)))
	}
	return list
}

func newSection(title, doc string, tables ...table) section {
	return section{title, oneLine(doc), slices.DeleteFunc(tables, func(t table) bool { return len(t.rows) == 0 })}
}

func oneLine(text string) string { return termfmt.Safe(strings.Join(strings.Fields(text), " ")) }

func fieldTable(heading string, fields []Field) table { return table{heading, fieldRows("", fields)} }

func fieldRows(prefix string, fields []Field) (list []row) {
	for _, f := range fields {
		kind := append([]string{f.Type}, f.Options...)
		if len(f.Default) > 0 {
			kind = append(kind, "default "+string(f.Default))
		}
		list = append(list, row{oneLine(prefix + f.Name), oneLine(strings.Join(kind, ", ")), oneLine(f.Doc)})
		list = append(list, fieldRows(prefix+f.Name+".", f.Fields)...)
	}
	return list
}

// Text renders the schema for a terminal, under the given provider name.
func (p Provider) Text(name string) string {
	var b strings.Builder
	for _, s := range p.sections(name) {
		fmt.Fprintln(&b, s.title)
		if s.doc != "" {
			fmt.Fprintf(&b, "  %s\n", s.doc)
		}
		for _, t := range s.tables {
			t.writeText(&b)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func (t table) writeText(b *strings.Builder) {
	var names, kinds int
	for _, r := range t.rows {
		names, kinds = max(names, termfmt.Width(r.name)), max(kinds, termfmt.Width(r.kind))
	}
	fmt.Fprintf(b, "  %s:\n", t.heading)
	for _, r := range t.rows {
		fmt.Fprintln(b, "   ", strings.TrimSpace(termfmt.Pad(r.name, names+2)+termfmt.Pad(r.kind, kinds+2)+r.doc))
	}
}

var markdownEscape = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "[", `\[`)

// Markdown renders the schema with a second-level heading for each block, under the given provider name.
func (p Provider) Markdown(name string) string {
	var b strings.Builder
	for _, s := range p.sections(name) {
		fmt.Fprintf(&b, "## %s\n\n", markdownEscape.Replace(s.title))
		if s.doc != "" {
			fmt.Fprintf(&b, "%s\n\n", markdownEscape.Replace(s.doc))
		}
		for _, t := range s.tables {
			fmt.Fprintf(&b, "| %s | Type | Meaning |\n|---|---|---|\n", t.heading)
			for _, r := range t.rows {
				fmt.Fprintf(&b, "| `%s` | %s | %s |\n", r.name, markdownEscape.Replace(r.kind), markdownEscape.Replace(r.doc))
			}
			b.WriteByte('\n')
		}
	}
	return b.String()
}
