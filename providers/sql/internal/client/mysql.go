package client

import (
	"context"
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
)

// maxPrepared bounds the statements that a connection keeps at the server.
const maxPrepared = 64

type mySQL struct {
	connector     driver.Connector
	address, name string
	pool          poolOptions
	readTimeout   time.Duration
	// rejectReadOnly says that a connection is closed once it proves to be read-only, as after a failover.
	rejectReadOnly bool
}

func (m *mySQL) String() string { return "mysql://" + m.address + "/" + m.name }

func (m *mySQL) poolOptions() poolOptions { return m.pool }

// mySQLDriver is the part of the driver's connection that the provider uses.
type mySQLDriver interface {
	driver.ConnPrepareContext
	driver.QueryerContext
	driver.ExecerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
	io.Closer
}

type mySQLConnection struct {
	*mySQL
	conn             mySQLDriver
	meter            traffic.Meter
	status           reflect.Value // the driver's unexported serverStatus flags
	prepared         map[statement]driver.Stmt
	placeholderCache map[statement][]placeholder
	maxScale         int // the most decimal places that the server's DECIMAL type allows
	// id is the connection's id on server, which may be one of several servers behind a load balancer.
	server    string
	id        uint64
	abandoned bool // a statement was given up on, and may still be running at the server
	unfit     bool // the connection may be inside a transaction, or is otherwise unfit for the next statement
}

func (m *mySQL) connect(ctx context.Context) (connection, error) {
	c, err := m.open(ctx)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, mysql.ErrNoTLS) {
		return nil, network.ClassifyHandshake(err, m.address)
	} else if err != nil {
		return nil, m.classify(err)
	}
	countBytes(c.conn, &c.meter)
	return c, nil
}

// countBytes makes a connection count in meter. It wraps the driver's unexported net.Conn, since the dialer that the
// driver lets a program set lies below TLS.
func countBytes(conn mySQLDriver, meter *traffic.Meter) {
	stream := (*net.Conn)(reflect.ValueOf(conn).Elem().FieldByName("netConn").Addr().UnsafePointer())
	*stream = traffic.Conn{Conn: *stream, Meter: meter}
}

func (m *mySQL) open(ctx context.Context) (*mySQLConnection, error) {
	conn, err := m.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &mySQLConnection{
		mySQL: m, conn: conn.(mySQLDriver), prepared: map[statement]driver.Stmt{},
		placeholderCache: map[statement][]placeholder{},
	}
	c.status = statusField(c.conn)
	identity, err := c.queryString(ctx, "SELECT CONCAT(CONNECTION_ID(), ' ', @@hostname, ':', @@port, ' ', @@version)")
	if err == nil {
		id, server, _ := strings.Cut(identity, " ")
		c.server, c.maxScale = server, maxMySQLScale
		if strings.Contains(server, "MariaDB") {
			c.maxScale = maxMariaDBScale
		}
		c.id, err = strconv.ParseUint(id, 10, 64)
	}
	if err == nil {
		err = c.reset(ctx) // the server's own settings may switch autocommit off
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// queryString runs one of the provider's own queries, whose result is a single string.
func (c *mySQLConnection) queryString(ctx context.Context, text string) (string, error) {
	rows, err := c.conn.QueryContext(ctx, text, nil)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	answer, _ := row[0].([]byte)
	return string(answer), err
}

func (m *mySQL) classify(err error) error {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		code := string(answer.SQLState[:])
		if answer.SQLState == [5]byte{} {
			code = "HY000"
		}
		return &serverError{code, answer.Message}
	}
	if errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, driver.ErrBadConn) {
		err = io.EOF
	}
	return network.Classify(err, m.address)
}

func (c *mySQLConnection) run(ctx context.Context, q *query, effects sessionEffects,
	rows *rowWriter) (affected int64, err error) {
	began := time.Now()
	stmt, err := c.prepare(ctx, c.castDecimals(q))
	if err == nil && stmt.NumInput() != len(q.Args) {
		return 0, exchange.Errorf("invalid_argument", "the query has %d parameters, but args has %d values", stmt.NumInput(),
			len(q.Args))
	}
	if err == nil {
		if err := sdk.Ready(ctx); err != nil {
			return 0, err
		}
		affected, err = c.execute(ctx, stmt, bind(q.Args), rows)
	}
	sdk.StopClock(ctx)
	// The driver reports its readTimeout as a broken connection.
	timedOut := c.readTimeout > 0 && errors.Is(err, mysql.ErrInvalidConn) && time.Since(began) >= c.readTimeout
	if timedOut {
		err = os.ErrDeadlineExceeded
	}
	c.abandoned = timedOut || err != nil && ctx.Err() != nil
	return affected, c.cleanUp(ctx, effects, err)
}

