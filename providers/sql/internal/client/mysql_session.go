package client

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/go-sql-driver/mysql"
)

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

func (c *mySQLConnection) has(flag serverStatus) bool { return c.status.Uint()&uint64(flag) != 0 }

// cleanUp undoes any transaction or setting that a statement left behind. It takes the statement's error, and returns
// the action's.
func (c *mySQLConnection) cleanUp(ctx context.Context, effects sessionEffects, err error) error {
	if err != nil {
		answer, answered := errors.AsType[*mysql.MySQLError](err)
		c.dirty = !answered || slices.Contains(lockedErrors, answer.Number) ||
			c.rejectReadOnly && slices.Contains(readOnlyErrors, answer.Number)
		if !c.dirty {
			c.dirty = c.resetAfterError(ctx) != nil
		}
		return c.classify(err)
	}
	switch {
	case c.has(statusInTransaction):
		err = errOpenTransaction
	case effects.locksTables, effects.setsVariables && !c.has(statusAutocommit):
		err = errSpansActions
	}
	c.dirty = c.reset(ctx) != nil
	return err
}

// resetAfterError pings first, as an error carries no flags.
func (c *mySQLConnection) resetAfterError(ctx context.Context) error {
	if err := c.ping(ctx); err != nil {
		return err
	}
	return c.reset(ctx)
}

// reset leaves the connection outside any transaction, with autocommit on. It sends nothing if that holds already.
func (c *mySQLConnection) reset(ctx context.Context) error {
	// The rollback comes first, as switching autocommit on would commit. It fails in an XA transaction.
	if c.has(statusInTransaction) {
		if _, err := c.conn.ExecContext(ctx, "ROLLBACK AND NO CHAIN NO RELEASE", nil); err != nil {
			return err
		}
	}
	if !c.has(statusAutocommit) {
		if _, err := c.conn.ExecContext(ctx, "SET autocommit = 1", nil); err != nil {
			return err
		}
	}
	if c.has(statusInTransaction) || !c.has(statusAutocommit) {
		return errNotReset
	}
	return nil
}
