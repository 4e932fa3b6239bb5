// Package sanitize decides what of a client's state and of a target's replies may be shown. Reports and
// notifications are passed around, so they show no secret, and of a reply only the figures that a condition read.
package sanitize

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/plugin/call"
)

const (
	// maxWordLen has room for a status such as "unavailable".
	maxWordLen = 12
	// maxIDLen has room for a UUID with a prefix.
	maxIDLen = 64
	// maxElements is the most elements that are shown of a list or an object.
	maxElements = 20
)

// TextFilter reports whether a string that a condition read may be shown.
type TextFilter func(string) bool

// FilterFor returns the filter for text from a reply: ids pass for a field, and numbers or words for a whole reply.
func FilterFor(origin program.ReplyContent) TextFilter {
	if origin == program.PartOfReply {
		return isID
	}
	return IsNumberOrWord
}

// IsNumberOrWord accepts a number in a string, as Prometheus returns them, and a short word.
func IsNumberOrWord(text string) bool {
	_, parseErr := strconv.ParseFloat(text, 64)
	isWord := len(text) <= maxWordLen && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	return parseErr == nil || isWord
}

// isID accepts any short text that does not look like JSON, HTML or several lines.
func isID(text string) bool {
	return len(text) <= maxIDLen && !strings.ContainsAny(text, "{<\n")
}

// Excerpt returns, as JSON text, the parts of a value that the paths lead to. Numbers, bools and
// nulls are shown as they are. Any other part that is not shown is described by its kind and size.
func Excerpt(v value.Value, paths []program.Path, mayShow TextFilter) string {
	readsWhole := slices.ContainsFunc(paths, func(p program.Path) bool { return len(p) == 0 })
	switch {
	case v.IsArray() && len(paths) > 0:
		return "[" + strings.Join(excerptsOfElements(v, paths, mayShow), ",") + "]"
	case v.IsObject() && readsWhole:
		return "{" + strings.Join(excerptsOfElements(v, paths, func(string) bool { return false }), ",") + "}"
	case v.IsObject() && len(paths) > 0:
		return "{" + strings.Join(excerptsOfElements(v, paths, mayShow), ",") + "}"
	case v.IsArray():
		return fmt.Sprintf(`"(a list of %d)"`, v.Len())
	case v.IsObject():
		return `"(an object)"`
	case v.Kind() != value.KindString:
		return v.String()
	}
	text, _ := v.AsString()
	if readsWhole && mayShow(text) {
		return v.String()
	}
	return `"` + DescribeText(text) + `"`
}

// WithoutDocuments replaces each text in a value that is longer than an id, such as a page or a body, by its size.
func WithoutDocuments(v value.Value) value.Value {
	if !v.IsArray() && !v.IsObject() {
		if text, _ := v.AsString(); v.Kind() == value.KindString && !isID(text) {
			return value.String(DescribeText(text))
		}
		return v
	}
	var parts []string
	for key, element := range v.Elements() {
		part := WithoutDocuments(element).String()
		if v.IsObject() {
			part = key.String() + ":" + part
		}
		parts = append(parts, part)
	}
	if v.IsArray() {
		return value.Parse("[" + strings.Join(parts, ",") + "]")
	}
	return value.Parse("{" + strings.Join(parts, ",") + "}")
}

// DescribeText returns a placeholder that gives only a text's size.
func DescribeText(text string) string {
	return "(text of " + english.Plural(len(text), "byte", "") + ")"
}

// excerptsOfElements leaves out the fields of an object that no path leads into.
func excerptsOfElements(v value.Value, paths []program.Path, mayShow TextFilter) (parts []string) {
	for key, element := range v.Elements() {
		name, _ := key.AsString()
		var inner []program.Path
		for _, path := range paths {
			if rest, matches := path.Descend(name); matches {
				inner = append(inner, rest)
			}
		}
		switch {
		case len(parts) == maxElements:
			return parts
		case v.IsArray():
			parts = append(parts, Excerpt(element, inner, mayShow))
		case len(inner) > 0:
			parts = append(parts, key.String()+":"+Excerpt(element, inner, mayShow))
		}
	}
	return parts
}

// maxReportedNames bounds a client's reported secrets, in case a target gives every cookie a new name.
const maxReportedNames = 64

