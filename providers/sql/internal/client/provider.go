// Package client runs one statement at a time on PostgreSQL or MySQL, with its
// parameters bound, and turns the rows into JSON.
//
// It uses the drivers' connections directly, as database/sql would send a
// statement again when a connection breaks.
package client

import (
	"context"
	"errors"
	"sync"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
	"github.com/simload/simload/providers/internal/release"
)

type settings struct {
	_              struct{}           `doc:"Runs statements on one PostgreSQL or MySQL database."`
	Driver         driverName         `sim:"driver,required" doc:"Either postgres, or mysql, which is also for MariaDB."`
	DSN            string             `sim:"dsn,required,sensitive" doc:"Where the database is and who logs in, in the driver's own form."`
	MaxConnections limit              `sim:"max_connections" default:"10" doc:"The most connections for an agent; further queries wait."`
	MaxReplyBytes  network.ReplyLimit `sim:"max_reply_bytes" default:"10485760" doc:"The largest that result.rows may be, as JSON."`
	TLS            *network.TLS       `sim:"tls,block" doc:"Requires TLS with these settings, in place of what dsn says about it."`
}

func (s *settings) Validate() error {
	_, err := s.database()
	return err
}

// Targets is what the plan shows of dsn.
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

type driverName string

func (d driverName) Validate() error {
	if d != "postgres" && d != "mysql" {
		return errors.New(`must be "postgres" or "mysql"`)
	}
	return nil
}

type limit int32

func (l limit) Validate() error {
	if l < 1 {
		return errors.New("must be at least 1")
	}
	return nil
}

// database is where connections are made to.
type database interface {
	// String is the host and the database's name, and holds no credential.
	String() string
	connect(context.Context) (connection, error)
}

// connection is used by one call at a time.
type connection interface {
	// run returns a *refusal if the database answers with an error.
	run(ctx context.Context, q *query, effects sessionEffects, rows *table) (affected int64, err error)
	// reusable reports whether the last statement left the connection open, and outside any transaction.
	reusable() bool
	// alive reports whether the server has kept an idle connection open. It sends nothing.
	alive(context.Context) bool
	// close also stops a statement that was cut short, at the server.
	close(context.Context)
}

// Provider declares the sql provider.
func Provider() *sdk.Provider[*Client] {
	p := sdk.New("sql", release.Version, configure)
	sdk.Action(p, "query", (*Client).query)
	return p
}

// Client runs statements under one set of settings.
type Client struct {
	*pool
	maxReplyBytes int
	// effects holds the sessionEffects of each statement. A query is constant, so they are few.
	effects sync.Map
}

func configure(_ context.Context, s settings) (*Client, error) {
	db, err := s.database()
	if err != nil {
		return nil, err
	}
	return &Client{pool: &pool{database: db, places: make(chan struct{}, s.MaxConnections)}, maxReplyBytes: int(s.MaxReplyBytes)}, nil
}

func (c *Client) effectsOf(text statement) sessionEffects {
	effects, known := c.effects.Load(text)
	if !known {
		effects = effectsOf(text)
		c.effects.Store(text, effects)
	}
	return effects.(sessionEffects)
}
