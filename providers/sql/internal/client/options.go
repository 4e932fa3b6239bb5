package client

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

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

// choice returns "" if the option is not given.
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
