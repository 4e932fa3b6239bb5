package importer

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// renewedCookies are those that a site sets again on a mere GET, so that to set one is no sign of a login.
func renewedCookies(chains [][]*entry) map[string]bool {
	renewed := map[string]bool{}
	for _, chain := range chains {
		if e := chain[0]; e.method == "GET" {
			sent, _ := header(e.headers, "Cookie")
			for _, cookie := range e.reply.cookies {
				renewed[cookie.name] = renewed[cookie.name] || strings.Contains(sent, cookie.name+"=")
			}
		}
	}
	return renewed
}

// startsSession says whether a reply in the chain hands out a token or a session cookie that the request did not have.
func startsSession(chain []*entry, renewed map[string]bool) bool {
	isNew := func(value string) bool {
		return value != "" && !slices.ContainsFunc(chain[0].headers, func(h pair) bool { return strings.Contains(h.value, value) })
	}
	isToken := func(p pair) bool { return isSessionTokenName(p.name) && isNew(p.value) }
	isSession := func(p pair) bool { return isSessionCookieName(p.name) && !renewed[p.name] && isNew(p.value) }
	return slices.ContainsFunc(chain, func(e *entry) bool {
		return slices.ContainsFunc(e.reply.cookies, isSession) || slices.ContainsFunc(e.reply.headers, isToken) ||
			hasField(gjson.Parse(e.reply.body), tokenDepth, isToken)
	})
}

// tokenDepth reaches data.login.session.token, as GraphQL nests it.
const tokenDepth = 4

// hasField looks at the texts in an object and in the objects within it, but not in lists.
func hasField(v gjson.Result, depth int, matches func(pair) bool) bool {
	if depth == 0 || !v.IsObject() {
		return false
	}
	for key, item := range v.ForEach {
		if matches(pair{key.Str, item.Str}) || hasField(item, depth-1, matches) {
			return true
		}
	}
	return false
}
