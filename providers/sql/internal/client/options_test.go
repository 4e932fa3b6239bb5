//go:build unix

package client

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/dbtest"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// inDatabase returns the same server with a new database, whose connections the returned function waits for.
func (d *dialect) inDatabase(t *testing.T, name, options string) (*dialect, func(open int)) {
	d.Exec(t, "CREATE DATABASE "+name)
	other := d.with(options)
	count := "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND datname = '" + name + "'"
	other.DSN = strings.NewReplacer("/postgres?", "/"+name+"?", "/shop?", "/"+name+"?").Replace(other.DSN)
	if d.Driver == "mysql" {
		count = "SELECT count(*) FROM information_schema.processlist WHERE db = '" + name + "'"
	}
	return other, func(open int) {
		t.Helper()
		for began := time.Now(); d.QueryInt(t, count) != open; time.Sleep(5 * time.Millisecond) {
			if time.Since(began) > 20*time.Second {
				t.Fatalf("with %s the server has %d connections, want %d", options, d.QueryInt(t, count), open)
			}
		}
	}
}

func (d *dialect) testPoolOptions(t *testing.T) {
	for i, c := range []struct {
		options, settings string
		open              int
	}{
		{"pool_min_conns=3", "", 3},
		{"pool_min_idle_conns=20&pool_max_conns=12", "", 12},
		{"pool_min_conns=20&pool_max_conns=4", `,"max_connections":2`, 2},
		{"pool_min_conns=20&pool_max_conns=2", `,"max_connections":4`, 2},
		{"pool_max_conn_idle_time=1ms&pool_health_check_period=5ms", "", 0},
		{"pool_max_conn_lifetime=1ms&pool_max_conn_lifetime_jitter=1ms&pool_health_check_period=5ms", "", 0},
	} {
		other, await := d.inDatabase(t, fmt.Sprint("pool", i), c.options)
		p := other.start(t, c.settings)
		want(t, p.Do(d.call("SELECT 1", "")), "", "00000")
		await(c.open)
		p.Halt()
		await(0)
	}

	brief := d.with("pool_max_conn_lifetime=1ns").start(t, "")
	if first := brief.Do(d.call(d.own, "")); string(first.Result) == string(brief.Do(d.call(d.own, "")).Result) {
		t.Errorf("a connection outlived its lifetime: %v", first)
	}

	// No ping is answered in a nanosecond.
	patient, hasty := d.with("pool_ping_timeout=20s").start(t, ""), d.with("pool_ping_timeout=1ns").start(t, "")
	own := func(p *sdktest.Provider) string { return string(p.Do(d.call(d.own, "")).Result) }
	kept, replaced := own(patient), own(hasty)
	time.Sleep(checkAfter)
	if own(patient) != kept || own(hasty) == replaced {
		t.Error("only the connection whose ping timed out should be replaced")
	}
}

func (d *dialect) testExecModes(t *testing.T) {
	host, port, _ := net.SplitHostPort(d.Address)
	keywords := fmt.Sprintf("host=%s port=%s user=ada password=%s dbname=postgres pool_max_conns=1 gssencmode=disable ",
		host, port, dbtest.Password)
	for options, prepared := range map[string]int{
		"default_query_exec_mode=exec statement_cache_capacity=5":             0,
		"default_query_exec_mode=simple_protocol":                             0,
		"default_query_exec_mode=describe_exec":                               0,
		"default_query_exec_mode=cache_describe description_cache_capacity=1": 0,
		"statement_cache_capacity=0 description_cache_capacity=0":             0,
		"default_query_exec_mode=cache_statement":                             3,
		"statement_cache_capacity=2":                                          2,
	} {
		d.Exec(t, "DROP TABLE IF EXISTS modes; CREATE TABLE modes AS SELECT 1.5 AS a")
		p := (&dialect{Server: &dbtest.Server{Driver: d.Driver, DSN: keywords + options}}).start(t, "")
		read := d.call("SELECT * FROM modes WHERE a < ?", "1.50000000000000000001")
		for range 2 {
			want(t, p.Do(read), "", `[{"a":1.5}]`)
			want(t, p.Do(d.call("UPDATE modes SET a = a", "")), "", `"rows_affected":1`)
			want(t, p.Do(d.call("SELECT nothing", "")), "sqlstate_42703", "nothing")
		}
		want(t, p.Do(d.call("SELECT count(*) FROM pg_prepared_statements", "")), "", fmt.Sprintf(`[{"count":%d}]`, prepared))
		d.Exec(t, "ALTER TABLE modes ADD b INT")
		p.Do(read) // a prepared statement fails once
		want(t, p.Do(read), "", `[{"a":1.5,"b":null}]`)
		p.Halt()
	}
}

func (d *dialect) testMySQLOptions(t *testing.T) {
	p := d.with("readTimeout=1s").start(t, "")
	want(t, p.Do(d.call(d.sleep, "")), "timeout", d.Address)
	d.await(t, 0)

	p = d.with("rejectReadOnly=true&tx_read_only=1").start(t, "")
	before := string(p.Do(d.call(d.own, "")).Result)
	want(t, p.Do(d.call("DELETE FROM notes", "")), "sqlstate_25006", "READ ONLY")
	if string(p.Do(d.call(d.own, "")).Result) == before {
		t.Error("a read-only connection was used again")
	}

	p = d.with(
		"autocommit=true&compress=true&clientFoundRows=true&columnsWithAlias=true&"+
			"checkConnLiveness=false&timeout=20s&time_zone='%2B02:00'").start(t, "")
	want(t, p.Do(d.call("UPDATE notes SET id = id WHERE id = 2", "")), "", `"rows_affected":1`)
	want(t, p.Do(d.call("SELECT n.id, @@time_zone AS zone FROM notes n WHERE id = 2", "")), "",
		`[{"n.id":2,"zone":"+02:00"}]`)
}
