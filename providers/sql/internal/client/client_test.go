//go:build unix

package client

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/dbtest"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// dialect is a database server, with its own SQL for the statements that the tests share.
type dialect struct {
	*dbtest.Server
	sleep, sleepers, own, kill string
	types, typed, duplicate    string
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	d := dialect{
		Server: dbtest.Postgres(t), sleep: "SELECT pg_sleep(600)", duplicate: "23505",
		sleepers: "SELECT pid FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'SELECT pg_sleep%'",
		own:      "SELECT pg_backend_pid() AS id", kill: "SELECT pg_terminate_backend(%d, 10000)",
		types: `SELECT 2733382000000000049 AS big, 12345678901234567890.123456789 AS exact, 'NaN'::numeric AS nan,
			true AS yes, NULL AS nothing, '' AS empty,
			'{"n": 2733382000000000049}'::jsonb AS doc, '\x0001ff'::bytea AS bytes,
			'2026-01-02 03:04:05.5+02'::timestamptz AS at, '2026-01-02'::date AS day, '7' AS text`,
		typed: `[{"big":2733382000000000049,"exact":12345678901234567890.123456789,"nan":"NaN",` +
			`"yes":true,"nothing":null,"empty":"",` +
			`"doc":{"n": 2733382000000000049},"bytes":"AAH/","at":"2026-01-02T01:04:05.5Z","day":"2026-01-02","text":"7"}]`,
	}
	d.test(t)
	t.Run("no state outlasts an action", d.testPostgresSessions)
	t.Run("statements are sent as dsn says", d.testExecModes)
}

func TestMariaDB(t *testing.T) {
	t.Parallel()
	d := dialect{
		Server: dbtest.MariaDB(t), duplicate: "23000",
		// Unlike SLEEP, this does not notice that its client has gone.
		sleep:    "SELECT BENCHMARK(100000000000, MD5('a'))",
		sleepers: "SELECT id FROM information_schema.processlist WHERE info LIKE 'SELECT BENCHMARK%' AND command = 'Execute'",
		own:      "SELECT CONNECTION_ID() AS id", kill: "KILL %d",
		types: `SELECT 18446744073709551615 AS big, 12345678901234567890.123456789 AS exact, 1.5e0 AS half,
			NULL AS nothing, '' AS empty,
			x'0001ff' AS bytes, TIMESTAMP '2026-01-02 03:04:05.5' AS at, DATE '2026-01-02' AS day, '7' AS text`,
		typed: `[{"big":18446744073709551615,"exact":12345678901234567890.123456789,"half":1.5,"nothing":null,"empty":"",` +
			`"bytes":"AAH/","at":"2026-01-02T03:04:05.5Z","day":"2026-01-02","text":"7"}]`,
	}
	d.DSN += "?interpolateParams=true&multiStatements=true"
	d.test(t)
	t.Run("no state outlasts an action", d.testMySQLSessions)
	t.Run("decimals are cast", d.testCasts)
	t.Run("the driver's options hold", d.testMySQLOptions)
}

func (d *dialect) test(t *testing.T) {
	d.Exec(t, "CREATE TABLE notes (id BIGINT PRIMARY KEY, body TEXT, price DECIMAL(30, 10))")
	t.Run("values keep their types", func(t *testing.T) {
		want(t, d.start(t, "").Do(d.call(d.types, "", "rows")), "", d.typed)
	})
	t.Run("parameters are bound", d.testParameters)
	t.Run("decimals keep every digit", d.testDecimals)
	t.Run("errors are answers", d.testErrors)
	t.Run("rows are bounded", d.testBound)
	t.Run("statements are stopped at the server", d.testStopping)
	t.Run("a broken connection is no retry", d.testBreaks)
	t.Run("the pool is as dsn says", d.testPoolOptions)
	t.Run("failures to connect are named", d.testConnecting)
	t.Run("bytes equal the server's", d.testBytes)
	t.Run("statements are described", d.testDescriptions)
}

