package hclspec

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/suggest"
)

// LikelyMistake is the Extra of a warning that the configuration may send other load than its author meant.
// A command refuses files that have one. What was applied or saved as a plan loads in spite of it.
type LikelyMistake struct{}

// RejectLikelyMistakes turns each warning that is a Guess into an error.
func RejectLikelyMistakes(diags hcl.Diagnostics) {
	for _, d := range diags {
		if _, isGuess := d.Extra.(LikelyMistake); isGuess {
			d.Severity = hcl.DiagError
		}
	}
}

// guessf points at no line, since a variable's value may be a secret.
func (l *loader) guessf(summary, format string, args ...any) {
	l.diags = append(l.diags, &hcl.Diagnostic{
		Severity: hcl.DiagWarning, Summary: summary, Detail: fmt.Sprintf(format, args...), Extra: LikelyMistake{},
	})
}

// variablePrefixes matches SIMLOAD_VAR_, and what is likely to be written for it.
var variablePrefixes = regexp.MustCompile(`(?i)^simload_?vars?_`)

// checkEnvironment reports the environment variables that look meant for a variable that was left at its
// default. Others are allowed, since one shell serves many configurations.
func (l *loader) checkEnvironment(variables map[string]*variable, envNames []string) {
	for _, envName := range envNames {
		prefix := variablePrefixes.FindString(envName)
		name := envName[len(prefix):]
		if l.Incomplete || prefix == "" || prefix == "SIMLOAD_VAR_" && variables[name] != nil {
			continue
		}
		for _, meant := range slices.Sorted(maps.Keys(variables)) {
			if !variables[meant].set && suggest.Resembles(name, meant) {
				l.guessf("Unknown variable",
					"The environment has %s, which sets no variable, and nothing sets var.%s. "+
						"Rename it to SIMLOAD_VAR_%[2]s, unset it, or give var.%[2]s a value with -var.", envName, meant)
				break
			}
		}
	}
}

// strayAttribute finds an attribute that converting a value to a type would drop, from an object that
// leaves out an optional one. It returns the names of those that are left out, too.
func strayAttribute(val cty.Value, typ cty.Type) (stray string, omitted []string) {
	val, _ = val.Unmark()
	if !val.IsKnown() || val.IsNull() || !val.CanIterateElements() {
		return "", nil
	}
	if typ.IsObjectType() && val.Type().IsObjectType() {
		for _, name := range slices.Sorted(maps.Keys(typ.OptionalAttributes())) {
			if !val.Type().HasAttribute(name) {
				omitted = append(omitted, name)
			}
		}
	}
	for key, element := range val.Elements() {
		inner, declared := elementType(typ, key)
		if !declared && len(omitted) > 0 {
			return key.AsString(), omitted
		}
		if stray, omitted := strayAttribute(element, inner); stray != "" {
			return stray, omitted
		}
	}
	return "", nil
}

// elementType returns the type that typ gives to one element of a value, if it gives one.
func elementType(typ cty.Type, key cty.Value) (cty.Type, bool) {
	switch {
	case typ.IsCollectionType():
		return typ.ElementType(), true
	case typ.IsObjectType() && key.Type() == cty.String && typ.HasAttribute(key.AsString()):
		return typ.AttributeType(key.AsString()), true
	case typ.IsTupleType() && key.Type() == cty.Number:
		if i, _ := key.AsBigFloat().Int64(); int(i) < typ.Length() {
			return typ.TupleElementType(int(i)), true
		}
	}
	return cty.DynamicPseudoType, false
}

// checkAttributes reports a misspelt attribute in a variable's value, which would leave the real one at its default.
func (l *loader) checkAttributes(v *variable, from string, val cty.Value) {
	if v.typ == cty.DynamicPseudoType {
		return
	}
	stray, omitted := strayAttribute(val, v.typ)
	if stray == "" {
		return
	}
	name := strconv.Quote(stray)
	if v.sensitive {
		name = "an attribute"
	}
	l.guessf("Unknown attribute",
		"The value from %s sets %s, which the type of var.%s does not have, and leaves out %s. "+
			"Correct the name, or remove it.", from, name, v.Name(), strings.Join(omitted, ", "))
}

// checkNotEmpty is for a variables file that was asked for by name, and has been parsed.
func (l *loader) checkNotEmpty(name string) {
	if file := l.files[name]; file != nil && len(bytes.TrimSpace(file.Bytes)) == 0 {
		l.guessf("Empty variables file", "%s is empty, as a failed export leaves a file, so it would change no "+
			"default. If that is meant, put a comment in it.", name)
	}
}
