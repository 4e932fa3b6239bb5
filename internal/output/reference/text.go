package reference

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// section is one block that a configuration can write. Its text is safe for a terminal.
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
	all := []section{newSection(fmt.Sprintf("provider %q", name), p.Doc, table{"Settings", rows("", p.Settings)})}
	for _, kind := range slices.Sorted(maps.Keys(p.Actions)) {
		a := p.Actions[kind]
		doc := a.Doc
		if a.Streams {
			doc += " Takes on_message."
		}
		if len(a.Timings) > 0 {
			doc += " Timings: " + strings.Join(a.Timings, ", ") + "."
		}
		all = append(all, newSection(fmt.Sprintf("action %q", kind), doc,
			table{"Arguments", rows("", a.Arguments)}, table{"Result", rows("", a.Result)}, table{"Message", rows("", a.Message)}))
	}
	for _, check := range slices.Sorted(maps.Keys(p.Checks)) {
		c := p.Checks[check]
		if c.Fixes {
			c.Doc += " Comes with a fix."
		}
		all = append(all, newSection(fmt.Sprintf("check: uses = %q", check), c.Doc, table{"Arguments", rows("", c.Arguments)}))
	}
	return all
}

func newSection(title, doc string, tables ...table) section {
	return section{title, oneLine(doc), slices.DeleteFunc(tables, func(t table) bool { return len(t.rows) == 0 })}
}

func oneLine(text string) string { return termfmt.Safe(strings.Join(strings.Fields(text), " ")) }

func rows(prefix string, fields []Field) (all []row) {
	for _, f := range fields {
		kind := append([]string{f.Type}, f.Options...)
		if len(f.Default) > 0 {
			kind = append(kind, "default "+string(f.Default))
		}
		all = append(all, row{oneLine(prefix + f.Name), oneLine(strings.Join(kind, ", ")), oneLine(f.Doc)})
		all = append(all, rows(prefix+f.Name+".", f.Fields)...)
	}
	return all
}

// Text describes the provider of that name for a terminal.
func (p Provider) Text(name string) string {
	var b strings.Builder
	for _, s := range p.sections(name) {
		if fmt.Fprintln(&b, s.title); s.doc != "" {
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

var plainMarkdown = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", `\<`, "*", `\*`, "[", `\[`)

// Markdown describes the provider of that name, under headings of the second level.
func (p Provider) Markdown(name string) string {
	var b strings.Builder
	for _, s := range p.sections(name) {
		if fmt.Fprintf(&b, "## %s\n\n", plainMarkdown.Replace(s.title)); s.doc != "" {
			fmt.Fprintf(&b, "%s\n\n", plainMarkdown.Replace(s.doc))
		}
		for _, t := range s.tables {
			fmt.Fprintf(&b, "| %s | Type | Meaning |\n|---|---|---|\n", t.heading)
			for _, r := range t.rows {
				fmt.Fprintf(&b, "| `%s` | %s | %s |\n", r.name, plainMarkdown.Replace(r.kind), plainMarkdown.Replace(r.doc))
			}
			b.WriteByte('\n')
		}
	}
	return b.String()
}