func (c *mySQLConnection) prepare(ctx context.Context, text statement) (driver.Stmt, error) {
	if stmt := c.prepared[text]; stmt != nil {
		return stmt, nil
	}
	for other, stmt := range c.prepared {
		if len(c.prepared) >= maxPrepared {
			stmt.Close()
			delete(c.prepared, other)
		}
	}
	stmt, err := c.conn.PrepareContext(ctx, string(text))
	if err == nil {
		c.prepared[text] = stmt
	}
	return stmt, err
}

// execute runs a prepared statement. The driver returns either the rows or the number of affected rows, so execute asks
// for whichever the configuration reads, and makes a second query if it reads both.
func (c *mySQLConnection) execute(ctx context.Context, stmt driver.Stmt, args []driver.NamedValue,
	into *rowWriter) (int64, error) {
	wantsAffected := sdk.Wants(ctx, "rows_affected") || sdk.Tracing(ctx)
	if wantsAffected && !into.keep && !sdk.Wants(ctx, "row_count") {
		outcome, err := stmt.(driver.StmtExecContext).ExecContext(ctx, args)
		if err != nil {
			return 0, err
		}
		return outcome.RowsAffected()
	}
	rows, err := stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
	if err != nil {
		return 0, err
	}
	hasColumns := len(rows.Columns()) > 0
	err = errors.Join(readRows(rows.(mySQLRows), into), rows.Close())
	if err != nil || hasColumns || !wantsAffected {
		return 0, err
	}
	sdk.StopClock(ctx)
	count, err := c.queryString(ctx, "SELECT CONCAT(GREATEST(ROW_COUNT(), 0))")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(count, 10, 64)
}

func (c *mySQLConnection) reusable() bool                 { return !c.abandoned && !c.unfit && c.conn.IsValid() }
func (c *mySQLConnection) alive(ctx context.Context) bool { return c.conn.ResetSession(ctx) == nil }

func (c *mySQLConnection) ping(ctx context.Context) error { return c.conn.Ping(ctx) }

func (c *mySQLConnection) takeBytes() traffic.Bytes { return c.meter.Take() }

// close kills an abandoned statement from a second connection, as the server keeps running it after its client is gone.
func (c *mySQLConnection) close(ctx context.Context) {
	c.conn.Close()
	if !c.abandoned {
		return
	}
	other, err := c.open(ctx)
	if err != nil {
		return
	}
	defer other.conn.Close()
	if other.server == c.server {
		_, _ = other.conn.ExecContext(ctx, fmt.Sprint("KILL ", c.id), nil) // it may have ended by itself
	}
}

// errMySQLDSN replaces the driver's error, which may quote the password.
var errMySQLDSN = errors.New(`dsn must be like "user:password@tcp(127.0.0.1:3306)/shop", with only options that the ` +
	`Go MySQL driver accepts, each as name=value`)

// removedOption matches an option that makes the driver panic.
var removedOption = regexp.MustCompile(`[?&]strict=`)

