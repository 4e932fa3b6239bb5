// Package client implements the sql provider. It runs one statement at a time on PostgreSQL or MySQL, with bound
// parameters, and converts the rows to JSON.
//
// It uses the drivers' connections directly, as database/sql would send a statement again when a connection breaks.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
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
	// takeBytes returns the bytes since it was last called, or since the login. They are counted inside any TLS.
	takeBytes() traffic.Bytes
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
	url           string // the database's, for samples
	maxReplyBytes int
	// effects caches what each statement may leave behind on a connection. A query must be constant, so there are few.
	effects sync.Map
}

func configure(_ context.Context, s settings) (*Client, error) {
	db, err := s.database()
	if err != nil {
		return nil, err
	}
	options := db.poolOptions()
	options.maxOpen = s.maxConnections(options.maxOpen)
	return &Client{connPool: newPool(db, options), url: db.String(), maxReplyBytes: int(s.MaxReplyBytes)}, nil
}

func (c *Client) effectsOf(text statement) sessionEffects {
	effects, known := c.effects.Load(text)
	if !known {
		effects = effectsOf(text)
		c.effects.Store(text, effects)
	}
	return effects.(sessionEffects)
}

// dsnOptions removes the client-side options from a DSN's parameters, since the driver sends the rest to the server.
// Its errors quote no value, as a DSN is sensitive.
type dsnOptions struct {
	params map[string]string
	err    error
}

func (o *dsnOptions) reject(name, reason string) {
	o.err = errors.Join(o.err, fmt.Errorf("%s in dsn %s", name, reason))
}

func (o *dsnOptions) take(name string) (text string, given bool) {
	text, given = o.params[name]
	delete(o.params, name)
	return text, given
}

func (o *dsnOptions) count(name string, minimum, fallback int) int {
	text, given := o.take(name)
	if !given {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < minimum {
		o.reject(name, fmt.Sprint("must be a whole number of at least ", minimum))
	}
	return int(n)
}

func (o *dsnOptions) duration(name string, fallback time.Duration) time.Duration {
	text, given := o.take(name)
	if !given {
		return fallback
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		o.reject(name, "must be a duration such as 30s")
	}
	return d
}

// choice removes an option that must have one of the allowed values, and returns it, or "" if it is not given.
func (o *dsnOptions) choice(name string, allowed ...string) string {
	text, given := o.take(name)
	if given && !slices.Contains(allowed, text) {
		o.reject(name, "must be one of: "+strings.Join(allowed, ", "))
	}
	return text
}

// poolOptions are the pool_* options of a DSN, as pgxpool defines them. Zero means no limit.
type poolOptions struct {
	maxOpen, minOpen, minIdle  int
	lifetime, jitter, idleTime time.Duration
	checkPeriod, pingTimeout   time.Duration
}

func (o *dsnOptions) pool() poolOptions {
	p := poolOptions{
		maxOpen:     o.count("pool_max_conns", 1, 0),
		minOpen:     o.count("pool_min_conns", 0, 0),
		minIdle:     o.count("pool_min_idle_conns", 0, 0),
		jitter:      o.duration("pool_max_conn_lifetime_jitter", 0),
		idleTime:    o.duration("pool_max_conn_idle_time", 0),
		checkPeriod: o.duration("pool_health_check_period", time.Minute),
		pingTimeout: o.duration("pool_ping_timeout", 0),
	}
	if p.jitter > 0 {
		p.lifetime = time.Hour // pgx's default, as the jitter would otherwise do nothing
	}
	p.lifetime = o.duration("pool_max_conn_lifetime", p.lifetime)
	if p.checkPeriod == 0 && o.err == nil {
		o.reject("pool_health_check_period", "must be longer than 0s")
	}
	for _, name := range slices.Sorted(maps.Keys(o.params)) {
		if strings.HasPrefix(name, "pool_") {
			o.reject(name, "is not one of pgx's pool options")
		}
	}
	return p
}
