package client

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/simload/simload/plugins/sdk"
)

// These errors fail a statement that the database accepted, because what it began cannot continue in a later action.
var (
	errOpenTransaction = sdk.Kind(errors.New("the statement left a transaction open, so simload ended it without a commit; "+
		"clients share connections, so a statement or a stored procedure must commit its own work"), "open_transaction")
	errSpansActions = sdk.Kind(errors.New("simload undid the statement, because clients share connections and each statement commits by itself; "+
		"put a transaction's work in one statement or a stored procedure"), "open_transaction")
)

const lockStatement = `(lock tables?\b|flush\b.*\b(with read lock|for export)\b)`

var (
	makesTemporary = keywords(`\bcreate (or replace )?(global |local )?temp(orary)?\b|\bcreate\b.*\bpg_temp\b|\bselect\b.*\binto (global |local )?temp(orary)? `)
	takesLocks     = keywords(`\b` + lockStatement + `|\block instance\b|\bbackup (stage|lock)\b|\bhandler \S+ open\b`)
	startsWithLock = keywords(`^( )?` + lockStatement)
	startsWithSet  = keywords(`^( )?set\b`)
)

// keywords compiles a pattern at its first use. A space in the pattern matches any white space and comments. The
// opening of one of MySQL's executable comments counts as white space.
func keywords(pattern string) func() *regexp.Regexp {
	const gap = `(?:\s|/\*M?!\d*|/\*(?:[^*]|\*+[^*/])*\*+/|(?:--|#)[^\n]*\n)+`
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile("(?is)" + strings.ReplaceAll(pattern, " ", gap))
	})
}

// sessionEffects is what a statement's text says about state that the protocols do not report.
type sessionEffects struct {
	// leavesState says that the statement may leave table locks, or a temporary table that would receive the writes meant
	// for a table of the same name.
	leavesState bool
	// locksTables and setsVariables say that the statement does nothing else.
	locksTables, setsVariables bool
}

// effectsOf also matches inside string literals, which may be run as statements. A false match costs only a new
// connection.
func effectsOf(text statement) sessionEffects {
	return sessionEffects{
		leavesState:   makesTemporary().MatchString(string(text)) || takesLocks().MatchString(string(text)),
		locksTables:   startsWithLock().MatchString(string(text)),
		setsVariables: startsWithSet().MatchString(string(text)),
	}
}
