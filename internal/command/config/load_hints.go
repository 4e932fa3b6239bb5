package config

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/datafile"
)

// HCL's own words, which cannot know that a value came from a file.
var (
	missingAttribute = regexp.MustCompile(`does not have an attribute named "([^"]+)"\.$`)
	groupedNumber    = regexp.MustCompile(`cannot convert "[-+]?\d[\d., ']*" to number`)
)

// addDataFileHints adds csv()'s setting to the errors that a file's way of writing a name or a number explains.
func addDataFileHints(diags hcl.Diagnostics, files map[string][]byte) {
	tables := sync.OnceValue(func() []*datafile.Table { return parseTables(files) })
	for _, d := range diags {
		if m := missingAttribute.FindStringSubmatch(d.Detail); m != nil {
			d.Detail += spellingHint(m[1], tables())
		} else if groupedNumber.MatchString(d.Detail) && len(tables()) > 0 {
			d.Detail += ` To read decimal commas and thousands marks, list the column, as in csv(file, { numbers = ["price"] }).`
		}
	}
}

func parseTables(files map[string][]byte) (tables []*datafile.Table) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !slices.Contains([]string{".csv", ".tsv", ".txt"}, strings.ToLower(path.Ext(name))) {
			continue
		}
		if t, err := datafile.Read(name, files[name], datafile.Format{}); err == nil {
			t.Rows = nil // only the names are needed
			tables = append(tables, t)
		}
	}
	return tables
}

func spellingHint(name string, tables []*datafile.Table) string {
	for _, t := range tables {
		if i, err := t.Column(name); err == nil && t.Header.Cells[i] != name {
			return fmt.Sprintf(" %s spells that column %q; to read it as you do, give csv() the setting { columns = [%q] }.", t.File, t.Header.Cells[i], name)
		}
	}
	return ""
}