// ReportedSecrets are the credentials that providers keep for one client, such as its cookies, oldest first.
type ReportedSecrets []reportedSecret

type reportedSecret struct {
	name, value string
	// previous is kept because the report of a violated invariant also shows the state from before the reply.
	previous string
}

// Add records the latest value of each secret.
func (r *ReportedSecrets) Add(secrets []call.Secret) {
	for _, s := range secrets {
		i := slices.IndexFunc(*r, func(old reportedSecret) bool { return old.name == s.Name })
		if i < 0 {
			*r = append(*r, reportedSecret{name: s.Name, value: s.Value})
		} else if old := &(*r)[i]; old.value != s.Value {
			old.value, old.previous = s.Value, old.value
		}
	}
	if extra := len(*r) - maxReportedNames; extra > 0 {
		// The first names stay, since a login sets its cookie early.
		*r = slices.Delete(*r, maxReportedNames/2, maxReportedNames/2+extra)
	}
}

// AppendTo appends the values to a list, both as they are and percent-decoded, since servers often encode cookies.
func (r *ReportedSecrets) AppendTo(secrets []string) []string {
	if r == nil {
		return secrets
	}
	for _, s := range *r {
		for _, text := range []string{s.value, s.previous} {
			decoded, _ := url.PathUnescape(text) // empty if the text is not so encoded, which masks nothing
			secrets = append(secrets, text, decoded)
		}
	}
	return secrets
}

// ShowState returns a value of one of a client's state names as JSON text that is safe to show.
func ShowState(client *program.Client, slot int, x value.Value, secrets []string) string {
	if client.Sensitive[slot] && !x.IsNull() {
		return redact.Masked
	}
	return redact.Text(x.String(), secrets)
}

// ShowQueued returns a value of a queue as JSON text that is safe to show.
func ShowQueued(q *program.Queue, x value.Value, secrets []string) string {
	isWhole := func(path program.Path) bool { return len(path) == 0 }
	if q.Taint.All || slices.ContainsFunc(q.Credentials, isWhole) {
		return redact.Masked
	}
	return redact.Text(x.String(), q.AppendSecrets(secrets, x))
}

// AppendSensitive appends the secrets in a client's state: sensitive values, and credentials within other values.
func AppendSensitive(secrets []string, client *program.Client, state []value.Value) []string {
	for slot, x := range state {
		secrets = appendOfSlot(secrets, client, slot, x)
	}
	return secrets
}

func appendOfSlot(secrets []string, client *program.Client, slot int, x value.Value) []string {
	if client.Sensitive[slot] && !x.IsNull() {
		secrets = append(secrets, program.SecretTexts(x)...)
	}
	return AppendCredentials(secrets, client.Credentials[slot], x)
}

// AppendReplySecrets appends the secrets that a reply would have put in a client's state or in a queue, had its action
// succeeded. result is the reply's JSON. It changes env's Result.
func AppendReplySecrets(
	secrets []string, client *program.Client, a *program.Effects, env *expr.Env, result string,
) []string {
	if result == "" || len(a.Set)+len(a.Put) == 0 {
		return secrets
	}
	env.Result = value.Parse(result)
	for _, set := range a.Set {
		if !mayHoldSecret(client, set.Slot) {
			continue
		}
		if x, err := set.Value.Eval(env); err == nil {
			secrets = appendOfSlot(secrets, client, set.Slot, x)
		}
	}
	for _, put := range a.Put {
		if x, err := put.Value.Eval(env); err == nil {
			secrets = put.Queue.AppendSecrets(secrets, x)
		}
	}
	return AppendCredentials(secrets, a.Credentials, env.Result)
}

// AppendCredentials appends the secrets that the paths lead to in x.
func AppendCredentials(secrets []string, paths []program.Path, x value.Value) []string {
	for _, path := range paths {
		secrets = append(secrets, path.Secrets(x)...)
	}
	return secrets
}

// AppendColumns appends the sensitive columns of a pool's item, which may be nil.
func AppendColumns(secrets []string, spec *program.Pool, it *pool.HeldItem) []string {
	if it != nil {
		for _, column := range spec.Sensitive {
			x, _ := it.Row.Field(column)
			secrets = append(secrets, program.SecretTexts(x)...)
		}
	}
	return secrets
}
