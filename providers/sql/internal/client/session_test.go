//go:build unix

package client

import (
	"testing"
	"time"
)

// leftover is a statement that may leave state on its connection.
type leftover struct {
	text, kind string
	// paid is how much the statement commits to the account.
	paid int
	// reconnects says that the connection cannot be used again.
	reconnects bool
}

// testLeftovers follows each statement with a write and a COMMIT on the only connection, and asks the server what it
// stored.
func (d *dialect) testLeftovers(t *testing.T, cases []leftover) {
	for _, c := range cases {
		// What an action reads decides how the driver is called.
		for _, reads := range [][]string{{"rows_affected"}, {"rows", "rows_affected"}, {"sqlstate"}} {
			d.Exec(t, "DELETE FROM visits")
			d.Exec(t, "UPDATE account SET balance = 0")
			p := d.start(t, `,"max_connections":1`)
			before := string(p.Do(d.call(d.own, "")).Result)
			call := d.call(c.text, "", reads...)
			if c.kind == "timeout" {
				call.Timeout = 200 * time.Millisecond
			}
			if r := p.Do(call); r.ErrorKind != c.kind {
				t.Errorf("%s gave %v, want %q", c.text, r, c.kind)
			}
			want(t, p.Do(d.call("INSERT INTO visits VALUES (1)", "", "rows_affected")), "", `{"rows_affected":1}`)
			if d.QueryInt(t, "SELECT count(*) FROM visits") != 1 {
				t.Errorf("after %s, an acknowledged write is not stored", c.text)
			}
			want(t, p.Do(d.call("COMMIT", "")), "", "00000")
			if paid := d.QueryInt(t, "SELECT balance FROM account"); paid != c.paid {
				t.Errorf("%s committed %d, want %d", c.text, paid, c.paid)
			}
			reconnected := string(p.Do(d.call(d.own, "")).Result) != before
			if c.kind != "timeout" && reconnected != c.reconnects {
				t.Errorf("after %s, a new connection: %t", c.text, reconnected)
			}
			p.Halt()
		}
	}
}

func (d *dialect) createAccounts(t *testing.T) {
	d.Exec(t, "CREATE TABLE visits (id INT)")
	d.Exec(t, "CREATE TABLE account (balance INT CHECK (balance >= 0))")
	d.Exec(t, "INSERT INTO account VALUES (0)")
}

