package hclspec

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/PuerkitoBio/goquery"
	"github.com/andybalholm/cascadia"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/base/limit"
)

// replace treats a search string between slashes as a regular expression.
func replace(args []cty.Value) (cty.Value, error) {
	text, search, replacement := args[0].AsString(), args[1].AsString(), args[2].AsString()
	if len(search) > 1 && search[0] == '/' && search[len(search)-1] == '/' {
		return replaceMatches(text, search[1:len(search)-1], replacement)
	}
	if err := checkTextSize(float64(strings.Count(text, search)) * float64(len(replacement))); err != nil {
		return cty.NilVal, err
	}
	return cty.StringVal(strings.ReplaceAll(text, search, replacement)), nil
}

func replaceMatches(text, pattern, replacement string) (cty.Value, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return cty.NilVal, err
	}
	// Each $ may repeat all the text. To save time, count the matches only if a match at every byte would pass the limit.
	repeated := float64(strings.Count(replacement, "$")) * float64(len(text))
	if checkTextSize(repeated+float64(len(text))*float64(len(replacement))) != nil {
		matches := len(re.FindAllStringIndex(text, -1))
		if err := checkTextSize(repeated + float64(matches)*float64(len(replacement))); err != nil {
			return cty.NilVal, err
		}
	}
	return cty.StringVal(re.ReplaceAllString(text, replacement)), nil
}

func textPredicate(secondParam string, test func(a, b string) bool) function.Function {
	return whenKnown(cty.Bool, parameters(cty.String, "str", secondParam), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	})
}

func textFunc(change func(string) (string, error)) function.Function {
	return whenKnown(cty.String, parameters(cty.String, "str"), nil, func(args []cty.Value) (cty.Value, error) {
		text, err := change(args[0].AsString())
		return cty.StringVal(text), err
	})
}

func base64Encode(s string) (string, error) { return base64.StdEncoding.EncodeToString([]byte(s)), nil }

func base64Decode(s string) (string, error) {
	text, err := base64.StdEncoding.DecodeString(s)
	if err == nil && !utf8.Valid(text) {
		return "", errors.New("the decoded bytes are not UTF-8 text")
	}
	return string(text), err
}

func urlEncode(s string) (string, error) { return url.QueryEscape(s), nil }

func sha256Hex(s string) (string, error) {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:]), nil
}

// jsonDecodeFunc is cty's jsondecode, with a limit on nesting and with the line of a syntax error.
var jsonDecodeFunc = wrapCall(stdlib.JSONDecodeFunc, func(args []cty.Value) (cty.Value, error) {
	text := knownString(args[0])
	if err := limit.CheckJSONDepth(text); err != nil {
		return cty.NilVal, err
	}
	v, err := stdlib.JSONDecodeFunc.Call(args)
	if err == nil {
		return v, nil
	}
	if invalid, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(invalid.Offset-1, 0)], "\n"), err)
	}
	return cty.NilVal, err
})

// hmacSHA256 returns a message's signature in lower-case hexadecimal, as sha256 does.
func hmacSHA256(args []cty.Value) (cty.Value, error) {
	mac := hmac.New(sha256.New, []byte(args[0].AsString()))
	mac.Write([]byte(args[1].AsString()))
	return cty.StringVal(hex.EncodeToString(mac.Sum(nil))), nil
}

// cssFunc returns the first result of css_all, or null.
var cssFunc = selectorFunc(cty.String, func(found []cty.Value) cty.Value {
	if len(found) == 0 {
		return cty.NullVal(cty.String)
	}
	return found[0]
})

var cssAllFunc = selectorFunc(cty.List(cty.String), func(found []cty.Value) cty.Value {
	if len(found) == 0 {
		return cty.ListValEmpty(cty.String)
	}
	return cty.ListVal(found)
})

// selectorFunc makes a function of a page, a CSS selector and an optional attribute. It validates the selector even
// while the page is unknown.
func selectorFunc(result cty.Type, toResult func([]cty.Value) cty.Value) function.Function {
	return function.New(&function.Spec{
		Params:   []parameter{{Name: "html", Type: cty.String, AllowUnknown: true}, {Name: "selector", Type: cty.String}},
		VarParam: &parameter{Name: "attribute", Type: cty.String, AllowNull: true},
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
			return toResult(contents(page.FindMatcher(selector), attribute)), nil
		},
	})
}

// contents returns the attribute of each match that has it or, if attribute is "", each match's trimmed text.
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

func checkJoinSize(args []cty.Value) error {
	return checkTextSize((totalLength(args[1:]) - 1) * float64(len(knownString(args[0]))))
}

func checkIndentSize(args []cty.Value) error {
	spaces, _ := args[0].Unmark()
	if !spaces.IsKnown() {
		return nil
	}
	width, _ := spaces.AsBigFloat().Float64()
	return checkTextSize(width * float64(max(1, strings.Count(knownString(args[1]), "\n"))))
}

// wideVerb finds a format verb whose width or precision is 100 or more.
var wideVerb = regexp.MustCompile(`%%|%[-+# .\d]*?([1-9]\d{2,})`)

// checkFormatSize estimates the output: padding, plus arguments repeated by %[n], for each result of formatlist.
func checkFormatSize(args []cty.Value) error {
	format, longest, results := knownString(args[0]), 0, 1.0
	for _, arg := range args[1:] {
		longest, results = max(longest, len(knownString(arg))), max(results, knownLength(arg))
	}
	bytes := float64(len(format) + longest*strings.Count(format, "["))
	for _, verb := range wideVerb.FindAllStringSubmatch(format, -1) {
		width, _ := strconv.ParseFloat(verb[1], 64) // 0 for %%, and infinite when out of range
		bytes += width
	}
	return checkTextSize(bytes * results)
}
