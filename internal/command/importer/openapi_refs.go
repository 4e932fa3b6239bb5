package importer

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// MaxOpenAPIBytes is the limit on all the files of an OpenAPI document together.
const MaxOpenAPIBytes = 16 << 20

// specFiles follows $refs, within a file and to its neighbours.
type specFiles struct {
	read  func(name string) ([]byte, error)
	roots map[string]value
	bytes int
	// members indexes each object that a pointer has passed through.
	members map[specPlace]map[string]value
}

// specPlace is a file and a JSON pointer into it.
type specPlace struct{ file, pointer string }

func (f *specFiles) add(name string, data []byte) (value, error) {
	if f.bytes += len(data); f.bytes > MaxOpenAPIBytes {
		return nil, fmt.Errorf("with %s, the document's files are over the limit of %d MiB", name, MaxOpenAPIBytes>>20)
	}
	root, err := parseSpec(data)
	if err == nil {
		err = refuseURLs(root)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f.roots[name] = root
	return root, nil
}

// refuseURLs passes over examples and extensions, where a $ref is only data.
func refuseURLs(v value) error {
	items, _ := v.(list)
	for _, item := range items {
		if err := refuseURLs(item); err != nil {
			return err
		}
	}
	fields, _ := v.(object)
	for _, f := range fields {
		var err error
		if ref, ok := f.value.(text); ok && f.name == "$ref" {
			_, _, err = splitRef(string(ref))
		} else if f.name != "example" && f.name != "value" && !strings.HasPrefix(f.name, "x-") {
			err = refuseURLs(f.value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func splitRef(ref string) (file, pointer string, err error) {
	file, pointer, _ = strings.Cut(ref, "#")
	file, pointer = strings.ReplaceAll(percentDecoded(file), `\`, "/"), percentDecoded(pointer)
	if strings.Contains(file, ":") || strings.HasPrefix(file, "/") {
		err = fmt.Errorf("the $ref %q is a URL or an absolute path, and importing fetches nothing; save that file beside the document, and refer to it by a relative path", ref)
	}
	return file, pointer, err
}

// follow returns what a $ref in a file points to, or nil if its file has no such thing.
func (f *specFiles) follow(from, ref string) (specPlace, value, error) {
	file, pointer, err := splitRef(ref)
	if err != nil {
		return specPlace{}, nil, fmt.Errorf("%s: %w", from, err)
	}
	at := specPlace{file: from}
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

func (f *specFiles) index(at specPlace, v value) map[string]value {
	if f.members[at] == nil {
		members := map[string]value{}
		fields, _ := v.(object)
		for _, field := range fields {
			members[field.name] = field.value
		}
		items, _ := v.(list)
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
		f.members[at] = members
	}
	return f.members[at]
}
