package datafile

import (
	"fmt"
	"strings"
	"testing"
)

// formatOf takes settings as "name=text", with spaces between. The text "space" means a space.
func formatOf(t testing.TB, settings string) (f Format) {
	t.Helper()
	for setting := range strings.FieldsSeq(settings) {
		name, text, _ := strings.Cut(setting, "=")
		if name == "columns" {
			f.SetColumns(strings.Split(text, ","))
		} else if err := f.Set(name, strings.ReplaceAll(text, "space", " ")); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

// tableText gives a table as its header and rows, or its error or ambiguity.
func tableText(t *testing.T, text, settings string) string {
	t.Helper()
	table, err := Read("f.csv", []byte(text), formatOf(t, settings))
	if err != nil {
		return err.Error()
	}
	if table.Ambiguity != nil {
		return fmt.Sprintf("f.csv line %d: %s", table.Ambiguity.Line, table.Ambiguity.Reason)
	}
	out := strings.Join(table.Header.Cells, "|")
	for _, row := range table.Rows {
		out += fmt.Sprintf(" %d:%s", row.Line, strings.Join(row.Cells, "|"))
	}
	return out
}

// savedForms hold one row, on the line given.
var savedForms = map[string]int{
	"id,name\n007,Zoë":                                  2,
	"\ufeffid,name\r\n007,Zoë\r\n":                      2,
	"\n \nid;name\n;\n\n007;Zoë\n;\n":                   6,
	"id,name\r007,Zoë\r":                                2,
	"id,name\r007,Zoë\n":                                2,
	"id,name\r\r\n007,Zoë\r\r\n":                        3,
	"id\tname\n007\tZoë\n":                              2,
	"id|name\n007|Zoë\n":                                2,
	" id , name \n007 , \"Zoë\"\n":                      2,
	"id\u00a0,name\n007,Zoë\n":                          2,
	"\"id\",\"name\",,\n\"007\",Zoë,,\n":                2,
	"id,name,,\n007,Zoë\n":                              2,
	"id,name\n007,Zoë,\n":                               2,
	",id,,name\n,007,,Zoë\n":                            2,
	"sep=;\r\nid;name\r\n007;Zoë\r\n":                   3,
	"\"SEP=~\"\nid~name\n007~Zoë\n":                     3,
	"Users\nid,name\n007,Zoë\n":                         3,
	"Users,\n,\nid,name\n007,Zoë\n":                     4,
	"Users of \"Acme\", March\n\nid;name\n007;Zoë\n":    4,
	"# users\n# by hand\nid\tname\n007\tZoë\n":          4,
	"Exported:,3 March,by hand\n\nid,name\n007,Zoë\n":   4,
	"\"Users\nof March\",,\n,,\nid,name,\n007,Zoë,\n,,": 5,
	"\xff\xfei\x00d\x00,\x00n\x00a\x00m\x00e\x00\n\x000\x000\x007\x00,\x00Z\x00o\x00\xeb\x00": 2,
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	for text, line := range savedForms {
		if got := tableText(t, text, ""); got != fmt.Sprintf("id|name %d:007|Zoë", line) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestValuesAreNotTakenForLayout(t *testing.T) {
	for text, want := range map[string]string{
		"id\nana\nben\n":                              "id 2:ana 3:ben",
		"id,\nana,\nben,\n":                           "id 2:ana 3:ben",
		"agent\nMozilla (X11; Linux)\ncurl\nwget\n":   "agent 2:Mozilla (X11; Linux) 3:curl 4:wget",
		"name;at\nAna;Main St, West\nBen;Pier, East":  "name|at 2:Ana|Main St, West 3:Ben|Pier, East",
		"id,tags\nana,a;b\nben,c;d\ncy,e;f\n":         "id|tags 2:ana|a;b 3:ben|c;d 4:cy|e;f",
		"id,name\nadmin,Ana\n1,Ben\n2,Cy\n":           "id|name 2:admin|Ana 3:1|Ben 4:2|Cy",
		"id,secret\n1, a \n2,null\n":                  "id|secret 2:1| a  3:2|null",
		"id,note\nana,\nben,late\ncy,\n":              "id|note 2:ana| 3:ben|late 4:cy|",
		"a,b\r\n\r\n\"1\n2\",\"3\r\n4\"\"\"\r\n5,6\n": "a|b 3:1\n2|3\n4\" 6:5|6",
		"a,b \n1,x \n2,y \n":                          "a|b 2:1|x 3:2|y",
		"a,b \n1,x\n2,y \n":                           "a|b 2:1|x 3:2|y ",
		"a,b\n":                                       "a|b",
	} {
		if got := tableText(t, text, ""); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestWhatCannotBeReadNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "line 1: the file is empty",
		"a,b\n\"1\n\",2\n3\n": "line 4: this row has 1 values",
		"Users\n\na;b\n1;2\n" +
			"3;4\n5\n": "line 6: this row has 1 values, but the header on line 3 has 2, separated by ';'",
		"a,b,c\n1,x,\n2,Smith, John,\n":     "line 3: this row has 4 values",
		"price\n1,5\n2,5\n3,5\n":            "line 2: this row has 2 values",
		"a,b, a\n1,2,3\n":                   `line 1: two columns are named "a"`,
		"a,b\n1,\"2\n3,4\n":                 "line 2: extraneous or missing",
		"a,b\n1,Zo\xeb\n":                   "line 2: this is not UTF-8",
		"\ufeffa,b\n1,Zo\xeb\n":             "line 2: this is not UTF-8",
		"a\x00,\x00b\x00":                   "line 1: this is not UTF-8",
		",a\n0,x\n1,y\n":                    "line 1: column 1 has values but no name",
		"a,b\n1,2\n\ufeffa,b\n":             "line 3: this row repeats the header",
		strings.Repeat(",", maxLineBytes+1): "line 1: this line is longer than the limit of 16 MiB",
	} {
		if got := tableText(t, text, ""); !strings.HasPrefix(got, "f.csv "+want) {
			t.Errorf("%.60q: got %s, want %q", text, got, want)
		}
	}
}

func TestASettingSettlesAnAmbiguousLayout(t *testing.T) {
	for _, tc := range []struct{ text, ambiguous, settings, want string }{
		{"a;b,c\n1;2,5\n", "line 1: both ',' and ';' could separate the columns; set separator", "separator=;",
			"a|b,c 2:1|2,5"},
		{"Users,March\n\nid,name\n1,Ana\n2,Ben\n", "set header_line = 1 or 3", "header_line=3", "id|name 4:1|Ana 5:2|Ben"},
		{"Exported:,2026-03-04\nid,name\n1,Ana\n2,Ben\n", "set header_line = 1 or 2", "header_line=2",
			"id|name 3:1|Ana 4:2|Ben"},
		{"Users\n\nid\n1\n2\n", "set header_line = 1 or 3", "header_line=3", "id 4:1 5:2"},
		{"name\nSmith, John\nDoe, Jane\n", "set header_line = 1 or 2", "separator=;", "name 2:Smith, John 3:Doe, Jane"},
		{"agent\nA X11; Linux\nB Win; x64\n", "set header_line = 1 or 2", "header_line=1",
			"agent 2:A X11; Linux 3:B Win; x64"},
		{"id,name\nana,Ana,x\nben,Ben,y\n", "set header_line = 1 or 2", "header_line=1",
			"f.csv line 2: this row has 3 values"},
		{"a,b\n\n1,2\n", "a|b 3:1|2", "header_line=2",
			"f.csv line 2: header_line names this line, but there is nothing on it"},
	} {
		if got := tableText(t, tc.text, ""); !strings.Contains(got, tc.ambiguous) {
			t.Errorf("%q: got %s, want %s", tc.text, got, tc.ambiguous)
		}
		if got := tableText(t, tc.text, tc.settings); !strings.HasPrefix(got, tc.want) {
			t.Errorf("%q with %s: got %s, want %s", tc.text, tc.settings, got, tc.want)
		}
	}
}

func TestAColumnIsFoundInAnySpelling(t *testing.T) {
	table, err := Read("f.csv", []byte("User ID,Zip,ZIP\n1,2,3\n"), Format{})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"user_id": "0 <nil>", "userId": "0 <nil>", "ZIP": "2 <nil>",
		"zip": `0 f.csv line 1: "zip" could be column "Zip" or "ZIP"; spell it as the file does`,
		"users id": `0 f.csv line 1: there is no column "users id"; if the names are on another line, set header_line; if ` +
			`the file has none, set header_line = 0 and list all 3 in columns. Did you mean "User ID"?`,
	} {
		if i, err := table.Column(name); fmt.Sprint(i, " ", err) != want {
			t.Errorf("%s: got %d %v, want %s", name, i, err, want)
		}
	}
}

func TestInvalidSettingsAreRejected(t *testing.T) {
	for _, pair := range [][2]string{
		{"separator", ""}, {"separator", "tab"}, {"separator", `"`}, {"header_line", "-1"}, {"footer_rows", "-1"},
		{"header_line", "1.5"},
		{"decimal", "comma"}, {"date_order", "ydm"}, {"timezone", "Local"}, {"quote", "'"},
	} {
		if new(Format).Set(pair[0], pair[1]) == nil {
			t.Errorf("%q passed", pair)
		}
	}
}
