package client

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// minSecretBytes keeps short cookie values, such as "en", from being masked wherever they occur by chance.
const minSecretBytes = 8

// storeCookies stores the Set-Cookie headers of the response to req. It ignores malformed headers.
func (s *callState) storeCookies(ctx context.Context, req *preparedRequest, headers []string) {
	if s.jar == nil {
		var err error
		if s.jar, err = sdk.PerClient(ctx, newJar); err != nil {
			return // the call has ended, so nothing needs the cookies
		}
	}
	from := cookieURL(req.parsedURL, req.host)
	for _, header := range headers {
		c := parseSetCookie(header)
		if c == nil {
			continue
		}
		if len(c.Value) >= minSecretBytes {
			sdk.Secret(ctx, c.Name+" "+req.host+c.Path, c.Value)
		}
		if maySet(from, c) {
			s.jar.store(from, c)
		}
		if s.receivedCookies != nil {
			s.recordCookie(c)
		}
	}
}

// recordCookie keeps a cookie for result.cookies, whether or not the jar accepted it.
func (s *callState) recordCookie(c *http.Cookie) {
	expired := c.MaxAge < 0 || c.MaxAge == 0 && !c.Expires.IsZero() && c.Expires.Before(time.Now())
	if expired {
		delete(s.receivedCookies, c.Name)
	} else {
		s.receivedCookies[c.Name] = c.Value
	}
}

// maySet applies the rules for secure cookies that browsers have added to RFC 6265, and that the jar lacks.
func maySet(from *url.URL, c *http.Cookie) bool { //nolint:gosec // the cookie is received, not served
	switch {
	case c.Secure && from.Scheme != "https" && !isLoopback(from.Hostname()):
		return false
	case strings.HasPrefix(c.Name, "__Host-"):
		return c.Secure && c.Domain == "" && c.Path == "/"
	case strings.HasPrefix(c.Name, "__Secure-"):
		return c.Secure
	}
	return true
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}

// resultCookies returns the cookies that this call received, plus the others that the client has for req's URL.
func (s *callState) resultCookies(req *preparedRequest) map[string]string {
	if s.jar == nil {
		return s.receivedCookies
	}
	for _, c := range s.jar.cookies.Cookies(cookieURL(req.parsedURL, req.host)) {
		if _, known := s.receivedCookies[c.Name]; !known {
			s.receivedCookies[c.Name] = c.Value
		}
	}
	return s.receivedCookies
}

// http.ParseSetCookie accepts only the strict grammar that RFC 6265 sets for servers. The code below implements the
// lenient algorithm that it sets for user agents, in sections 5.1.1 and 5.2.

const (
	// maxCookieBytes bounds a name and its value together, as in browsers and curl.
	maxCookieBytes = 4096
	// maxCookieAge is the longest life that browsers give a cookie, in seconds.
	maxCookieAge = 400 * 24 * 60 * 60
)

// parseSetCookie returns nil for a header that a user agent ignores.
func parseSetCookie(header string) *http.Cookie {
	pair, attributes, _ := strings.Cut(header, ";")
	name, value, hasValue := cutPair(pair)
	if !hasValue || name == "" || len(name)+len(value) > maxCookieBytes || strings.ContainsFunc(header, isControl) {
		return nil
	}
	c := &http.Cookie{Name: name, Value: value} //nolint:gosec // the cookie is received, not served
	if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
		c.Value, c.Quoted = value[1:len(value)-1], true
	}
	for attribute := range strings.SplitSeq(attributes, ";") {
		setAttribute(c, attribute)
	}
	return c
}

func cutPair(pair string) (name, value string, hasValue bool) {
	name, value, hasValue = strings.Cut(pair, "=")
	return strings.Trim(name, " \t"), strings.Trim(value, " \t"), hasValue
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// setAttribute ignores an attribute that is unknown or has a bad value.
func setAttribute(c *http.Cookie, attribute string) { //nolint:gosec // the cookie is received, not served
	name, value, _ := cutPair(attribute)
	switch strings.ToLower(name) {
	case "expires":
		if date, ok := parseCookieDate(value); ok {
			c.Expires = date
		}
	case "max-age":
		if age, ok := parseMaxAge(value); ok {
			c.MaxAge = age
		}
	case "domain":
		if value != "" {
			c.Domain = strings.TrimPrefix(value, ".")
		}
	case "path":
		c.Path = value
	case "secure":
		c.Secure = true
	}
}

// parseMaxAge returns seconds, or -1 for an expired cookie, as in http.Cookie.
func parseMaxAge(value string) (age int, ok bool) {
	age, err := strconv.Atoi(value)
	if errors.Is(err, strconv.ErrSyntax) || value[0] == '+' {
		return 0, false
	}
	if age <= 0 {
		return -1, true
	}
	return min(age, maxCookieAge), true
}

var (
	timeOfDay = regexp.MustCompile(`^(\d\d?):(\d\d?):(\d\d?)(?:\D|$)`)
	months    = []string{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}
)

// cookieDate collects the parts of a date, which may come in any order. A part that is not found yet is -1.
type cookieDate struct{ year, month, day, hour, minute, second int }

func parseCookieDate(text string) (date time.Time, ok bool) {
	d := cookieDate{year: -1, month: -1, day: -1, hour: -1}
	for token := range strings.FieldsFuncSeq(text, isDateDelimiter) {
		d.add(token)
	}
	switch {
	case min(d.year, d.month, d.day, d.hour) < 0:
		return time.Time{}, false
	case d.year < 70:
		d.year += 2000
	case d.year < 100:
		d.year += 1900
	}
	date = time.Date(d.year, time.January+time.Month(d.month), d.day, d.hour, d.minute, d.second, 0, time.UTC)
	// time.Date normalises a part that is out of range, so a date that does not exist comes back changed.
	exists := date.Day() == d.day && date.Hour() == d.hour && date.Minute() == d.minute && date.Second() == d.second
	return date, exists && d.year >= 1601
}

func isDateDelimiter(r rune) bool {
	letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	return !letter && (r < '0' || r > ':') && r < 0x7f
}

// add assigns a token to the first missing part that it is valid for.
func (d *cookieDate) add(token string) {
	digits := len(token) - len(strings.TrimLeft(token, "0123456789"))
	number, _ := strconv.Atoi(token[:digits])
	month := slices.Index(months, strings.ToLower(token[:min(len(token), 3)]))
	var clock []string
	if d.hour < 0 && strings.Contains(token, ":") {
		clock = timeOfDay.FindStringSubmatch(token)
	}
	switch {
	case clock != nil:
		d.hour = number
		d.minute, _ = strconv.Atoi(clock[2])
		d.second, _ = strconv.Atoi(clock[3])
	case d.day < 0 && (digits == 1 || digits == 2):
		d.day = number
	case d.month < 0 && month >= 0:
		d.month = month
	case d.year < 0 && 2 <= digits && digits <= 4:
		d.year = number
	}
}
