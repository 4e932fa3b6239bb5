//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/dbtest"
)

const sqlConfig = `
provider "sql" {
  driver          = %q
  dsn             = %q
  max_connections = 2
}
client "writer" { state = { id = 2733382000000000049 } }
action "sql_query" "add" {
  query  = "INSERT INTO notes VALUES (%s)"
  args   = [state.id, "it's text", null]
  expect = result.rows_affected == 1
}
action "sql_query" "read" {
  query  = "SELECT * FROM notes LIMIT 1"
  expect = result.rows[0].id == state.id && result.rows[0].body == "it's text" && result.rows[0].price == null
}
behavior "write" {
  client = client.writer
  step "write" { do = [action.add, action.read] }
}`

func TestSQLQueryThatVariesIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("sql.sim.hcl", fmt.Sprintf(sqlConfig, "mysql", "ada@tcp(127.0.0.1:1)/shop", "${state.id}"))
	w.simulate("write", "clients = 1")
	w.run(exitError, "plan").complains("sql.sim.hcl line 9", "must be known before the run")
}

func TestSQLWritesMatchTheDatabasesCount(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start      func(*testing.T) *dbtest.Server
		parameters string
	}{"PostgreSQL": {dbtest.Postgres, "$1, $2, $3"}, "MariaDB": {dbtest.MariaDB, "?, ?, ?"}} {
		t.Run(name, func(t *testing.T) {
			db, w := c.start(t), newWorkspace(t)
			db.Exec(t, "CREATE TABLE notes (id BIGINT, body TEXT, price INT)")
			w.write("sql.sim.hcl", fmt.Sprintf(sqlConfig, db.Driver, db.DSN, c.parameters))
			w.simulate("write", "arrivals = 50", `duration = "1s"`)
			applied := w.apply(exitOK)
			applied.prints(db.Driver + "://" + db.Address + "/")
			equal(t, "reads that were ok", w.report().Metrics.Action["read"].OK, 50)
			equal(t, "rows in the database", db.QueryInt(t, "SELECT count(*) FROM notes"), 50)

			tried := w.run(exitOK, "try", "write")
			tried.prints(db.Address, "INSERT INTO notes", "parameter 1: 2733382000000000049", "0 returned, 1 affected")
			if shown := applied.String() + tried.String(); strings.Contains(shown, dbtest.Password) {
				t.Errorf("the password is shown:\n%s", shown)
			}
		})
	}
}

const decimalsConfig = `
provider "sql" {
  driver = %q
  dsn    = %q
}
variable "amount" { type = number }
client "writer" { state = { read = null } }
action "sql_query" "read" {
  query  = "SELECT amount FROM ledger"
  expect = result.rows[0].amount == 1234.123456789012345678 && result.rows[0].amount != 1234.123456789012345679
  set    = { read = result.rows[0].amount }
}
action "sql_query" "write" {
  query = "INSERT INTO ledger VALUES %s"
  args = [
    1234.123456789012345678,
    state.read,
    state.read + 0.5 - 0.5,
    var.amount,
    jsondecode(file("amount.json")).amount,
    csv("amounts.csv", { numbers = ["amount"] })[0].amount,
  ]
}
behavior "copy" {
  client = client.writer
  step "copy" { do = [action.read, action.write] }
}`

func TestSQLDecimalsReachTheDatabaseWithEveryDigit(t *testing.T) {
	t.Parallel()
	const amount = "1234.123456789012345678"
	for name, c := range map[string]struct {
		start func(*testing.T) *dbtest.Server
		rows  string
	}{
		"PostgreSQL": {dbtest.Postgres, "($1), ($2), ($3), ($4), ($5), ($6)"},
		"MariaDB":    {dbtest.MariaDB, "(?), (?), (?), (?), (?), (?)"},
	} {
		t.Run(name, func(t *testing.T) {
			db, w := c.start(t), newWorkspace(t)
			db.Exec(t, "CREATE TABLE ledger (amount DECIMAL(40, 20))")
			db.Exec(t, "INSERT INTO ledger VALUES ("+amount+")")
			w.write("amount.json", `{"amount": `+amount+`}`)
			w.write("amounts.csv", "id;amount\n1;1.234,123456789012345678\n")
			w.write("sql.sim.hcl", fmt.Sprintf(decimalsConfig, db.Driver, db.DSN, c.rows))
			w.run(exitOK, "try", "copy", "--var", "amount="+amount).prints("parameter 1: " + amount)
			equal(t, "rows with every digit", db.QueryInt(t, "SELECT count(*) FROM ledger WHERE amount = "+amount), 7)
		})
	}
}
