package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/traffic"
)

// errPostgresDSN replaces the driver's error, which may quote the password.
var errPostgresDSN = errors.New(
	`dsn must be like "postgres://user:password@127.0.0.1:5432/shop", with any @ / ? # or % in the password escaped, ` +
		`or like "host=127.0.0.1 user=ada dbname=shop", and any file that it names must exist`)

// checkAfter is how long a connection must be idle before it is checked for a close, which takes a millisecond.
const checkAfter = time.Second

const txIdle = 'I' // the server's status outside a transaction

type postgres struct {
	config *pgconn.Config
	hosts  string
	pool   poolOptions
	mode   execMode
}

func newPostgres(dsn string, tlsBlock *network.TLS) (database, error) {
	config, err := pgconn.ParseConfig(dsn)
	// A host or database name with an @ is probably the end of an unescaped password.
	if err != nil || strings.TrimSpace(dsn) == "" || strings.Contains(config.Host+config.Database, "@") {
		return nil, errPostgresDSN
	}
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	var hosts []string
	for _, host := range append([]*pgconn.FallbackConfig{first}, config.Fallbacks...) {
		hosts = append(hosts, net.JoinHostPort(host.Host, strconv.Itoa(int(host.Port))))
		if tlsBlock != nil {
			if host.TLSConfig, err = tlsBlock.ConfigFor(host.Host); err != nil {
				return nil, err
			}
		}
	}
	config.TLSConfig = first.TLSConfig
	config.RuntimeParams["client_encoding"] = "UTF8"
	o := dsnOptions{params: config.RuntimeParams}
	fallbackName, _ := o.take("fallback_application_name")
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], fallbackName, "simload")
	o.checkLibpq()
	p := &postgres{config: config, hosts: strings.Join(slices.Compact(hosts), ","), pool: o.pool(), mode: o.execMode()}
	if o.err != nil {
		return nil, o.err
	}
	return p, nil
}

func (p *postgres) poolOptions() poolOptions { return p.pool }

func (p *postgres) String() string { return "postgres://" + p.hosts + "/" + p.config.Database }

func (p *postgres) connect(ctx context.Context) (connection, error) {
	config, meter := *p.config, new(traffic.Meter)
	config.BuildFrontend = func(in io.Reader, out io.Writer) *pgproto3.Frontend {
		counted := traffic.Stream{In: in, Out: out, Meter: meter}
		return pgproto3.NewFrontend(counted, counted)
	}
	conn, err := pgconn.ConnectConfig(ctx, &config)
	if err == nil {
		meter.Take() // the login is not counted, as it cannot be for MySQL
		return &postgresConnection{
			postgres: p, conn: conn, meter: meter, types: pgtype.NewMap(), lastUsed: time.Now(),
			described: map[statement]*pgconn.StatementDescription{},
		}, nil
	}
	// The driver has no error type for a TLS failure.
	text := err.Error()
	if strings.Contains(text, "tls error") && !strings.Contains(text, "SQLSTATE") || strings.Contains(text, "x509: ") {
		return nil, network.ClassifyHandshake(errors.Unwrap(err), p.hosts)
	}
	return nil, p.classify(err)
}

func (p *postgres) classify(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return &serverError{answer.Code, answer.Message}
	}
	if errors.Is(err, pgconn.ErrConnClosed) {
		err = io.EOF
	}
	return network.Classify(err, p.hosts)
}

type postgresConnection struct {
	*postgres
	conn      *pgconn.PgConn
	meter     *traffic.Meter
	types     *pgtype.Map
	lastUsed  time.Time
	described map[statement]*pgconn.StatementDescription
}

