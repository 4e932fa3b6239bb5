package client

import (
	"encoding/base64"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
)

// rowWriter counts rows and, if keep is set, writes them as JSON until it reaches its limit.
type rowWriter struct {
	keep  bool
	limit int
	count int64
	text  []byte
}

func (t *rowWriter) full() bool { return len(t.text)+len("[]") > t.limit && t.count > 0 }

// add adds a row. It calls cell to append the value of each column.
func (t *rowWriter) add(columns []string, cell func(dst []byte, column int) []byte) {
	t.count++
	if !t.keep || t.full() && len(t.text) > 0 {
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

func (t *rowWriter) json() sdk.JSON { return sdk.JSON("[" + string(t.text) + "]") }

func appendText(dst, text []byte) []byte { return gjson.AppendJSONString(dst, string(text)) }

// appendValue appends a number or a JSON document verbatim. What is not valid JSON, such as NaN, becomes a string.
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