func (d *dialect) testMySQLSessions(t *testing.T) {
	d.createAccounts(t)
	const pay, overdraw = "UPDATE account SET balance = balance + 5;", "UPDATE account SET balance = -1;"
	for name, body := range map[string]string{
		"commits":     "START TRANSACTION;" + pay + "SELECT 1; COMMIT; SELECT * FROM account;",
		"fails":       "START TRANSACTION;" + pay + overdraw + "COMMIT;",
		"fails_later": "START TRANSACTION;" + pay + "SELECT 1; SELECT 2;" + overdraw + "COMMIT;",
		"fails_among_rows": "START TRANSACTION;" + pay +
			"SELECT 1; SELECT (SELECT 1 UNION SELECT seq) FROM seq_1_to_3; COMMIT;",
		"forgets":           "START TRANSACTION;" + pay,
		"forgets_with_rows": "SELECT 1; START TRANSACTION;" + pay + "SELECT 2;",
		"chains":            "START TRANSACTION;" + pay + "COMMIT AND CHAIN;" + pay,
		"manual_commits":    "SET autocommit = 0;" + pay + "COMMIT;",
		"manual_fails":      "SET autocommit = 0;" + pay + overdraw,
		"manual_forgets":    "SET autocommit = 0;" + pay,
		"xa_fails":          "XA START 'a';" + pay + overdraw,
		"xa_forgets":        "XA START 'b';" + pay + "XA END 'b';",
		"sleeps":            "START TRANSACTION;" + pay + "SELECT 1; DO SLEEP(600); COMMIT;",
	} {
		d.Exec(t, "CREATE PROCEDURE "+name+"() BEGIN "+body+" END")
	}
	d.testLeftovers(t, []leftover{
		{text: "CALL commits()", paid: 5},
		{text: "CALL fails()", kind: "sqlstate_23000"},
		{text: "CALL fails_later()", kind: "sqlstate_23000"},
		{text: "CALL fails_among_rows()", kind: "sqlstate_21000"},
		{text: "CALL forgets()", kind: "open_transaction"},
		{text: "CALL forgets_with_rows()", kind: "open_transaction"},
		{text: "CALL chains()", kind: "open_transaction", paid: 5},
		{text: "CALL manual_commits()", paid: 5},
		{text: "CALL manual_fails()", kind: "sqlstate_23000"},
		{text: "CALL manual_forgets()", kind: "open_transaction"},
		{text: "CALL xa_fails()", kind: "sqlstate_23000", reconnects: true},
		{text: "CALL xa_forgets()", kind: "open_transaction", reconnects: true},
		{text: "CALL sleeps()", kind: "timeout"},
		{text: "BEGIN NOT ATOMIC START TRANSACTION;" + pay + overdraw + "END", kind: "sqlstate_23000"},
		{text: "/* a */ BEGIN", kind: "open_transaction"},
		{text: "XA START 'c'", kind: "open_transaction", reconnects: true},
		{text: "SET @@session.autocommit = OFF", kind: "open_transaction"},
		{text: "/*!40101 SET autocommit = 0 */", kind: "open_transaction"},
		{text: "SET time_zone = '+00:00'"},
		{text: "-- a\nLOCK /* b */ TABLES account WRITE", kind: "open_transaction", reconnects: true},
		{text: "FLUSH TABLES WITH READ LOCK", kind: "open_transaction", reconnects: true},
		{text: "CREATE OR REPLACE TEMPORARY TABLE visits (id INT)", reconnects: true},
	})

	d.Exec(t, "CREATE PROCEDURE locks() EXECUTE IMMEDIATE 'LOCK TABLES account WRITE'")
	locked := d.start(t, `,"max_connections":1`)
	want(t, locked.Do(d.call("CALL locks()", "")), "", "00000")
	want(t, locked.Do(d.call("INSERT INTO visits VALUES (1)", "")), "sqlstate_HY000", "not locked")
	want(t, locked.Do(d.call("INSERT INTO visits VALUES (1)", "")), "", "00000")

	d.Exec(t, "SET GLOBAL autocommit = 0, GLOBAL completion_type = 'CHAIN'")
	defer d.Exec(t, "SET GLOBAL autocommit = 1, GLOBAL completion_type = 'NO_CHAIN'")
	d.Exec(t, "DELETE FROM visits")
	p := d.start(t, `,"max_connections":1`)
	want(t, p.Do(d.call("INSERT INTO visits VALUES (1)", "")), "", "00000")
	want(t, p.Do(d.call("CALL fails()", "")), "sqlstate_23000", "23000")
	want(t, p.Do(d.call("INSERT INTO visits VALUES (2)", "")), "", "00000")
	if stored := d.QueryInt(t, "SELECT count(*) FROM visits"); stored != 2 {
		t.Errorf("a server with autocommit off stored %d of 2 writes", stored)
	}
}

func (d *dialect) testPostgresSessions(t *testing.T) {
	d.createAccounts(t)
	const pay, overdraw = "UPDATE account SET balance = balance + 5;", "UPDATE account SET balance = -1;"
	d.Exec(t, "CREATE TABLE deferred (id INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	for name, body := range map[string]string{
		"chains":          pay + "COMMIT AND CHAIN;" + pay,
		"fails":           pay + "COMMIT AND CHAIN;" + pay + overdraw,
		"fails_at_commit": pay + "INSERT INTO deferred VALUES (1), (1);",
		"sleeps":          pay + "PERFORM pg_sleep(600);",
	} {
		d.Exec(t, "CREATE PROCEDURE "+name+"() LANGUAGE plpgsql AS $$ BEGIN "+body+" END $$")
	}
	d.testLeftovers(t, []leftover{
		{text: "CALL chains()", paid: 10},
		{text: "CALL fails()", kind: "sqlstate_23514", paid: 5},
		{text: "CALL fails_at_commit()", kind: "sqlstate_23505"},
		{text: "CALL sleeps()", kind: "timeout"},
		{text: "/* a */ BEGIN", kind: "open_transaction", reconnects: true},
		{text: "BEGIN DEFERRABLE", kind: "open_transaction", reconnects: true},
		{text: "LOCK TABLE account", kind: "sqlstate_25P01", reconnects: true},
		{text: "CREATE TEMP TABLE visits (id INT)", reconnects: true},
		{text: "CREATE TABLE pg_temp.visits (id INT)", reconnects: true},
		{text: "SELECT 1 AS id INTO TEMP visits", reconnects: true},
		{text: "DO $$ BEGIN CREATE TEMP TABLE visits (id INT); END $$", reconnects: true},
	})
}
