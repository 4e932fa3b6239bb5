package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// builtin is a function that works directly on value.Value, without converting to cty.
type builtin struct {
	arity int // at most len(invocation.args)
	// uses is what the function needs from a run, such as Random. It is 0 for a faster version of a pure function.
	uses Uses
	run  func(invocation) (value.Value, error)
	// prepare, if set, converts each constant argument once.
	prepare func(value.Value) value.Value
}

// invocation holds the arguments and the context of one call to a builtin.
type invocation struct {
	args     [3]value.Value
	env      *Env
	callSeed uint64 // distinguishes this call from others in the configuration
	indexes  indexCache
	// getenv is Scope.Getenv. Unless it is nil, it overrides env.Getenv.
	getenv func(string) (string, bool)
}

// builtins holds the run-time functions, and faster versions of some of hclspec.Functions. To add a run-time function,
// add a line here, and list its name in syntax.RuntimeFunctions and docs/functions.md. Tests check both.
var builtins = map[string]builtin{
	"contains": {arity: 2, run: contains},
	"element":  {arity: 2, run: element},
	"length":   {arity: 1, run: length},
	"lookup":   {arity: 3, run: lookup},
	"tonumber": {arity: 1, run: toNumber},
	"tostring": {arity: 1, run: toString},

	"env":    {arity: 1, uses: Environment, run: getenv},
	"now":    {uses: Clock, run: now},
	"now_ms": {uses: Clock, run: nowMillis},

	"exponential": {arity: 1, uses: Random, run: exponential, prepare: preparseDuration},
	"fake":        {arity: 1, uses: Random, run: fake},
	"lognormal":   {arity: 2, uses: Random, run: lognormal, prepare: preparseDuration},
	"normal":      {arity: 2, uses: Random, run: normal, prepare: preparseDuration},
	"pick":        {arity: 1, uses: Random, run: pick},
	"random_int":  {arity: 2, uses: Random, run: randomInt},
	"uniform":     {arity: 2, uses: Random, run: uniform, prepare: preparseDuration},
	"uuid":        {uses: Random, run: newUUID},
}

func (c *compiler) buildBuiltin(e *hclsyntax.FunctionCallExpr, b builtin) *node {
	args := c.buildAll(e.Args)
	for i, arg := range args {
		if arg.constant && b.prepare != nil {
			args[i] = literal(b.prepare(arg.value), arg.rng)
		}
	}
	indexes := c.indexConstants(args...)
	callSeed, lookup := c.callSeeds[e], c.scope.Getenv
	n := &node{rng: e.Range(), name: c.callName(e.Name, args)}
	n.eval = func(env *Env) (v value.Value, err error) {
		in := invocation{env: env, callSeed: callSeed, indexes: indexes, getenv: lookup}
		for i, arg := range args {
			if in.args[i], err = arg.eval(env); err != nil {
				return v, err
			}
		}
		if v, err = b.run(in); err != nil {
			return v, n.wrapError(err)
		}
		return v, nil
	}
	if b.uses == Random && !slices.ContainsFunc(args, func(arg *node) bool { return !arg.constant }) {
		_, err := n.eval(&Env{}) // constant arguments that fail one draw fail them all
		c.reportUnavoidable(err)
	}
	return n
}

// callName formats a call for messages, such as length(state.items) or env("TOKEN").
func (c *compiler) callName(function string, args []*node) string {
	names := make([]string, len(args))
	for i, arg := range args {
		switch {
		case arg.name != "":
			names[i] = arg.name
		case arg.constant && !c.sensitive && len(arg.value.String()) <= maxShownArgument:
			names[i] = arg.value.String()
		default:
			names[i] = "..."
		}
	}
	return function + "(" + strings.Join(names, ", ") + ")"
}

const maxShownArgument = 64 // bytes

var errEmpty = errors.New("the list is empty")

// unsetError is env()'s error. Its message does not quote the name, which may be computed from a secret.
type unsetError struct{ name string }

func (unsetError) Error() string { return "the environment variable is not set" }

func typeError(what string, got value.Value) error {
	return fmt.Errorf("%s is required, not %s", what, got.Describe())
}

// listSize returns the length of the first argument, which must be a non-empty list.
func (in *invocation) listSize() (int64, error) {
	if !in.args[0].IsArray() {
		return 0, typeError("a list", in.args[0])
	}
	if size := in.indexes.length(in.args[0]); size > 0 {
		return size, nil
	}
	return 0, errEmpty
}

func contains(in invocation) (value.Value, error) {
	if !in.args[0].IsArray() {
		return value.Value{}, typeError("a list", in.args[0])
	}
	if isTooDeep(in.args[1]) {
		return value.Value{}, limit.ErrNesting
	}
	return value.Bool(in.indexes.contains(in.args[0], in.args[1])), nil
}

func element(in invocation) (value.Value, error) {
	size, err := in.listSize()
	if err != nil {
		return value.Value{}, err
	}
	i, err := in.args[1].AsInt()
	v, _ := in.indexes.at(in.args[0], (i%size+size)%size)
	return v, err
}

func lookup(in invocation) (value.Value, error) {
	if !in.args[0].IsObject() {
		return value.Value{}, typeError("an object", in.args[0])
	}
	name, err := in.args[1].AsString()
	if v, ok := in.indexes.field(in.args[0], name); ok {
		return v, err
	}
	return in.args[2], err
}

func length(in invocation) (value.Value, error) {
	v := in.args[0]
	if isCollection(v) {
		return value.Int(in.indexes.length(v)), nil
	}
	if v.Kind() != value.KindString {
		return v, typeError("a string, a list or an object", v)
	}
	// HCL counts grapheme clusters. In ASCII each byte is one, except that CR LF is a single cluster.
	if text, _ := v.AsString(); !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return value.Int(int64(len(text) - strings.Count(text, "\r\n"))), nil
	}
	count, err := stdlib.Strlen(toCty(v))
	if err != nil {
		return v, err
	}
	return FromCty(count)
}

func toNumber(in invocation) (value.Value, error) {
	if in.args[0].IsNull() {
		return in.args[0], nil
	}
	return in.args[0].AsNumber()
}

func toString(in invocation) (value.Value, error) {
	if in.args[0].IsNull() {
		return in.args[0], nil
	}
	text, err := in.args[0].AsString()
	return value.String(text), err
}

func getenv(in invocation) (value.Value, error) {
	name, err := in.args[0].AsString()
	if err != nil {
		return value.Value{}, err
	}
	lookup := in.getenv
	if lookup == nil {
		lookup = in.env.Getenv
	}
	if lookup != nil {
		if text, ok := lookup(name); ok {
			return value.String(text), nil
		}
	}
	return value.Value{}, unsetError{name}
}

func now(in invocation) (value.Value, error) {
	return value.String(time.Unix(0, in.env.NowNanos).UTC().Format(time.RFC3339)), nil
}

func nowMillis(in invocation) (value.Value, error) {
	return value.Int(in.env.NowNanos / int64(time.Millisecond)), nil
}