func (d *dialect) start(t *testing.T, more string) *sdktest.Provider {
	return sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"driver":%q,"dsn":%q%s}`, d.Driver, d.DSN, more))
}

func (d *dialect) call(text, args string, reads ...string) sdktest.Call {
	for n := 1; d.Driver == "postgres" && strings.Contains(text, "?"); n++ {
		text = strings.Replace(text, "?", fmt.Sprint("$", n), 1)
	}
	c := sdktest.Call{Action: "query", Constants: fmt.Sprintf(`{"query":%q}`, text), Varying: `{"args":[` + args + `]}`}
	for _, field := range reads {
		c.Reads = append(c.Reads, []string{field})
	}
	return c
}

func want(t *testing.T, r *proto.Reply, kind string, texts ...string) {
	t.Helper()
	all := string(r.Result) + r.Error + r.Trace
	for _, text := range texts {
		if r.ErrorKind != kind || !strings.Contains(all, text) || strings.Contains(all, dbtest.Password) {
			t.Errorf("got %s %q %s\nwant %q with %s", r.Status, r.ErrorKind, all, kind, text)
		}
	}
}

func (d *dialect) await(t *testing.T, sleepers int) {
	t.Helper()
	for began := time.Now(); d.QueryInt(t,
		"SELECT count(*) FROM ("+d.sleepers+") s") != sleepers; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 20*time.Second {
			t.Fatalf("the server never had %d long statements", sleepers)
		}
	}
}

func (d *dialect) testParameters(t *testing.T) {
	p, insert := d.start(t, ""), "INSERT INTO notes VALUES (?, ?, ?)"
	const body = `"O'Brien said \"é\"; -- ? $1 \\"`
	want(t, p.Do(d.call(insert, `2733382000000000049,`+body+`,12345678901234567890.0123456789`, "rows_affected")), "",
		`{"rows_affected":1}`)
	want(t, p.Do(d.call(insert, `2,"",null`)), "", `"rows":[],"row_count":0,"rows_affected":1,"sqlstate":"00000"`)
	traced := d.call("SELECT * FROM notes WHERE id > ? ORDER BY id", "1")
	traced.Trace = true
	want(t, p.Do(traced), "", `"row_count":2,"rows_affected":0`, ": SELECT * FROM", "> parameter 1: 1\n", "< 2 returned",
		`[{"id":2,"body":"","price":null},{"id":2733382000000000049,"body":`+body+
			`,"price":12345678901234567890.0123456789}]`)
	if r := p.Do(d.call("DELETE FROM notes; SELECT 1", "")); r.Status != proto.Status_REJECTED ||
		d.QueryInt(t, "SELECT count(*) FROM notes") != 2 {
		t.Errorf("two statements in one query gave %v", r)
	}
}

func (d *dialect) testErrors(t *testing.T) {
	p := d.start(t, "")
	insert, own := d.call("INSERT INTO notes (id) VALUES (?)", "3"), string(p.Do(d.call(d.own, "")).Result)
	want(t, p.Do(insert), "", "00000")
	r := p.Do(insert)
	if want(t, r, "sqlstate_"+d.duplicate, `"sqlstate":"`+d.duplicate, "uplicate"); r.Status != proto.Status_REJECTED {
		t.Errorf("got %v", r)
	}
	want(t, p.Do(d.call(d.own, "")), "", own)
}

func (d *dialect) testBound(t *testing.T) {
	p, long := d.start(t, `,"max_reply_bytes":100`), "SELECT REPEAT('a', 60) AS a UNION ALL SELECT REPEAT('b', 60)"
	want(t, p.Do(d.call(long, "", "rows")), "reply_too_large", "max_reply_bytes")
	want(t, p.Do(d.call(long, "", "row_count")), "", `{"row_count":2}`)
}

func (d *dialect) testStopping(t *testing.T) {
	p, long := d.start(t, `,"max_connections":1`), d.call(d.sleep, "")
	running := p.Begin(long)
	d.await(t, 1)
	waiting := d.call("SELECT 1", "")
	waiting.Timeout = 300 * time.Millisecond
	if r := p.Do(waiting); r.ErrorKind != "timeout" || r.QueuedNs <= r.ServiceNs {
		t.Errorf("waiting for the only connection gave %v", r)
	}
	waiting.Timeout = 0
	queued := p.Begin(waiting)
	d.await(t, 1) // a round trip, in which the call joins the queue
	queued.Cancel()
	if r := queued.Wait(); r.Status != proto.Status_NOT_SENT {
		t.Errorf("a call that was cancelled while it waited for a connection gave %v", r)
	}
	running.Cancel()
	running.Wait()
	d.await(t, 0)

	long.Timeout = time.Second
	running = p.Begin(long)
	want(t, running.Wait(), "timeout", "1s")
	d.await(t, 0)

	running = p.Begin(d.call(d.sleep, ""))
	d.await(t, 1)
	p.Halt()
	if r := running.Wait(); r.Status != proto.Status_CANCELLED {
		t.Errorf("a halt gave %v", r)
	}
	d.await(t, 0)
}

