package hclspec

import (
	"errors"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"github.com/andybalholm/cascadia"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// cssFunc gives the first of what css_all would, or null.
var cssFunc = selecting(cty.String, func(found []cty.Value) cty.Value {
	if len(found) == 0 {
		return cty.NullVal(cty.String)
	}
	return found[0]
})

var cssAllFunc = selecting(cty.List(cty.String), func(found []cty.Value) cty.Value {
	if len(found) == 0 {
		return cty.ListValEmpty(cty.String)
	}
	return cty.ListVal(found)
})

// selecting makes a function of a page, a selector and perhaps an attribute.
// It judges the selector even while the page is unknown.
func selecting(result cty.Type, answer func([]cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		Params:   []function.Parameter{{Name: "html", Type: cty.String, AllowUnknown: true}, {Name: "selector", Type: cty.String}},
		VarParam: &function.Parameter{Name: "attribute", Type: cty.String, AllowNull: true},
		Type:     function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			selector, err := cascadia.Compile(args[1].AsString())
			switch {
			case len(args) > 3:
				return cty.NilVal, errors.New("it takes one attribute at most")
			case err != nil:
				return cty.NilVal, function.NewArgErrorf(1, "this is not a CSS selector: %s", err)
			case !args[0].IsKnown():
				return cty.UnknownVal(result), nil
			}
			page, err := goquery.NewDocumentFromReader(strings.NewReader(args[0].AsString()))
			if err != nil {
				return cty.NilVal, function.NewArgError(0, err)
			}
			attribute := ""
			if len(args) == 3 && !args[2].IsNull() {
				attribute = args[2].AsString()
			}
			return answer(contents(page.FindMatcher(selector), attribute)), nil
		},
	})
}

// contents returns the attribute of each match that has it or, if attribute is
// "", each one's text without the space around it.
func contents(matches *goquery.Selection, attribute string) (found []cty.Value) {
	for _, match := range matches.EachIter() {
		if attribute == "" {
			found = append(found, cty.StringVal(strings.TrimSpace(match.Text())))
		} else if text, ok := match.Attr(strings.ToLower(attribute)); ok {
			found = append(found, cty.StringVal(text))
		}
	}
	return found
}
