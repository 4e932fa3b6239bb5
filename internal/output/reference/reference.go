// Package reference describes a provider's schema to those who write
// configurations: as JSON, as text and as Markdown.
package reference

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
)

// Provider is a schema in the form of `providers schema -json`.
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
	Streams   bool     `json:"streams"`
	Message   []Field  `json:"message,omitempty"`
}

// Check is what a pool's check can use.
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
	// Default has a duration as a configuration writes it.
	Default json.RawMessage `json:"default,omitempty"`
	Options []string        `json:"options,omitempty"`
	// Fields are those of the object that Type ends in.
	Fields []Field `json:"fields,omitempty"`
}

// Describe puts a schema in the words of a configuration.
func Describe(s *schema.Provider) Provider {
	p := Provider{Version: s.Version, Doc: s.Settings.Doc, Settings: fields(s.Settings.Args), Actions: map[string]Action{}, Checks: map[string]Check{}}
	for kind, op := range s.Actions {
		a := Action{Doc: op.Doc, Arguments: fields(op.Args), Result: fields(op.Result), Timings: []string{}, Streams: op.Streams, Message: fields(op.Message)}
		for _, name := range op.Timings {
			a.Timings = append(a.Timings, name+"_ms")
		}
		p.Actions[s.Name+"_"+kind] = a
	}
	for name, op := range s.Checks {
		p.Checks[s.Name+"_"+name] = Check{Doc: op.Doc, Arguments: fields(op.Args), Fixes: op.Fixes}
	}
	return p
}

func fields(from []schema.Field) []Field {
	described := make([]Field, len(from))
	for i, f := range from {
		name, inner := typeName(f.Type)
		described[i] = Field{Name: f.Name, Type: name, Doc: f.Doc, Default: defaultOf(f), Options: options(f), Fields: fields(inner)}
	}
	return described
}

var kindNames = map[schema.Kind]string{
	schema.String: "string", schema.Int: "int", schema.Number: "number", schema.Bool: "bool",
	schema.Duration: "duration", schema.Bytes: "bytes", schema.File: "file", schema.JSON: "any",
	schema.Object: "object", schema.List: "list", schema.Map: "map",
}

func typeName(t schema.Type) (string, []schema.Field) {
	if t.Elem == nil {
		return kindNames[t.Kind], t.Fields
	}
	elem, inner := typeName(*t.Elem)
	return kindNames[t.Kind] + "(" + elem + ")", inner
}

func defaultOf(f schema.Field) json.RawMessage {
	if nanos, err := strconv.ParseInt(f.Default, 10, 64); err == nil && f.Type.Kind == schema.Duration {
		return strconv.AppendQuote(nil, value.FormatDuration(time.Duration(nanos)))
	}
	return json.RawMessage(f.Default)
}

func options(f schema.Field) (names []string) {
	for _, o := range []struct {
		name string
		set  bool
	}{{"required", f.Required}, {"block", f.Block}, {"sensitive", f.Sensitive}, {"item", f.Item}, {"segments", f.Segments}, {"target", f.Target}} {
		if o.set {
			names = append(names, o.name)
		}
	}
	return names
}
