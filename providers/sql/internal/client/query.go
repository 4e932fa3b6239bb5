package client

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

type query struct {
	_    struct{}   `doc:"Runs one statement, which commits by itself."`
	Text statement  `sim:"query,required,constant" doc:"Values go in args, so that none can be taken for SQL; the statement has $1, $2 for them in PostgreSQL and ? in MySQL."`
	Args []sdk.JSON `sim:"args" doc:"The parameters' values, in order. They are bound, and never become part of the statement."`
}

type statement string

var opensTransaction = regexp.MustCompile(
	`(?i)^\s*(begin(\s+(work|transaction|isolation|read)\b|\s*;?\s*$)|start\s+transaction\b)`)

func (s statement) Validate() error {
	switch {
	case strings.TrimSpace(string(s)) == "":
		return errors.New("must hold a statement")
	case strings.ContainsRune(string(s), 0):
		return errors.New("must not hold a zero byte")
	case opensTransaction.MatchString(string(s)):
		return errors.New(
			"cannot open a transaction, as clients share connections; put its work in one statement or a stored procedure")
	}
	return nil
}

// verb returns the statement's first word in capitals, such as SELECT. It is empty if the statement starts otherwise.
func (s statement) verb() string {
	text := strings.TrimLeft(string(s), " \t\r\n(")
	end := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	if end >= 0 {
		text = text[:end]
	}
	return strings.ToUpper(text)
}

type result struct {
	Rows         sdk.JSON      `sim:"rows" doc:"A list of objects, keyed by the columns' names."`
	RowCount     int64         `sim:"row_count" doc:"How many rows came back."`
	RowsAffected int64         `sim:"rows_affected" doc:"How many rows were inserted, updated or deleted."`
	SQLState     string        `sim:"sqlstate" doc:"The five-character code of the database's error, or 00000."`
	Message      string        `sim:"error_message" doc:"The text of the database's error, or empty."`
	Connect      time.Duration `sim:"connect,timing" doc:"Connecting and logging in, for queries that opened a connection."`

	BytesSent     int64 `sim:"bytes_sent,counter"`
	BytesReceived int64 `sim:"bytes_received,counter"`
}

// serverError is an error that the database answered with.
type serverError struct{ sqlState, message string }

func (r *serverError) Error() string { return r.message + " (SQLSTATE " + r.sqlState + ")" }

func (c *Client) query(ctx context.Context, q query) (r result, err error) {
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, q.describe(c.database))
	}
	attempt := sdk.Attempt{Method: q.Text.verb(), URL: c.url}
	sdk.Describe(ctx, attempt)
	conn, connectTime, err := c.acquire(ctx)
	if serverErr, ok := errors.AsType[*serverError](err); ok {
		attempt.Reply = serverErr.Error()
		sdk.Describe(ctx, attempt)
		return r, exchange.Errorf("login", "%s refused the login: %w", c.database, serverErr)
	} else if err != nil {
		return r, err
	}
	effects := c.effectsOf(q.Text)
	defer c.release(conn, effects.leavesState)
	if err := sdk.Ready(ctx); err != nil {
		return r, err
	}
	c.requestRefill()
	rows := rowWriter{keep: sdk.Wants(ctx, "rows") || sdk.Tracing(ctx), limit: c.maxReplyBytes}
	r = result{Rows: "[]", SQLState: "00000", Connect: connectTime}
	r.RowsAffected, err = conn.run(ctx, &q, effects, &rows)
	sdk.StopClock(ctx)
	bytes := conn.takeBytes()
	r.BytesSent, r.BytesReceived = bytes.Sent, bytes.Received
	serverErr, refused := errors.AsType[*serverError](err)
	err = r.finish(ctx, &rows, err)
	if refused {
		attempt.Reply = serverErr.Error()
	} else if err == nil && rows.keep {
		attempt.Reply = exchange.WholeCharacters(string(r.Rows))
	}
	if attempt.Reply != "" {
		sdk.Describe(ctx, attempt)
	}
	return r, err
}

func (r *result) finish(ctx context.Context, rows *rowWriter, err error) error {
	if serverErr, ok := errors.AsType[*serverError](err); ok {
		r.SQLState, r.Message = serverErr.sqlState, serverErr.message
		sdk.Trace(ctx, exchange.FormatMessage("< ", "error", serverErr.Error()))
		return exchange.Reject("sqlstate_"+serverErr.sqlState, serverErr.message)
	}
	if err != nil {
		return err
	}
	if rows.isFull() && sdk.Wants(ctx, "rows") {
		return exchange.Errorf("reply_too_large", "the rows are over the limit of %d bytes; select less, raise "+
			"max_reply_bytes, or do not read result.rows", rows.limit)
	}
	r.Rows, r.RowCount = rows.json(), rows.count
	if sdk.Tracing(ctx) {
		label := fmt.Sprintf("%d returned, %d affected", r.RowCount, r.RowsAffected)
		sdk.Trace(ctx, exchange.FormatMessage("< ", label, string(r.Rows)))
	}
	return nil
}

