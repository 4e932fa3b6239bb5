package report

import (
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/simload/simload/internal/state"
)

// The JSON format needs no writer: it is Report, through encoding/json.

// Parse reads a saved JSON report, including the UTF-16 that PowerShell writes. The result is enough for Compare.
func Parse(data []byte) (r Report, err error) {
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		err = json.Unmarshal(data, &r)
	}
	const remedy = "save one with `simload report -json`"
	switch newer := state.CheckFormat("it", r.FormatVersion, formatVersion); {
	case newer != nil:
		return r, newer
	case err != nil:
		return r, fmt.Errorf("it is not a report (%w); %s", err, remedy)
	case r.FormatVersion < 1 || r.Run == "" || r.Metrics.Action == nil:
		return r, errors.New("it is not a report; " + remedy)
	}
	return r, nil
}
