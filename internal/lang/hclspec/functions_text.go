package hclspec

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

var (
	startsWithFunc  = textTest("prefix", strings.HasPrefix)
	endsWithFunc    = textTest("suffix", strings.HasSuffix)
	strContainsFunc = textTest("substr", strings.Contains)
)

// replaceFunc takes a search string between slashes for a regular expression.
var replaceFunc = strict(cty.String, parameters(cty.String, "str", "search", "replacement"), nil, func(args []cty.Value) (cty.Value, error) {
	text, search, with := args[0].AsString(), args[1].AsString(), args[2].AsString()
	if len(search) > 1 && search[0] == '/' && search[len(search)-1] == '/' {
		return replaceMatches(text, search[1:len(search)-1], with)
	}
	if err := textFits(float64(strings.Count(text, search)) * float64(len(with))); err != nil {
		return cty.NilVal, err
	}
	return cty.StringVal(strings.ReplaceAll(text, search, with)), nil
})

func replaceMatches(text, pattern, with string) (cty.Value, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return cty.NilVal, err
	}
	// Each $ may repeat all that is matched. Matches are counted only if one at every byte would be too many.
	repeated := float64(strings.Count(with, "$")) * float64(len(text))
	if textFits(repeated+float64(len(text))*float64(len(with))) != nil {
		if err := textFits(repeated + float64(len(re.FindAllStringIndex(text, -1)))*float64(len(with))); err != nil {
			return cty.NilVal, err
		}
	}
	return cty.StringVal(re.ReplaceAllString(text, with)), nil
}

func textTest(second string, test func(a, b string) bool) function.Function {
	return strict(cty.Bool, parameters(cty.String, "str", second), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
	})
}

func textFunc(change func(string) (string, error)) function.Function {
	return strict(cty.String, parameters(cty.String, "str"), nil, func(args []cty.Value) (cty.Value, error) {
		text, err := change(args[0].AsString())
		return cty.StringVal(text), err
	})
}

func base64Encode(s string) (string, error) {
	return base64.StdEncoding.EncodeToString([]byte(s)), nil
}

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

// hmacFunc signs a message, in lower-case hexadecimal as sha256 does.
var hmacFunc = strict(cty.String, parameters(cty.String, "key", "message"), nil, func(args []cty.Value) (cty.Value, error) {
	mac := hmac.New(sha256.New, []byte(args[0].AsString()))
	mac.Write([]byte(args[1].AsString()))
	return cty.StringVal(hex.EncodeToString(mac.Sum(nil))), nil
})