func (q *query) describe(db database) string {
	text := exchange.FormatMessage("> ", db.String(), string(q.Text))
	for i, arg := range q.Args {
		text += exchange.FormatMessage("> ", fmt.Sprint("parameter ", i+1), string(arg))
	}
	return text
}

// These errors fail a statement that the database accepted, because what it began cannot continue in a later action.
var (
	errOpenTransaction = exchange.Errorf("open_transaction", "the statement left a transaction open, so simload ended "+
		"it without a commit; clients share connections, so a statement or a stored procedure must commit its own work")
	errSpansActions = exchange.Errorf("open_transaction", "simload undid the statement, because clients share "+
		"connections and each statement commits by itself; put a transaction's work in one statement or a stored procedure")
)

const lockStatement = `(lock tables?\b|flush\b.*\b(with read lock|for export)\b)`

var (
	makesTemporary = keywords(`\bcreate (or replace )?(global |local )?temp(orary)?\b|\bcreate\b.*\bpg_temp\b|` +
		`\bselect\b.*\binto (global |local )?temp(orary)? `)
	takesLocks     = keywords(`\b` + lockStatement + `|\block instance\b|\bbackup (stage|lock)\b|\bhandler \S+ open\b`)
	startsWithLock = keywords(`^( )?` + lockStatement)
	startsWithSet  = keywords(`^( )?set\b`)
)

// keywords compiles a pattern at its first use. A space in the pattern matches any white space and comments. The
// opening of one of MySQL's executable comments counts as white space.
func keywords(pattern string) func() *regexp.Regexp {
	const separator = `(?:\s|/\*M?!\d*|/\*(?:[^*]|\*+[^*/])*\*+/|(?:--|#)[^\n]*\n)+`
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?is)" + strings.ReplaceAll(pattern, " ", separator))
	})
}

// sessionEffects is what a statement may leave behind on its connection, judged by its text, as no protocol reports it.
type sessionEffects struct {
	// leavesState says that the statement may leave table locks, or a temporary table that would shadow a real one.
	leavesState bool
	// locksTables and setsVariables say that the statement begins by locking tables, or with SET.
	locksTables, setsVariables bool
}

// effectsOf also finds keywords inside string literals, which may be dynamic SQL. A false match costs a new connection.
func effectsOf(text statement) sessionEffects {
	return sessionEffects{
		leavesState:   makesTemporary().MatchString(string(text)) || takesLocks().MatchString(string(text)),
		locksTables:   startsWithLock().MatchString(string(text)),
		setsVariables: startsWithSet().MatchString(string(text)),
	}
}

// rowWriter counts rows and, if keep is set, writes them as JSON until it reaches its limit.
type rowWriter struct {
	keep  bool
	limit int
	count int64
	text  []byte
}

func (w *rowWriter) isFull() bool { return len(w.text)+len("[]") > w.limit && w.count > 0 }

// add adds a row. It calls cell to append the value of each column.
func (w *rowWriter) add(columns []string, cell func(dst []byte, column int) []byte) {
	w.count++
	if !w.keep || w.isFull() && len(w.text) > 0 {
		return
	}
	if w.count > 1 {
		w.text = append(w.text, ',')
	}
	w.text = append(w.text, '{')
	for i, name := range columns {
		if i > 0 {
			w.text = append(w.text, ',')
		}
		w.text = cell(append(gjson.AppendJSONString(w.text, name), ':'), i)
	}
	w.text = append(w.text, '}')
}

func (w *rowWriter) json() sdk.JSON { return sdk.JSON("[" + string(w.text) + "]") }

func appendText(dst, text []byte) []byte { return gjson.AppendJSONString(dst, string(text)) }

// appendValue appends a number or a JSON document verbatim. What is not valid JSON, such as NaN, becomes a string.
func appendValue(dst, text []byte) []byte {
	if gjson.ValidBytes(text) {
		return append(dst, text...)
	}
	return appendText(dst, text)
}

func appendBytes(dst, content []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), content), '"')
}

func appendTime(dst []byte, w time.Time, layout string) []byte {
	return append(w.AppendFormat(append(dst, '"'), layout), '"')
}
