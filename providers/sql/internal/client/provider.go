// Package client implements the sql provider. It runs one statement at a time on PostgreSQL or MySQL, with bound
// parameters, and converts the rows to JSON.
//
// It uses the drivers' connections directly, as database/sql would send a statement again when a connection breaks.
package client

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
)

type settings struct {
	_              struct{}            `doc:"Runs statements on one PostgreSQL or MySQL database."`
	Driver         driverName          `sim:"driver,required" doc:"Either postgres, or mysql, which is also for MariaDB."`
	DSN            string              `sim:"dsn,required,sensitive" doc:"Where the database is and who logs in, in the driver's own form."`
	MaxConnections *connectionLimit    `sim:"max_connections" doc:"The most connections for an agent; further queries wait. If unset, pool_max_conns in dsn, or else 10."`
	MaxReplyBytes  exchange.ReplyLimit `sim:"max_reply_bytes" default:"10485760" doc:"The largest that result.rows may be, as JSON."`
	TLS            *network.TLS        `sim:"tls,block" doc:"Requires TLS with these settings, in place of what dsn says about it."`
}

func (s *settings) Validate() error {
	_, err := s.database()
	return err
}

// Targets returns the part of dsn that the plan shows.
func (s *settings) Targets() []string {
	db, err := s.database()
	if err != nil {
		return nil
	}
	return []string{db.String()}
}

func (s *settings) database() (database, error) {
	if s.Driver == "postgres" {
		return newPostgres(s.DSN, s.TLS)
	}
	return newMySQL(s.DSN, s.TLS)
}

const defaultMaxConnections = 10

// maxConnections returns the lower of max_connections and the limit in dsn. inDSN is 0 if dsn has none.
func (s *settings) maxConnections(inDSN int) int {
	switch {
	case s.MaxConnections == nil:
		return cmp.Or(inDSN, defaultMaxConnections)
	case inDSN == 0:
		return int(*s.MaxConnections)
	}
	return min(inDSN, int(*s.MaxConnections))
}

type driverName string

func (d driverName) Validate() error {
	if d != "postgres" && d != "mysql" {
		return errors.New(`must be "postgres" or "mysql"`)
	}
	return nil
}

type connectionLimit int32

func (l connectionLimit) Validate() error {
	if l < 1 {
		return errors.New("must be at least 1")
	}
	return nil
}

// database opens connections to one PostgreSQL or MySQL database.
type database interface {
	// String returns the host and the database's name, without credentials.
	String() string
	poolOptions() poolOptions
	connect(context.Context) (connection, error)
}

// connection is used by one call at a time.
type connection interface {
	// run returns a *serverError if the database answers with an error.
	run(ctx context.Context, q *query, effects sessionEffects, rows *rowWriter) (affected int64, err error)
	// reusable reports whether the last statement left the connection open, and outside any transaction.
	reusable() bool
	// alive reports whether the server has kept an idle connection open. It sends nothing.
	alive(context.Context) bool
	ping(context.Context) error
	// close also stops, at the server, a statement that was cancelled.
	close(context.Context)
}

// Provider declares the sql provider, with simload's version.
func Provider(version string) *sdk.Provider[*Client] {
	p := sdk.New("sql", version, configure)
	sdk.Action(p, "query", (*Client).query)
	return p
}

// Client runs statements under one set of settings.
type Client struct {
	*connPool
	maxReplyBytes int
	// effects caches the sessionEffects of each statement. A query must be constant, so there are few.
	effects sync.Map
}

func configure(_ context.Context, s settings) (*Client, error) {
	db, err := s.database()
	if err != nil {
		return nil, err
	}
	options := db.poolOptions()
	options.maxOpen = s.maxConnections(options.maxOpen)
	return &Client{connPool: newPool(db, options), maxReplyBytes: int(s.MaxReplyBytes)}, nil
}

func (c *Client) effectsOf(text statement) sessionEffects {
	effects, known := c.effects.Load(text)
	if !known {
		effects = effectsOf(text)
		c.effects.Store(text, effects)
	}
	return effects.(sessionEffects)
}
