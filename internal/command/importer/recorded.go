package importer

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/limit"
)

// maxRequests keeps an import within the 5,000 series that a run may have.
const maxRequests = 2000

// recorded is a request as it went over the wire.
type recorded struct {
	method  string
	url     location
	headers []pair
	// body is read by the Content-Type among the headers.
	body string
	// parts or bodyFile stand in for a body that the input does not spell out.
	parts    []recordedPart
	bodyFile *attachment
	// whole says that the body's size is known to be the one that was sent.
	whole bool
	// remarks are for the user to know about the body. Each goes on from the action's name.
	remarks   []string
	transport transport
	// cookieFile says that curl read or wrote a file of cookies.
	cookieFile bool
	// startsSession says that the reply handed out a token or a session cookie.
	startsSession bool
	// reply is the recorded response, if the input has one.
	reply reply
}

// checkSize refuses what cannot fit in one configuration file, before the work of converting it.
func checkSize(all []recorded) error {
	if len(all) > maxRequests {
		return fmt.Errorf("%d requests to replay are over the limit of %d; import fewer", len(all), maxRequests)
	}
	size := 0
	for _, r := range all {
		size += len(r.url.path) + len(r.url.query) + min(len(r.body), maxBody)
		for _, h := range r.headers {
			size += len(h.name) + len(h.value) + 1
		}
		for _, p := range r.parts {
			size += len(p.name) + min(len(p.content), maxBody) + 1
		}
	}
	// Shared headers, cookies and tokens are not written for each request.
	if size > 2*limit.SourceBytes {
		return errTooMuch
	}
	return nil
}

type pair struct{ name, value string }

// attachment is a file that a request sends. It is never read.
type attachment struct {
	name   string
	exists bool
	// reason says why the user must give the file, in words that follow "which". It may be empty.
	reason string
}

func header(headers []pair, name string) (string, bool) {
	i := slices.IndexFunc(headers, func(h pair) bool { return strings.EqualFold(h.name, name) })
	if i < 0 {
		return "", false
	}
	return headers[i].value, true
}

// location is an HTTP URL, with its path and query escaped as they were.
type location struct {
	scheme string
	// host has no port if that is the scheme's own, so a site is one host under both schemes.
	host        string
	user        *url.Userinfo
	path, query string
}

var (
	urlParts     = regexp.MustCompile(`(?is)^(https?)://([^/?#]+)([^?#]*)\??([^#]*)`)
	defaultPorts = map[string]string{"http": ":80", "https": ":443"}
	errNotHTTP   = errors.New("not an http:// or https:// URL")
)

// locate leaves the path and query unparsed, as browsers send some that net/url refuses.
func locate(address string) (location, error) {
	m := urlParts.FindStringSubmatch(address)
	if m == nil {
		return location{}, errNotHTTP
	}
	u, err := url.Parse(m[1] + "://" + m[2])
	if err != nil || u.Hostname() == "" {
		return location{}, errNotHTTP
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
	return location{u.Scheme, host, u.User, "/" + strings.TrimPrefix(m[3], "/"), m[4]}, nil
}

func (l location) origin() string { return l.scheme + "://" + l.host }

func (l location) String() string {
	if l.query == "" {
		return l.origin() + l.path
	}
	return l.origin() + l.path + "?" + l.query
}

// decodeFields takes a query or a form apart, unless it is not made of name=value pairs.
func decodeFields(encoded string) (fields []pair, ok bool) {
	for one := range strings.SplitSeq(encoded, "&") {
		name, value, paired := strings.Cut(one, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || strings.ContainsAny(name, "<>{}\"\n") {
			return nil, false
		}
		fields = append(fields, pair{name, value})
	}
	return fields, true
}