func (d *dialect) testBreaks(t *testing.T) {
	p := d.start(t, "")
	running := p.Begin(d.call(d.sleep, ""))
	d.await(t, 1)
	d.Exec(t, fmt.Sprintf(d.kill, d.QueryInt(t, d.sleepers)))
	if r := running.Wait(); r.ErrorKind == "" {
		t.Errorf("got %v", r)
	}
	d.await(t, 0)

	var own struct{ Rows []struct{ ID int } }
	if err := json.Unmarshal(p.Do(d.call(d.own, "")).Result, &own); err != nil {
		t.Fatal(err)
	}
	d.Exec(t, fmt.Sprintf(d.kill, own.Rows[0].ID))
	time.Sleep(checkAfter)
	want(t, p.Do(d.call("SELECT 1 AS one", "")), "", `[{"one":1}]`)
}

func (d *dialect) testConnecting(t *testing.T) {
	want(t, d.start(t, `,"tls":{"insecure":true}`).Do(d.call("SELECT 1", "")), "tls", d.Address)
	stranger := dialect{Server: &dbtest.Server{Driver: d.Driver, DSN: strings.Replace(d.DSN, "ada", "bob", 1)}}
	want(t, stranger.start(t, "").Do(d.call("SELECT 1", "")), "login", "bob")
}

func TestBadSettingsAndStatementsAreRefusedWithoutThePassword(t *testing.T) {
	p := sdktest.Start(t, Provider("dev"), `{"driver":"mysql","dsn":"/shop"}`)
	for _, c := range []struct{ action, constants, want string }{
		{"", `{"driver":"oracle","dsn":"x"}`, `"postgres" or "mysql"`},
		{"", `{"driver":"postgres","dsn":"ada:secret@tcp(127.0.0.1)/shop"}`, "postgres://user"},
		{"", `{"driver":"postgres","dsn":"postgres://ada:12/secret@127.0.0.1/shop"}`, "escaped"},
		{"", `{"driver":"mysql","dsn":"mysql://ada:secret@127.0.0.1/shop"}`, "@tcp("},
		{"", `{"driver":"mysql","dsn":"ada:secret@/shop?strict=true"}`, "options"},
		{"", `{"driver":"mysql","dsn":"ada:secret@/shop?tls"}`, "name=value"},
		{"", `{"driver":"mysql","dsn":"ada:secret@/shop?autocommit=OFF"}`, "autocommit in dsn cannot be off"},
		{"", `{"driver":"postgres","dsn":"postgres://ada@127.0.0.1/shop?pool_max_conns=secret"}`,
			"pool_max_conns in dsn must be"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 pool_max_conns=0"}`, "at least 1"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 pool_max_conn_lifetime=60"}`, "such as 30s"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 pool_health_check_period=0s"}`, "longer than 0s"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 pool_size=5"}`, "pool_size in dsn is not"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 default_query_exec_mode=secret"}`, "cache_describe"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 default_query_exec_mode=cache_statement ` +
			`statement_cache_capacity=0"}`, "at least 1"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 gssencmode=require"}`, "gssencmode in dsn"},
		{"", `{"driver":"postgres","dsn":"host=127.0.0.1 sslcrl=secret"}`, "libpq"},
		{"query", `{"query":" "}`, "must hold a statement"},
		{"query", `{"query":"begin;"}`, "transaction"},
		{"query", `{"query":"START TRANSACTION READ ONLY"}`, "transaction"},
	} {
		found := p.Validate(sdktest.Call{Action: c.action, Constants: c.constants}).GetDiagnostics()
		if len(found) != 1 || !strings.Contains(found[0].Detail, c.want) || strings.Contains(found[0].Detail, "secret") {
			t.Errorf("%s gave %v", c.constants, found)
		}
	}
}
