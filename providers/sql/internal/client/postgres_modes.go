package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/simload/simload/plugins/sdk"
)

// libpqOnly are the options of libpq that pgx does not have, and would send to the server as settings.
var libpqOnly = []string{
	"gssdelegation", "gsslib", "hostaddr", "keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval",
	"oauth_client_id", "oauth_client_secret", "oauth_issuer", "oauth_scope", "requirepeer", "requiressl", "scram_client_key", "scram_server_key",
	"ssl", "ssl_max_protocol_version", "ssl_min_protocol_version", "sslcrl", "sslcrldir", "sslkeylogfile",
}

// checkLibpq rejects the options of libpq that pgx lacks, except for values that match what pgx does anyway.
func (o *dsnOptions) checkLibpq() {
	o.choice("gssencmode", "disable", "prefer")
	o.choice("load_balance_hosts", "disable")
	o.choice("sslcompression", "0")
	for _, name := range libpqOnly {
		if _, given := o.take(name); given {
			o.reject(name, "is an option of libpq that simload's driver, pgx, does not have; leave it out")
		}
	}
}

// execMode is how statements are sent. Its zero value parses and runs each in one round trip.
type execMode struct {
	// describes says that the server first parses and describes the statement. named says that the server also keeps it as
	// a prepared statement.
	describes, named bool
	// capacity is how many descriptions a connection keeps.
	capacity int
}

const defaultCacheCapacity = 512

func (o *dsnOptions) execMode() execMode {
	mode := o.choice("default_query_exec_mode", "cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol")
	statements := o.count("statement_cache_capacity", 0, -1)
	descriptions := o.count("description_cache_capacity", 0, -1)
	if statements > 0 {
		mode = cmp.Or(mode, "cache_statement") // pgx's default
	}
	capacity := func(name string, given int) int {
		if given == 0 {
			o.reject(name, "must be at least 1 with default_query_exec_mode="+mode)
		}
		if given < 0 {
			return defaultCacheCapacity
		}
		return given
	}
	switch mode {
	case "cache_statement":
		return execMode{describes: true, named: true, capacity: capacity("statement_cache_capacity", statements)}
	case "cache_describe":
		return execMode{describes: true, capacity: capacity("description_cache_capacity", descriptions)}
	case "describe_exec":
		return execMode{describes: true}
	}
	// simple_protocol would put the values into the statement's text, so exec is used for it. Both keep nothing at the
	// server, which is what a connection pooler needs.
	return execMode{}
}

func (c *postgresConnection) send(ctx context.Context, text statement, values [][]byte) (*pgconn.ResultReader, error) {
	if !c.mode.describes {
		return c.conn.ExecParams(ctx, string(text), values, nil, nil, nil), nil
	}
	described, err := c.describe(ctx, text)
	if err != nil {
		return nil, c.classify(err)
	}
	if err := sdk.Ready(ctx); err != nil {
		return nil, err
	}
	if c.mode.named || c.mode.capacity == 0 {
		return c.conn.ExecPrepared(ctx, described.Name, values, nil, nil), nil
	}
	return c.conn.ExecParams(ctx, string(text), values, described.ParamOIDs, nil, nil), nil
}

func (c *postgresConnection) describe(ctx context.Context, text statement) (*pgconn.StatementDescription, error) {
	if described := c.described[text]; described != nil {
		return described, nil
	}
	for other := range c.described {
		if len(c.described) < c.mode.capacity {
			break
		}
		if err := c.forget(ctx, other); err != nil {
			return nil, err
		}
	}
	name := ""
	if c.mode.named {
		// A pooler may share one session among connections, so the name must be unique.
		name = "simload_" + rand.Text()
	}
	described, err := c.conn.Prepare(ctx, name, string(text), nil)
	if err == nil && c.mode.capacity > 0 {
		c.described[text] = described
	}
	return described, err
}

func (c *postgresConnection) forget(ctx context.Context, text statement) error {
	described := c.described[text]
	delete(c.described, text)
	if described == nil || described.Name == "" {
		return nil
	}
	return c.conn.Deallocate(ctx, described.Name)
}

// isStale reports whether an error may be due to a description that a schema change or a DEALLOCATE made obsolete.
func isStale(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (answer.Code == "0A000" || answer.Code == "26000" || strings.HasPrefix(answer.Code, "42"))
}
