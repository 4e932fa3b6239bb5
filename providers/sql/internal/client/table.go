package client

import (
	"encoding/base64"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
)

// table counts rows, and writes them as JSON if they are to be kept, until it is full.
type table struct {
	keep  bool
	limit int
	count int64
	text  []byte
}

func (t *table) full() bool { return len(t.text)+len("[]") > t.limit && t.count > 0 }

// add takes a row, whose cells are appended by cell.
func (t *table) add(columns []string, cell func(dst []byte, column int) []byte) {
	if t.count++; !t.keep || t.full() && len(t.text) > 0 {
		return
	}
	if t.count > 1 {
		t.text = append(t.text, ',')
	}
	t.text = append(t.text, '{')
	for i, name := range columns {
		if i > 0 {
			t.text = append(t.text, ',')
		}
		t.text = cell(append(gjson.AppendJSONString(t.text, name), ':'), i)
	}
	t.text = append(t.text, '}')
}

func (t *table) json() sdk.JSON { return sdk.JSON("[" + string(t.text) + "]") }

func appendText(dst, text []byte) []byte { return gjson.AppendJSONString(dst, string(text)) }

// appendValue keeps a number's digits, and a document's. What JSON cannot say, such as NaN, is text.
func appendValue(dst, text []byte) []byte {
	if gjson.ValidBytes(text) {
		return append(dst, text...)
	}
	return appendText(dst, text)
}

func appendBytes(dst, content []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), content), '"')
}

func appendTime(dst []byte, t time.Time, layout string) []byte {
	return append(t.AppendFormat(append(dst, '"'), layout), '"')
}