func newMySQL(dsn string, tlsBlock *network.TLS) (database, error) {
	if dsn == "" || removedOption.MatchString(dsn) || hasBareOption(dsn) {
		return nil, errMySQLDSN
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil || !strings.HasPrefix(config.Net, "tcp") && config.Net != "unix" {
		return nil, errMySQLDSN
	}
	o := dsnOptions{params: config.Params}
	m := &mySQL{
		address: config.Addr, name: config.DBName, pool: o.pool(),
		readTimeout: config.ReadTimeout, rejectReadOnly: config.RejectReadOnly,
	}
	for name, value := range config.Params {
		off := slices.Contains([]string{"0", "off", "false"}, strings.ToLower(strings.Trim(value, `'"`)))
		if strings.EqualFold(name, "autocommit") && off {
			o.reject("autocommit", "cannot be off, as clients share connections and each statement commits by itself")
		}
	}
	if o.err != nil {
		return nil, o.err
	}
	// The driver's own rejectReadOnly would hide the server's error.
	config.RejectReadOnly = false
	config.InterpolateParams, config.MultiStatements, config.AllowAllFiles = false, false, false
	config.ParseTime, config.Logger = true, &mysql.NopLogger{}
	if !strings.Contains(config.ConnectionAttributes, "program_name:") {
		config.ConnectionAttributes += ",program_name:simload"
	}
	if tlsBlock != nil {
		host, _, _ := net.SplitHostPort(config.Addr)
		if config.TLS, err = tlsBlock.ConfigFor(host); err != nil {
			return nil, err
		}
		config.AllowFallbackToPlaintext = false
	}
	if m.connector, err = mysql.NewConnector(config); err != nil {
		return nil, errMySQLDSN
	}
	return m, nil
}

// hasBareOption finds an option with no value, such as ?tls, which the driver would skip.
func hasBareOption(dsn string) bool {
	_, query, _ := strings.Cut(dsn[strings.LastIndex(dsn, "/")+1:], "?")
	return slices.ContainsFunc(strings.Split(query, "&"), func(option string) bool {
		return option != "" && !strings.Contains(option, "=")
	})
}

// serverStatus holds the flags that the server sends with every response except an error.
type serverStatus uint16

const (
	statusInTransaction      serverStatus = 0x0001
	statusAutocommit         serverStatus = 0x0002
	statusNoBackslashEscapes serverStatus = 0x0200
)

// readOnlyErrors are the error numbers that the driver's option rejectReadOnly reacts to.
var readOnlyErrors = []uint16{1290, 1792, 1836}

// lockedErrors show that the connection holds table locks, which a procedure can take in dynamic SQL.
var lockedErrors = []uint16{1099, 1100, 1192}

var errNotReset = errors.New("the server keeps a transaction open, or autocommit off")

// statusField finds the flags in the driver's connection, which does not export them. Asking the server would add a
// statement to every action, and MySQL has no variable for an open transaction.
func statusField(conn mySQLDriver) reflect.Value {
	return reflect.ValueOf(conn).Elem().FieldByName("status")
}

func (c *mySQLConnection) hasStatus(flag serverStatus) bool { return c.status.Uint()&uint64(flag) != 0 }

// cleanUp undoes any transaction or setting left by a statement that ended with err. It returns the action's error.
func (c *mySQLConnection) cleanUp(ctx context.Context, effects sessionEffects, err error) error {
	if err != nil {
		answer, answered := errors.AsType[*mysql.MySQLError](err)
		c.unfit = !answered || slices.Contains(lockedErrors, answer.Number) ||
			c.rejectReadOnly && slices.Contains(readOnlyErrors, answer.Number)
		if !c.unfit {
			c.unfit = c.resetAfterError(ctx) != nil
		}
		return c.classify(err)
	}
	switch {
	case c.hasStatus(statusInTransaction):
		err = errOpenTransaction
	case effects.locksTables, effects.setsVariables && !c.hasStatus(statusAutocommit):
		err = errSpansActions
	}
	c.unfit = c.reset(ctx) != nil
	return err
}

// resetAfterError pings first to refresh the status flags, which an error response does not carry.
func (c *mySQLConnection) resetAfterError(ctx context.Context) error {
	if err := c.ping(ctx); err != nil {
		return err
	}
	return c.reset(ctx)
}

// reset leaves the connection outside any transaction, with autocommit on. It sends nothing if that holds already.
func (c *mySQLConnection) reset(ctx context.Context) error {
	// The rollback comes first, as switching autocommit on would commit. It fails in an XA transaction.
	if c.hasStatus(statusInTransaction) {
		if _, err := c.conn.ExecContext(ctx, "ROLLBACK AND NO CHAIN NO RELEASE", nil); err != nil {
			return err
		}
	}
	if !c.hasStatus(statusAutocommit) {
		if _, err := c.conn.ExecContext(ctx, "SET autocommit = 1", nil); err != nil {
			return err
		}
	}
	if c.hasStatus(statusInTransaction) || !c.hasStatus(statusAutocommit) {
		return errNotReset
	}
	return nil
}
