package secrets

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/simload/simload/internal/command/importer/ident"
)

// Finding is the byte range of a secret in a text.
type Finding struct {
	From, To int
	Name     string // a hint for the name of its variable; may be empty
}

const (
	// KeyPrefixes start the keys of well-known services, and nothing else.
	KeyPrefixes = `sk_live_ sk_test_ rk_live_ rk_test_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glptt- gldt-
		glrt- glsa_ xoxa- xoxb- xoxc- xoxd- xoxe- xoxo- xoxp- xoxr- xoxs- AKIA AIza ya29. GOCSPX- shpat_ shpss_ shpca_
		shppa_ sk-ant- sk-proj- dop_v1_ doo_v1_ dckr_pat_ lin_api_ sq0atp- sq0csp- xkeysib- PMAK- NRAK- ATATT sntrys_
		sntryu_ tskey- AGE-SECRET-KEY-`
	// shortKeyPrefixes also start ordinary names, such as npm_config_cache, so what follows must look like a key.
	shortKeyPrefixes = `sk- sk_ xapp- npm_ pypi- hf_ gsk_ glc_ sbp_ ntn_ hvs. SG. ASIA EAA dapi`
)

var (
	keyBody = lazyPattern(`^[\w-]{6,}(?:\.[\w-]{8,})*=*`)
	// secretFormats each capture a secret. Every match contains the substring, so texts without it skip the pattern.
	secretFormats = []secretFormat{
		{"token", "eyJ", lazyPattern(`(eyJ[\w-]{8,}\.[\w-]*\.[\w-]*(?:\.[\w-]{8,}){0,2})`)},
		{"token", "earer ", lazyPattern(`\b[Bb]earer ([\w.~+/-]{16,}=*|[\w.~+/-]{5,}\d[\w.~+/-]*=*)`)},
		{"authorization", "Basic ", lazyPattern(`\bBasic ([A-Za-z][A-Za-z0-9+/]{2,}[A-Z0-9][A-Za-z0-9+/]{4,}=*)`)},
		{"password", "@", lazyPattern(`://[^\s/:@]*:([^\s/"'<>]+)@`)},
		{"token", "@", lazyPattern(`://([^\s/:@"'<>]{8,}):?@`)},
		{"private_key", "PRIVATE", lazyPattern(`(-----BEGIN[A-Z0-9 +]*PRIVATE[ +]KEY[A-Z ]*-----` +
			`(?:[^"<]*?-----END[A-Z0-9 +]*-----|[^"<]*))`)},
		{"bot_token", "bot", lazyPattern(`\bbot(\d{3,}:[\w-]{8,})`)},
	}
)

type secretFormat struct {
	name, substring string
	pattern         func() *regexp.Regexp
}

// findByFormat finds the secrets that have a well-known format. The findings may overlap.
func findByFormat(s string) (found []Finding) {
	if len(s) < MinTokenLength {
		return nil
	}
	for _, form := range secretFormats {
		if strings.Contains(s, form.substring) {
			for _, at := range form.pattern().FindAllStringSubmatchIndex(s, -1) {
				found = append(found, Finding{at[2], at[3], form.name})
			}
		}
	}
	for prefix := range strings.FieldsSeq(KeyPrefixes) {
		found = append(found, findPrefixedKeys(s, prefix, func(body string) bool { return body != "" })...)
	}
	for prefix := range strings.FieldsSeq(shortKeyPrefixes) {
		found = append(found, findPrefixedKeys(s, prefix, isKeyBody)...)
	}
	return found
}

// KnownFormat returns the name of the first well-known secret format in s, or "" if there is none.
func KnownFormat(s string) string {
	if found := findByFormat(s); len(found) > 0 {
		return found[0].Name
	}
	return ""
}

func isKeyBody(s string) bool {
	return len(s) >= 16 && (isRandom(s) || !strings.ContainsAny(s, "_-") && LooksLikeToken(s))
}

func findPrefixedKeys(s, prefix string, isKey func(body string) bool) (found []Finding) {
	for offset := 0; ; {
		i := strings.Index(s[offset:], prefix)
		if i < 0 {
			return found
		}
		from := offset + i
		offset = from + len(prefix)
		if splitsWord(s, from) {
			continue
		}
		body := keyBody().FindString(s[offset:])
		offset += len(body)
		if isKey(body) {
			found = append(found, Finding{from, offset, "api_key"})
		}
	}
}

