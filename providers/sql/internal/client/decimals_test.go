//go:build unix

package client

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func (d *dialect) testDecimals(t *testing.T) {
	d.Exec(t, "CREATE TABLE ledger (amount DECIMAL(50, 20))")
	p := d.start(t, "")
	want(t, p.Do(d.call("INSERT INTO ledger VALUES (?)", "1234567890.12345678901234567891")), "", "00000")
	for _, c := range []struct{ text, args, want string }{
		{"UPDATE ledger SET amount = amount + ?", "0.1", `"rows_affected":1`},
		{"UPDATE ledger SET amount = ? + amount", "100000000000000000000000", `"rows_affected":1`},
		{"UPDATE ledger SET amount = GREATEST(amount - ?, ?)", "1e-20,0.5", `"rows_affected":1`},
		{"SELECT amount FROM ledger", "", `[{"amount":100000000000001234567890.22345678901234567890}]`},
		{"SELECT 1 FROM ledger WHERE amount = ?", "100000000000001234567890.2234567890123456789", `"row_count":1`},
		{"SELECT 1 FROM ledger WHERE amount = ?", "100000000000001234567890.2234567890123456788", `"row_count":0`},
		{"SELECT 1 FROM ledger WHERE amount IN (?, ?)", "100000000000001234567890.2234567890123456788,1.5", `"row_count":0`},
		{"SELECT 1 FROM ledger WHERE amount BETWEEN ? AND ?", "1.5,100000000000001234567890.2234567890123456788",
			`"row_count":0`},
	} {
		want(t, p.Do(d.call(c.text, c.args)), "", c.want)
	}
}

func (d *dialect) testCasts(t *testing.T) {
	const long = "0.12345678901234567890123456789012345678"
	d.Exec(t, "CREATE TABLE padded (n DECIMAL(8, 2) ZEROFILL)")
	d.Exec(t, "INSERT INTO padded VALUES (0.5), (12)")
	p := d.start(t, "")
	for _, c := range []struct{ text, args, want string }{
		{"SELECT ?, 1 + ?", "1.5," + long, `[{"?":1.5,"1 + ?":1` + long[1:] + `}]`},
		{"SELECT CONCAT(?, ' ', ?) AS a", `1.5,"2.50"`, `[{"a":"1.5 2.50"}]`},
		{"SELECT 'it\\'s ?' AS `?`, /* ? */ \"?\" AS b, -- ?\n 1--? AS c # ?", long,
			`[{"?":"it's ?","b":"?","c":1` + long[1:] + `}]`},
		{"SELECT 1 /*!50000 + ? */ AS a", long, `[{"a":1` + long[1:] + `}]`},
		{"SELECT ? * 1 AS a", "1e100", `[{"a":1e+100}]`},
		{"SELECT? AS a", long, `[{"a":` + long + `}]`},
		{"SELECT n FROM padded", "", `[{"n":0.50},{"n":12.00}]`},
	} {
		want(t, p.Do(d.call(c.text, c.args)), "", c.want)
	}
	literal := d.with("sql_mode='NO_BACKSLASH_ESCAPES'").start(t, "")
	want(t, literal.Do(d.call(`SELECT '\' AS a, 0 + ? AS b, '' AS c`, long)), "", `"b":`+long)
}

// with returns the same server, with more options in its DSN.
func (d *dialect) with(options string) *dialect {
	server, other := *d.Server, *d
	server.DSN += "&" + options
	other.Server = &server
	return &other
}

// marked writes ! for each placeholder that needs a cast.
func marked(text string) string {
	out := []byte(text)
	for _, p := range findPlaceholders(tokenize(statement(text), tokensWithEscapes())) {
		if !p.typed {
			out[p.offset] = '!'
		}
	}
	return string(out)
}

func TestOnlyPlaceholdersInExpressionsAreCast(t *testing.T) {
	for _, want := range []string{
		"insert into t (a, b) values (?, ! * 2), (round(!, 1), ?) on duplicate key update a = greatest(a, !), b = ?",
		"INSERT INTO t SELECT !, (!) + a FROM u",
		"UPDATE t SET a = ?, b = ! + b WHERE `c` = ? AND d IN (!, !) AND ! = !",
		"CALL pay(?, ?, -!, ABS(!))",
	} {
		if got := marked(strings.ReplaceAll(want, "!", "?")); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

// FuzzPlaceholders hides any text in each kind of quote and comment, between two placeholders.
func FuzzPlaceholders(f *testing.F) {
	fuzztest.Run(f, 500, []string{`?`, `a'? \ "?" /* ? */ -- ?`, "`?`\n#?)(("}, func(t *testing.T, text string) {
		marked(text) // must not panic
		for _, hidden := range []string{
			"'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text) + "'",
			`"` + strings.NewReplacer(`\`, `\\`, `"`, `""`).Replace(text) + `"`,
			"`" + strings.ReplaceAll(text, "`", "``") + "`",
			"/* " + strings.ReplaceAll(text, "*", "") + " */",
			"-- " + strings.ReplaceAll(text, "\n", "") + "\n",
		} {
			if got := marked("SELECT ?, " + hidden + " + ?"); got != "SELECT !, "+hidden+" + !" {
				t.Fatalf("got %q", got)
			}
		}
	})
}
