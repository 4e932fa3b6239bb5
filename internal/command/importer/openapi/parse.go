package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
)

const (
	// maxYAMLDepth also stops an alias that contains itself.
	maxYAMLDepth = 100
	// maxAliasBytes limits the size of a file's expanded aliases. Each node counts as nodeBytes.
	maxAliasBytes = 16 << 20
	nodeBytes     = 16
)

// parseDocument parses one file of an OpenAPI document, keeping every digit of its numbers.
func parseDocument(data []byte) (ast.Value, error) {
	data, err := importer.DecodeText(data)
	if err != nil {
		return nil, err
	}
	if line := firstLineWith(data, func(line []byte) bool { return !utf8.Valid(line) }); line > 0 {
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", line)
	}
	// Try JSON first, since the YAML parser refuses some valid JSON, such as a surrogate pair.
	jsonErr := json.Unmarshal(data, new(json.RawMessage))
	if jsonErr == nil {
		return ast.ParseJSON(string(data)), nil
	}
	var root yaml.Node
	err = yaml.Unmarshal(data, &root)
	syntax, isSyntaxErr := errors.AsType[*json.SyntaxError](jsonErr)
	switch {
	case isSyntaxErr && err != nil && bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")):
		return nil, fmt.Errorf("line %d is not valid JSON: %w", importer.ErrorLine(syntax, data), jsonErr)
	case err != nil:
		return nil, fmt.Errorf("it is neither JSON nor YAML: %w%s", err, syntaxHint(data))
	case len(root.Content) == 0:
		return nil, errors.New("it is empty")
	}
	var y yamlReader
	return y.read(root.Content[0], 0)
}

// syntaxHint points out a common cause of parse errors that is hard to see in an editor, or returns "".
func syntaxHint(data []byte) string {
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
	alias    *yaml.Node // the outermost alias that is being expanded
	expanded int
}

func (y *yamlReader) read(n *yaml.Node, depth int) (v ast.Value, err error) {
	if y.alias != nil {
		y.expanded += nodeBytes + len(n.Value)
		if y.expanded > maxAliasBytes {
			return nil,
				fmt.Errorf("line %d: its YAML aliases expand to more than the limit of %d MiB", y.alias.Line, maxAliasBytes>>20)
		}
	}
	if depth > maxYAMLDepth {
		return nil, fmt.Errorf("line %d is nested deeper than the limit of %d levels, or is an alias that contains itself",
			n.Line, maxYAMLDepth)
	}
	switch n.Kind {
	case yaml.AliasNode:
		if y.alias == nil {
			y.alias = n
			defer func() { y.alias = nil }()
		}
		return y.read(n.Alias, depth+1)
	case yaml.MappingNode:
		return y.readMapping(n, depth)
	case yaml.SequenceNode:
		items := make(ast.List, len(n.Content))
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = y.read(n.Content[i], depth+1)
		}
		return items, err
	}
	return yamlScalar(n), nil
}

func (y *yamlReader) readMapping(n *yaml.Node, depth int) (ast.Value, error) {
	fields, merged, hasField := ast.Object{}, ast.List{}, map[string]bool{}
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
			merged = append(merged, ast.ToList(v)...)
		} else {
			fields.Add(ast.ToString(key), v)
			hasField[ast.ToString(key)] = true
		}
	}
	for _, other := range merged {
		inherited, _ := other.(ast.Object)
		for _, f := range inherited {
			if !hasField[f.Name] {
				fields = append(fields, f)
				hasField[f.Name] = true
			}
		}
	}
	return fields, nil
}

// yamlScalar keeps ambiguous values, such as a date or 007, as text. generator.conform may later make them numbers.
func yamlScalar(n *yaml.Node) ast.Value {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return ast.Null
	case tag == "!!bool" && strings.EqualFold(n.Value, "true"):
		return ast.True
	case tag == "!!bool":
		return ast.False
	case (tag == "!!int" || tag == "!!float") && ast.IsJSONNumber(n.Value):
		return ast.Literal(n.Value)
	case tag == "!!float" && strings.Contains(n.Value, "."):
		if number, ok := toJSONNumber(n.Value); ok {
			return number
		}
	}
	return ast.Text(n.Value)
}

// firstLineWith returns the number of the first line that matches, or 0.
func firstLineWith(data []byte, matches func(line []byte) bool) int {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if matches(line) {
			return number
		}
	}
	return 0
}

var (
	decimalNumber = regexp.MustCompile(`^(?:\+|(-?))0*(\d*)(\.\d*)?([eE][-+]?\d+)?$`)
	radixNumber   = regexp.MustCompile(`^[-+]?0[xob][[:xdigit:]]+$`)
)