// run sends parameters as text, for the server to read as the types that the statement needs.
func (c *postgresConnection) run(ctx context.Context, q *query, _ sessionEffects, rows *rowWriter) (int64, error) {
	values := make([][]byte, len(q.Args))
	for i, arg := range q.Args {
		if value := gjson.Parse(string(arg)); value.Type == gjson.String {
			values[i] = append([]byte{}, value.Str...)
		} else if value.Type != gjson.Null {
			values[i] = []byte(value.Raw)
		}
	}
	reader, err := c.send(ctx, q.Text, values)
	if err != nil {
		return 0, err
	}
	var columns []string
	for _, field := range reader.FieldDescriptions() {
		columns = append(columns, field.Name)
	}
	for reader.NextRow() {
		rows.add(columns, func(dst []byte, i int) []byte {
			return c.appendCell(dst, reader.FieldDescriptions()[i].DataTypeOID, reader.Values()[i])
		})
	}
	tag, err := reader.Close()
	c.lastUsed = time.Now()
	if isStale(err) {
		sdk.StopClock(ctx)
		_ = c.forget(ctx, q.Text) // report the statement's own error instead
	}
	switch {
	case err != nil:
		return 0, c.classify(err)
	case c.conn.TxStatus() != txIdle:
		return 0, errOpenTransaction
	case tag.Select():
		return 0, nil
	}
	return tag.RowsAffected(), nil
}

func (c *postgresConnection) appendCell(dst []byte, kind uint32, text []byte) []byte {
	if text == nil {
		return append(dst, "null"...)
	}
	switch kind {
	case pgtype.BoolOID:
		return strconv.AppendBool(dst, string(text) == "t")
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID,
		pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID:
		return appendValue(dst, text)
	case pgtype.ByteaOID:
		var content []byte
		if c.types.Scan(kind, pgtype.TextFormatCode, text, &content) == nil {
			return appendBytes(dst, content)
		}
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		var t time.Time
		if c.types.Scan(kind, pgtype.TextFormatCode, text, &t) == nil { // this fails for infinity
			return appendTime(dst, t.UTC(), time.RFC3339Nano)
		}
	}
	return appendText(dst, text)
}

func (c *postgresConnection) reusable() bool {
	return !c.conn.IsClosed() && c.conn.TxStatus() == txIdle
}

func (c *postgresConnection) alive(context.Context) bool {
	//nolint:staticcheck // Ping would send a statement that no metric counts
	return time.Since(c.lastUsed) < checkAfter || c.conn.CheckConn() == nil
}

func (c *postgresConnection) ping(ctx context.Context) error { return c.conn.Ping(ctx) }

func (c *postgresConnection) takeBytes() traffic.Bytes { return c.meter.Take() }

// close waits for the cancel request that the driver sends when a statement's context ends.
func (c *postgresConnection) close(ctx context.Context) {
	_ = c.conn.Close(ctx)
	select {
	case <-c.conn.CleanupDone():
	case <-ctx.Done():
	}
}

// libpqOnly are the options of PostgreSQL's C library that the Go driver, pgx, lacks, and would send on as settings.
var libpqOnly = []string{
	"gssdelegation", "gsslib", "hostaddr", "keepalives", "keepalives_count", "keepalives_idle", "keepalives_interval",
	"oauth_client_id", "oauth_client_secret", "oauth_issuer", "oauth_scope", "requirepeer", "requiressl",
	"scram_client_key", "scram_server_key",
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
	// describes has the server parse and describe the statement first. named also keeps it there, prepared.
	describes, named bool
	capacity         int // how many descriptions a connection keeps
}

const defaultCacheCapacity = 512

func (o *dsnOptions) execMode() execMode {
	mode := o.choice("default_query_exec_mode", "cache_statement", "cache_describe", "describe_exec", "exec",
		"simple_protocol")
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
	// The mode simple_protocol would put the values into the statement's text, so it is treated as the mode exec. Both
	// keep nothing at the server, which is what a connection pooler such as PgBouncer needs.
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

// isStale reports whether an error may be due to a description that a schema change or a DEALLOCATE made obsolete. The
// codes are feature_not_supported, invalid_sql_statement_name, and the class of syntax and access errors.
func isStale(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (answer.Code == "0A000" || answer.Code == "26000" || strings.HasPrefix(answer.Code, "42"))
}
