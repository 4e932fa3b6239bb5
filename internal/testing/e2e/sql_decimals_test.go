//go:build unix

package e2e

import (
	"fmt"
	"testing"

	"github.com/simload/simload/internal/testing/dbtest"
)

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
	}{"PostgreSQL": {dbtest.Postgres, "($1), ($2), ($3), ($4), ($5), ($6)"}, "MariaDB": {dbtest.MariaDB, "(?), (?), (?), (?), (?), (?)"}} {
		t.Run(name, func(t *testing.T) {
			db, w := c.start(t), newWorkspace(t)
			db.Exec(t, "CREATE TABLE ledger (amount DECIMAL(40, 20))")
			db.Exec(t, "INSERT INTO ledger VALUES ("+amount+")")
			w.write("amount.json", `{"amount": `+amount+`}`)
			w.write("amounts.csv", "id;amount\n1;1.234,123456789012345678\n")
			w.write("sql.sim.hcl", fmt.Sprintf(decimalsConfig, db.Driver, db.DSN, c.rows))
			w.run(exitOK, "try", "copy", "--var", "amount="+amount).prints("parameter 1: " + amount)
			equal(t, "rows with every digit", db.Number(t, "SELECT count(*) FROM ledger WHERE amount = "+amount), 7)
		})
	}
}