// toJSONNumber converts a YAML number such as .5, +1, 007, 1_000 or 0x1F to its JSON spelling.
func toJSONNumber(yamlNumber string) (_ ast.Literal, isNumber bool) {
	s := strings.ReplaceAll(yamlNumber, "_", "")
	if radixNumber.MatchString(s) && len(strings.TrimLeft(s, "+-")) <= len("0x")+maxDigits {
		n, ok := new(big.Int).SetString(s, 0)
		return ast.Literal(n.String()), ok
	}
	parts := decimalNumber.FindStringSubmatch(s)
	if parts == nil || !strings.ContainsAny(strings.TrimSuffix(s, parts[4]), "0123456789") {
		return "", false
	}
	sign, whole, fraction, exponent := parts[1], cmp.Or(parts[2], "0"), parts[3], parts[4]
	if fraction == "." {
		fraction = ".0"
	}
	return ast.Literal(sign + whole + fraction + exponent), true
}

// MaxBytes is the size limit for all files of an OpenAPI document together.
const MaxBytes = 16 << 20

// refResolver follows $refs, within a file and to other local files.
type refResolver struct {
	read    func(name string) ([]byte, error)
	roots   map[string]ast.Value
	bytes   int
	members map[refTarget]map[string]ast.Value // an index of each object that a JSON pointer has passed through
}

// refTarget is a file and a JSON pointer into it.
type refTarget struct{ file, pointer string }

func (f *refResolver) add(name string, data []byte) (ast.Value, error) {
	f.bytes += len(data)
	if f.bytes > MaxBytes {
		return nil, fmt.Errorf("with %s, the document's files are over the limit of %d MiB", name, MaxBytes>>20)
	}
	root, err := parseDocument(data)
	if err == nil {
		err = refuseURLs(root)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f.roots[name] = root
	return root, nil
}

// refuseURLs fails on a $ref that is not a relative path. It skips examples and extensions, where $ref is only data.
func refuseURLs(v ast.Value) error {
	items, _ := v.(ast.List)
	for _, item := range items {
		if err := refuseURLs(item); err != nil {
			return err
		}
	}
	fields, _ := v.(ast.Object)
	for _, f := range fields {
		var err error
		if ref, ok := f.Value.(ast.Text); ok && f.Name == "$ref" {
			_, _, err = splitRef(string(ref))
		} else if f.Name != "example" && f.Name != "value" && !strings.HasPrefix(f.Name, "x-") {
			err = refuseURLs(f.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func splitRef(ref string) (file, pointer string, err error) {
	file, pointer, _ = strings.Cut(ref, "#")
	file, pointer = strings.ReplaceAll(httpmsg.PercentDecode(file), `\`, "/"), httpmsg.PercentDecode(pointer)
	if strings.Contains(file, ":") || strings.HasPrefix(file, "/") {
		err = fmt.Errorf("the $ref %q is a URL or an absolute path, and importing fetches nothing; save that file beside "+
			"the document, and refer to it by a relative path", ref)
	}
	return file, pointer, err
}

// follow returns the target of a $ref in the file from. The value is nil if the pointer matches nothing.
func (f *refResolver) follow(from, ref string) (refTarget, ast.Value, error) {
	file, pointer, err := splitRef(ref)
	if err != nil {
		return refTarget{}, nil, fmt.Errorf("%s: %w", from, err)
	}
	at := refTarget{file: from}
	if file != "" {
		at.file = filepath.Join(filepath.Dir(from), file)
	}
	v, known := f.roots[at.file]
	if !known {
		data, err := f.read(at.file)
		if err != nil {
			return at, nil, fmt.Errorf("%s: cannot follow the $ref %q: %w", from, ref, err)
		}
		if v, err = f.add(at.file, data); err != nil {
			return at, nil, err
		}
	}
	for token := range strings.SplitSeq(strings.TrimPrefix(pointer, "/"), "/") {
		if token == "" || v == nil {
			break
		}
		v = f.index(at, v)[strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")]
		at.pointer += "/" + token
	}
	return at, v, nil
}

func (f *refResolver) index(at refTarget, v ast.Value) map[string]ast.Value {
	if f.members[at] == nil {
		members := map[string]ast.Value{}
		fields, _ := v.(ast.Object)
		for _, field := range fields {
			members[field.Name] = field.Value
		}
		items, _ := v.(ast.List)
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
		f.members[at] = members
	}
	return f.members[at]
}
