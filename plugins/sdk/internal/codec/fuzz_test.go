package codec

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/internal/testing/fuzztest"
)

type order struct {
	Name  string            `sim:"name,required"`
	Count int8              `sim:"count" default:"3"`
	Price *float64          `sim:"price"`
	Wait  time.Duration     `sim:"wait"`
	Photo []byte            `sim:"photo"`
	Tags  map[string]string `sim:"tags"`
	Lines []struct {
		Gift bool `sim:"gift"`
	} `sim:"lines"`
}

// FuzzArguments checks that arguments are either rejected or unchanged by encoding and decoding them again.
func FuzzArguments(f *testing.F) {
	record, err := NewStruct(reflect.TypeFor[order]())
	if err != nil {
		f.Fatal(err)
	}
	fuzztest.Run(f, 1000, []string{
		`{"name":"a\n\u00e9","count":-12,"price":1.5e3,"wait":1000}`,
		`{"name":"","photo":"aGk=","tags":{"a\"":"b","c":null},"lines":[{"gift":true},{}]}`,
	}, func(t *testing.T, text string) {
		first, second := reflect.ValueOf(new(order)).Elem(), reflect.ValueOf(new(order)).Elem()
		if !utf8.ValidString(text) || record.Decode(text, first, AllFields) != nil {
			return
		}
		written := record.Encode(nil, first, readEverything)
		errs := record.Decode(string(written), second, AllFields)
		var want, got any
		_ = json.Unmarshal(written, &want) // what is not JSON is among the faults
		if err := json.Unmarshal(record.Encode(nil, second, readEverything), &got); err != nil || errs != nil ||
			!reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %v (%v, %v)", written, got, errs, err)
		}
	})
}

// FuzzProjection checks that pruning a reply leaves valid JSON, and changes nothing that is read.
func FuzzProjection(f *testing.F) {
	paths := [][]string{{"a", "b"}, {"a", "c", "d"}, {"e"}}
	reads := NewReads(paths)
	fuzztest.Run(f, 1000, []string{
		`{"a": {"b": 12345678901234567890, "x": "}", "c": {"d": [1, {"y": 2}], "z": null}}, "\u0065": "\"", "w": 1}`,
		` {"a":[{"b":1}],"e":{}} `,
	}, func(t *testing.T, text string) {
		if ValidJSON(text) != json.Valid([]byte(text)) {
			t.Fatalf("Valid is %v, unlike encoding/json's", ValidJSON(text))
		}
		if !ValidJSON(text) {
			return
		}
		kept := reads.project(nil, gjson.Parse(text))
		for _, path := range paths {
			if got, want := descend(kept, path), descend([]byte(text), path); got != want || !json.Valid(kept) {
				t.Fatalf("%s has %s at %v, want %s", kept, got, path, want)
			}
		}
	})
}

func descend(text json.RawMessage, path []string) string {
	for _, key := range path {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(text, &fields) // what is no object has no fields
		text = fields[key]
	}
	return string(text)
}

// FuzzTags checks that a field's tags are either rejected or give a usable default.
func FuzzTags(f *testing.F) {
	types := reflect.TypeFor[order]()
	fuzztest.Run(f, 300, []string{"name,sensitive|a b", "n|12", "wait,timing|1s", `tags,block|{"a":"b"}`,
		`lines|[{"gift":true}]`, `body,file|{"content":"aGk="}`}, func(t *testing.T, text string) {
		tag, fallback, _ := strings.Cut(text, "|")
		for declared := range types.Fields() {
			declared.Tag = reflect.StructTag("sim:" + strconv.Quote(tag) + " default:" + strconv.Quote(fallback))
			f, err := newField(declared, nil)
			if err != nil {
				continue
			}
			if errs := f.set(gjson.Parse(f.defaultJSON), reflect.New(types).Elem(), nil); errs != nil ||
				!json.Valid([]byte("{"+f.key+f.defaultJSON+"}")) {
				t.Fatalf("a %s has the default %s%s: %v", declared.Type, f.key, f.defaultJSON, errs)
			}
		}
	})
}