const (
	// minRandomLength is the length from which random text can be distinguished from a name.
	minRandomLength = 20
	// maxRandomLength is the length above which random text is assumed to be encoded content, such as an image.
	maxRandomLength = 16 << 10
	// commonPairs are the most frequent pairs of letters in English and related languages.
	commonPairs = `ab ac ad ag ai al am an ap ar as at au av ay ba be bi bl bo br bu by ca cc ce ch ci ck cl co cr ct cu
		da dd de di do dr ds du ea ec ed ee ef eg ei el em en ep eq er es et ev ew ex ey fa fe ff fi fl fo fr fu ga ge gh
		gi gl gn go gr gs gu ha he hi ho ht ia ib ic id ie if ig il im in io ip ir is it iv iz je jo ka ke ki la ld le li
		ll lo ls lt lu ly ma mb me mi mm mo mp ms mu na nc nd ne nf ng ni nk nn no ns nt nu nv ob oc od of og ok ol om on
		oo op or os ot ou ov ow pa pd pe ph pi pl po pp pr pt pu qu ra rc rd re rg ri rk rm rn ro rr rs rt ru rv ry sa sc
		se sh si so sp ss st su ta tc te th ti to tr ts tt tu ty ua ub uc ud ue ui ul um un up ur us ut va ve vi vo wa we
		wh wi wo xp xt yp ys za ze`
)

var (
	uuidPattern = lazyPattern(`(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	hexPattern  = lazyPattern(`^(?:[0-9a-f]+|[0-9A-F]+)$`)
	randomRun   = lazyPattern(`[\w+/-]{20,}(?:=+(?:\B|$))?`)
	// timestampID matches ids that start with their creation time: MongoDB ObjectIds and ULIDs.
	timestampID = lazyPattern(`^(?:[56][0-9a-f]{23}|01[0-9A-HJKMNP-TV-Z]{24})$`)
	// cardPattern matches the numbers of the major payment card networks.
	cardPattern = lazyPattern(`\b(?:(?:4\d|5[1-5]|2[2-7]|35|6[025])\d\d(?:[ -]?\d{4}){3}|` +
		`3[47]\d\d[ -]?\d{6}[ -]?\d{5})\b`)
)

// isRandom reports whether most pairs of adjacent characters in s are unusual in words. Pairs of digits are ignored,
// since dates and numbers have them too.
func isRandom(s string) bool {
	if hexPattern().MatchString(s) {
		return strings.ContainsFunc(s, unicode.IsLetter) && strings.ContainsFunc(s, unicode.IsDigit)
	}
	usual, unusual := 0, 0
	for i := 1; i < len(s); i++ {
		switch a, b := rune(s[i-1]), rune(s[i]); {
		case ident.IsSeparator(a) || ident.IsSeparator(b) || unicode.IsDigit(a) && unicode.IsDigit(b):
		case unicode.IsLower(a) && unicode.IsUpper(b) || !strings.Contains(commonPairs, strings.ToLower(s[i-1:i+1])):
			unusual++
		default:
			usual++
		}
	}
	if s == strings.ToLower(s) {
		usual = usual * 2 / 3 // with no change of case, more pairs are common by chance
	}
	return unusual >= 7 && unusual > usual
}

// isRandomKey reports whether base64 text, or a part of it, is long, random and not a known kind of id.
func isRandomKey(text string) bool {
	text = strings.TrimRight(uuidPattern().ReplaceAllString(text, ""), "=")
	if len(text) < minRandomLength || len(text) > maxRandomLength || strings.Contains(text, "FormBoundary") {
		return false
	}
	for part := range strings.FieldsFuncSeq(text, ident.IsSeparator) {
		if len(part) >= minRandomLength && timestampID().MatchString(part) {
			return false
		} else if len(part) >= minRandomLength && isRandom(part) {
			return true
		}
	}
	// Product codes look random too, but have many separators and only one case.
	mixed := strings.ContainsFunc(text, unicode.IsLower) && strings.ContainsFunc(text, unicode.IsUpper)
	return isRandom(text) && (mixed || strings.Count(text, "-")+strings.Count(text, "_") <= len(text)/8)
}

// passesLuhn verifies the check digit of a card number.
func passesLuhn(number string) bool {
	digits := strings.NewReplacer(" ", "", "-", "").Replace(number)
	sum := 0
	for i := range len(digits) {
		n := int(digits[len(digits)-1-i]-'0') * (1 + i%2)
		sum += n/10 + n%10
	}
	return sum%10 == 0
}

// LooksRandom reports whether s could be a key, even if it was classified as an id or a name. UUIDs do not count.
func LooksRandom(s string) bool {
	for text := range strings.FieldsFuncSeq(s, ident.IsSeparator) {
		if len(text) >= minRandomLength && strings.ContainsFunc(text, unicode.IsDigit) &&
			strings.ContainsFunc(text, unicode.IsLetter) {
			return true
		}
	}
	return false
}

// LooksLikeToken reports whether s looks machine-generated: it has a digit, or many changes of case.
func LooksLikeToken(s string) bool {
	return len(s) >= MinTokenLength && !strings.ContainsAny(s, " \t\r\n") &&
		(strings.ContainsAny(s, "0123456789") || len(s) >= 16 && len(ident.Snake(s)) >= len(s)+3)
}
