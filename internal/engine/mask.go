package engine

import (
	"cmp"
	"encoding/base64"
	"html"
	"net/url"
	"slices"
	"strings"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/value"
)

// mask hides every secret that an invocation could know of in a text that came
// from a provider or a target, in the spellings that a protocol gives it.
func (e *Engine) mask(v *invocation, text string) string {
	if text == "" {
		return ""
	}
	return maskSecrets(e.secrets(v), text)
}

func maskSecrets(secrets []string, text string) string {
	var spellings []string
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		quoted := value.AppendString(nil, secret)
		spellings = append(spellings, secret, url.QueryEscape(secret), url.PathEscape(secret),
			string(quoted[1:len(quoted)-1]), html.EscapeString(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	// Longest first, or a secret that begins with another would show its tail.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, model.Masked)
	}
	lines := strings.Split(strings.NewReplacer(pairs...).Replace(text), "\n")
	for i, line := range lines {
		lines[i] = maskCut(line, spellings)
	}
	return strings.Join(lines, "\n")
}

// showState returns a value of one of a client's state names as JSON text that is safe to show.
func showState(client *compile.Client, slot int, x value.Value, secrets []string) string {
	if client.Sensitive[slot] && !x.IsNull() {
		return model.Masked
	}
	return maskSecrets(secrets, x.String())
}

// shortestCut is the least of a secret that is worth hiding where a text was cut off.
const shortestCut = 6

// maskCut hides the start of a secret at the end of a line.
func maskCut(line string, spellings []string) string {
	for _, spelling := range spellings {
		for n := min(len(spelling), len(line)); n >= shortestCut; n-- {
			if start, found := strings.CutSuffix(line, spelling[:n]); found {
				return start + model.Masked
			}
		}
	}
	return line
}

func (e *Engine) secrets(v *invocation) []string {
	s := v.action.script
	secrets := appendSensitive(slices.Clone(s.simulation.Secrets), s.Client, v.task.client.state)
	for i, state := range s.shared {
		secrets = appendSensitive(secrets, s.simulation.Shared[i], state)
	}
	secrets = appendColumns(secrets, s.Pool, v.task.client.item)
	for i, it := range v.items {
		secrets = appendColumns(secrets, v.action.Take[i], it)
	}
	if len(v.let) == len(v.action.Take)+len(v.action.Let) {
		env := e.resume(v)
		if v.sent > 0 {
			env.Turn -= 1 << 32 // as the last attempt drew them
		}
		secrets = append(secrets, v.action.Args.Secrets(env)...)
	}
	return slices.Concat(secrets, e.formerSecrets, e.environment)
}

func appendSensitive(secrets []string, client *compile.Client, state []value.Value) []string {
	for slot, x := range state {
		if client.Sensitive[slot] {
			secrets = appendTexts(secrets, x)
		}
	}
	return secrets
}

func appendColumns(secrets []string, pool *compile.Pool, it *item) []string {
	if it != nil {
		for _, column := range pool.Sensitive {
			x, _ := it.row.Field(column)
			secrets = appendTexts(secrets, x)
		}
	}
	return secrets
}

// appendTexts adds the strings and numbers in a value.
func appendTexts(texts []string, x value.Value) []string {
	if x.IsArray() || x.IsObject() {
		for _, part := range x.Elements() {
			texts = appendTexts(texts, part)
		}
	} else if text, err := x.AsString(); err == nil && x.Kind() != value.KindBool {
		texts = append(texts, text)
	}
	return texts
}

// describe puts a fault in words that are safe to show.
func (e *Engine) describe(v *invocation, f fault) string {
	if f.message == "" {
		return f.kind
	}
	return f.kind + ": " + e.mask(v, f.message)
}
