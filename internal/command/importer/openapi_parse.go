package importer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const (
	// maxYAMLDepth also ends an alias that leads into itself.
	maxYAMLDepth = 100
	// maxAliasBytes bounds what a file's aliases expand to, with nodeBytes counted for each node.
	maxAliasBytes = 16 << 20
	nodeBytes     = 16
)

// parseSpec reads one file of an OpenAPI document, keeping every digit of its numbers.
func parseSpec(data []byte) (value, error) {
	data, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if line := firstLineWith(data, func(line []byte) bool { return !utf8.Valid(line) }); line > 0 {
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", line)
	}
	// YAML cannot read all of JSON, such as a surrogate pair.
	jsonErr := json.Unmarshal(data, new(json.RawMessage))
	if jsonErr == nil {
		return fromJSON(string(data)), nil
	}
	var root yaml.Node
	err = yaml.Unmarshal(data, &root)
	if syntax, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && err != nil && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil, fmt.Errorf("line %d is not valid JSON: %w", lineOf(syntax, data), jsonErr)
	} else if err != nil {
		return nil, fmt.Errorf("it is neither JSON nor YAML: %w%s", err, unseenCause(data))
	} else if len(root.Content) == 0 {
		return nil, errors.New("it is empty")
	}
	var y yamlReader
	return y.read(root.Content[0], 0)
}

// unseenCause names what often breaks a document and is hard to see in an editor, or returns "".
func unseenCause(data []byte) string {
	for _, cause := range []struct{ pattern, message string }{
		{`^ *\t\s*\S`, "is indented with a tab, where YAML needs spaces"},
		{`^ *-?\x{A0}|^[ -]*[^ :]+:\x{A0}`, "has a no-break space, where YAML needs an ordinary one"},
		{`^\s*(//|/\* )`, "has a comment, which JSON does not allow"},
	} {
		if line := firstLineWith(data, regexp.MustCompile(cause.pattern).Match); line > 0 {
			return fmt.Sprintf("; line %d %s", line, cause.message)
		}
	}
	return ""
}

// yamlReader expands aliases and merge keys.
type yamlReader struct {
	// alias is the outermost one that is being expanded.
	alias    *yaml.Node
	expanded int
}

func (y *yamlReader) read(n *yaml.Node, depth int) (v value, err error) {
	if y.alias != nil {
		if y.expanded += nodeBytes + len(n.Value); y.expanded > maxAliasBytes {
			return nil, fmt.Errorf("line %d: its YAML aliases expand to more than the limit of %d MiB", y.alias.Line, maxAliasBytes>>20)
		}
	}
	if depth > maxYAMLDepth {
		return nil, fmt.Errorf("line %d is nested deeper than the limit of %d levels, or is an alias that contains itself", n.Line, maxYAMLDepth)
	}
	switch n.Kind {
	case yaml.AliasNode:
		if y.alias == nil {
			y.alias = n
			defer func() { y.alias = nil }()
		}
		return y.read(n.Alias, depth+1)
	case yaml.MappingNode:
		return y.mapping(n, depth)
	case yaml.SequenceNode:
		items := make(list, len(n.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = y.read(n.Content[i], depth+1)
		}
		return items, err
	}
	return yamlScalar(n), nil
}

func (y *yamlReader) mapping(n *yaml.Node, depth int) (value, error) {
	fields, merged, own := object{}, list{}, map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, err := y.read(n.Content[i], depth+1)
		if err != nil {
			return nil, err
		}
		v, err := y.read(n.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if n.Content[i].ShortTag() == "!!merge" {
			merged = append(merged, asList(v)...)
		} else {
			fields, own[spelling(key)] = append(fields, field{spelling(key), v}), true
		}
	}
	for _, other := range merged {
		inherited, _ := other.(object)
		for _, f := range inherited {
			if !own[f.name] {
				fields, own[f.name] = append(fields, f), true
			}
		}
	}
	return fields, nil
}

// yamlScalar keeps as text what may be meant as text, such as a date or the id 007. Its schema may yet make a number of it.
func yamlScalar(n *yaml.Node) value {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return literal("null")
	case tag == "!!bool" && strings.EqualFold(n.Value, "true"):
		return literal("true")
	case tag == "!!bool":
		return literal("false")
	case (tag == "!!int" || tag == "!!float") && isJSONNumber(n.Value):
		return literal(n.Value)
	case tag == "!!float" && strings.Contains(n.Value, "."):
		if number, ok := respelled(n.Value); ok {
			return number
		}
	}
	return text(n.Value)
}

func isJSONNumber(s string) bool {
	return s != "" && (s[0] == '-' || '0' <= s[0] && s[0] <= '9') && s == strings.TrimSpace(s) && json.Valid([]byte(s))
}

// spelling is a scalar as it stands in a URL or a form, and anything else as JSON.
func spelling(v value) string {
	switch v := v.(type) {
	case nil:
		return ""
	case text:
		return string(v)
	case literal:
		return string(v)
	case delimited:
		items := make([]string, len(v.items))
		for i, item := range v.items {
			items[i] = spelling(item)
		}
		return strings.Join(items, v.separator)
	}
	return jsonOf(v)
}

// jsonOf takes a value with no expression in it.
func jsonOf(v value) string { return string(encodeJSON(v).flat()[0].(text)) }

func asList(v value) list {
	if items, ok := v.(list); ok {
		return items
	}
	return list{v}
}

// fieldOf returns the last field of that name, or nil.
func fieldOf(v value, name string) (found value) {
	fields, _ := v.(object)
	for _, f := range fields {
		if f.name == name {
			found = f.value
		}
	}
	return found
}
