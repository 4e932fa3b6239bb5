package importer

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

// connectionHeaders belong to the recording's connection, not to the request.
var connectionHeaders = []string{
	"accept-encoding", "connection", "content-length", "expect", "http2-settings", "keep-alive",
	"proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade",
}

func (c *converter) header(h pair) {
	var v value
	switch name, at := strings.ToLower(h.name), headerSpot(h.name); {
	case strings.HasPrefix(name, ":") || slices.Contains(connectionHeaders, name):
	case name == "authorization":
		v = c.authorization(h.value)
	case name == "cookie":
		v = c.cookies(h.value)
	case name == "origin" || name == "referer":
		v = c.link(at, h.value)
	case name == "user-agent" || name == "content-type" || strings.HasPrefix(name, "accept"):
		v = orPlain(c.replace(at, h.value, c.spansOf(at, h.value, secretsIn(h.value, unsuspected))))
	case strings.HasSuffix(name, "idempotency-key"):
		// Sent again as recorded, it would have the target skip the work.
		if v = c.scalar(at, h.value); v == nil {
			v = expr("uuid()")
		}
	default:
		v = c.orText(at, h.value)
	}
	if v != nil {
		c.current.headers = append(c.current.headers, field{h.name, v})
	}
}

// orPlain returns text if that is all that t has, so that the header can be shared.
func orPlain(t template) value {
	if len(t) == 1 {
		return t[0]
	}
	return t
}

// authorization returns the header's value, or nil if an argument takes its place.
func (c *converter) authorization(s string) value {
	at := headerSpot("Authorization")
	scheme, token, hasScheme := strings.Cut(strings.TrimSpace(s), " ")
	token = strings.TrimSpace(token)
	decoded, err := base64.StdEncoding.DecodeString(token)
	username, password, paired := strings.Cut(string(decoded), ":")
	switch {
	case !hasScheme || !plainWord.MatchString(scheme):
		return c.credential(at, "authorization", s)
	case strings.EqualFold(scheme, "Bearer"):
		c.current.bearer = c.credential(at, "token", token)
	case strings.EqualFold(scheme, "Basic") && err == nil && paired:
		c.basic(username, password)
	default:
		return template{text(scheme + " "), c.credential(at, "authorization", token)}
	}
	return nil
}

// basic hides the username too, which is where some APIs take their key.
func (c *converter) basic(username, password string) {
	at := headerSpot("Authorization")
	c.current.username, c.current.password = c.credential(at, "username", username), c.credential(at, "password", password)
}

// analyticsCookie is written by a script for a third party, and means nothing to the target.
var analyticsCookie = regexp.MustCompile(`^(_ga($|_|t)|_gid$|_gcl_|__utm|_fb[pc]$|_hj|_pk_|_cl[cs]k$|_uet|ajs_|amp_|mp_)`)

// cookies returns those that the client's jar will not hold, or nil.
func (c *converter) cookies(line string) value {
	var own template
	at := headerSpot("Cookie")
	for cookie := range strings.SplitSeq(line, ";") {
		name, content, paired := strings.Cut(strings.TrimSpace(cookie), "=")
		switch setter := c.jar[name]; {
		case setter != nil:
			c.needs = append(c.needs, setter)
		case analyticsCookie.MatchString(name):
			c.note("Left out the cookies of analytics scripts.")
		case paired:
			own = append(own, text("; "), text(name+"="), c.credential(at, "cookie_"+withoutSecrets(name, " "), content))
		case name != "":
			own = append(own, text("; "), c.credential(at, "cookie", name))
		}
	}
	if len(own) == 0 {
		return nil
	}
	return own[1:]
}

// link points an Origin or a Referer at the target, which may check that it does.
func (c *converter) link(at spot, s string) value {
	l, err := locate(s)
	if err != nil {
		return c.freeText(at, s)
	}
	origin := orPlain(c.freeText(at, l.origin()))
	if variable, known := c.hostVariables[l.host]; known {
		origin = cmp.Or(variable, "var.base_url")
	}
	if l.path == "/" && l.query == "" && !strings.HasSuffix(s, "/") {
		return origin
	}
	path := c.path(l.path)
	if l.query != "" {
		path = append(path, text("?"), c.rawQuery(l.path, l.query))
	}
	return template{origin, mapParts(path, escapeTarget, urlEncoded)}
}

// shareHeaders moves to the provider each constant header that all of several requests have.
func (d *draft) shareHeaders() {
	counts := map[pair]int{}
	constant := func(h field) (pair, bool) {
		t, ok := h.value.(text)
		return pair{strings.ToLower(h.name), string(t)}, ok && !strings.EqualFold(h.name, "Content-Type")
	}
	for _, r := range d.requests {
		times := map[string]int{}
		for _, h := range r.headers {
			times[strings.ToLower(h.name)]++
		}
		for _, h := range r.headers {
			if p, ok := constant(h); ok && times[p.name] == 1 {
				counts[p]++
			}
		}
	}
	for i, r := range d.requests {
		r.headers = slices.DeleteFunc(r.headers, func(h field) bool {
			p, ok := constant(h)
			shared := ok && counts[p] == len(d.requests) && counts[p] > 1
			if shared && i == 0 {
				d.headers = append(d.headers, h)
			}
			return shared
		})
	}
}
