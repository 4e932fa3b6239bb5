package convert

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// connectionHeaders belong to the recording's connection, not to the request.
var connectionHeaders = []string{
	"accept-encoding", "connection", "content-length", "expect", "http2-settings", "keep-alive",
	"proxy-authorization", "proxy-connection", "te", "transfer-encoding", "upgrade",
}

func (c *Converter) convertHeader(h httpmsg.Pair) {
	var v ast.Value
	switch name, at := strings.ToLower(h.Name), secrets.HeaderPosition(h.Name); {
	case strings.HasPrefix(name, ":") || slices.Contains(connectionHeaders, name):
	case name == "authorization":
		v = c.convertAuthorization(h.Value)
	case name == "cookie":
		v = c.convertCookies(h.Value)
	case name == "origin" || name == "referer":
		v = c.convertLink(at, h.Value)
	case name == "user-agent" || name == "content-type" || strings.HasPrefix(name, "accept"):
		v = unwrapSingle(c.replaceSpans(at, h.Value, c.findingSpans(at, h.Value, secrets.Find(h.Value, secrets.Unsuspected))))
	case strings.HasSuffix(name, "idempotency-key"):
		// Sent again as recorded, it would have the target skip the work.
		if v = c.substitute(at, h.Value); v == nil {
			v = ast.Expr("uuid()")
		}
	default:
		v = c.convertText(at, h.Value)
	}
	if v != nil {
		c.current.Headers = append(c.current.Headers, ast.Field{h.Name, v})
	}
}

// unwrapSingle returns text if that is all that t has, so that the header can be shared.
func unwrapSingle(t ast.Template) ast.Value {
	if len(t) == 1 {
		return t[0]
	}
	return t
}

// convertAuthorization returns the header's value, or nil if an argument takes its place.
func (c *Converter) convertAuthorization(s string) ast.Value {
	at := secrets.HeaderPosition("Authorization")
	scheme, token, hasScheme := strings.Cut(strings.TrimSpace(s), " ")
	token = strings.TrimSpace(token)
	decoded, err := base64.StdEncoding.DecodeString(token)
	username, password, paired := strings.Cut(string(decoded), ":")
	switch {
	case !hasScheme || !plainWord.MatchString(scheme):
		return c.secretFor(at, "authorization", s)
	case strings.EqualFold(scheme, "Bearer"):
		c.current.Bearer = c.secretFor(at, "token", token)
	case strings.EqualFold(scheme, "Basic") && err == nil && paired:
		c.setBasicAuth(username, password)
	default:
		return ast.Template{ast.Text(scheme + " "), c.secretFor(at, "authorization", token)}
	}
	return nil
}

// setBasicAuth hides the username too, which is where some APIs take their key.
func (c *Converter) setBasicAuth(username, password string) {
	at := secrets.HeaderPosition("Authorization")
	c.current.Username, c.current.Password = c.secretFor(at, "username", username), c.secretFor(at, "password", password)
}

// analyticsCookie is written by a script for a third party, and means nothing to the target.
var analyticsCookie = regexp.MustCompile(`^(_ga($|_|t)|_gid$|_gcl_|__utm|_fb[pc]$|_hj|_pk_|_cl[cs]k$|_uet|ajs_|amp_|mp_)`)

// convertCookies returns those that the client's jar will not hold, or nil.
func (c *Converter) convertCookies(line string) ast.Value {
	var own ast.Template
	at := secrets.HeaderPosition("Cookie")
	for cookie := range strings.SplitSeq(line, ";") {
		name, content, paired := strings.Cut(strings.TrimSpace(cookie), "=")
		switch setter := c.cookieSetters[name]; {
		case setter != nil:
			c.DependsOn = append(c.DependsOn, setter)
		case analyticsCookie.MatchString(name):
			c.Notef("Left out the cookies of analytics scripts.")
		case paired:
			own = append(own, ast.Text("; "), ast.Text(name+"="), c.secretFor(at, "cookie_"+secrets.Replace(name, " "), content))
		case name != "":
			own = append(own, ast.Text("; "), c.secretFor(at, "cookie", name))
		}
	}
	if len(own) == 0 {
		return nil
	}
	return own[1:]
}

// convertLink points an Origin or a Referer at the target, which may check that it does.
func (c *Converter) convertLink(at secrets.Position, s string) ast.Value {
	l, err := httpmsg.ParseURL(s)
	if err != nil {
		return c.substituteInText(at, s)
	}
	origin := unwrapSingle(c.substituteInText(at, l.Origin()))
	if variable, known := c.hostVariables[l.Host]; known {
		origin = cmp.Or(variable, "var.base_url")
	}
	if l.Path == "/" && l.Query == "" && !strings.HasSuffix(s, "/") {
		return origin
	}
	path := c.convertPath(l.Path)
	if l.Query != "" {
		path = append(path, ast.Text("?"), c.convertRawQuery(l.Path, l.Query))
	}
	return ast.Template{origin, ast.MapParts(path, httpmsg.EscapeTarget, ast.URLEncode)}
}
