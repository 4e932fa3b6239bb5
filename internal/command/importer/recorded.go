package importer

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/simload/simload/internal/base/limit"
)

// maxRequests keeps an import within the 5,000 series that a run may have.
const maxRequests = 2000

// Recorded is a request as it went over the wire.
type Recorded struct {
	method  string
	URL     URL
	headers []Pair
	// body is read by the Content-Type among the headers.
	body string
	// parts or bodyFile stand in for a body that the input does not spell out.
	parts    []RecordedPart
	bodyFile *Attachment
	// SizeConfirmed says that the body's size is known to be the one that was sent.
	SizeConfirmed bool
	// Warnings are for the user to know about the body. Each goes on from the action's name.
	Warnings  []string
	transport transport
	// UsesCookieFile says that curl read or wrote a file of cookies.
	UsesCookieFile bool
	// startsSession says that the reply handed out a token or a session cookie.
	startsSession bool
	// Response is the recorded response, if the input has one.
	Response Response
}

// checkSize refuses what cannot fit in one configuration file, before the work of converting it.
func checkSize(all []Recorded) error {
	if len(all) > maxRequests {
		return fmt.Errorf("%d requests to replay are over the limit of %d; import fewer", len(all), maxRequests)
	}
	size := 0
	for _, r := range all {
		size += len(r.URL.path) + len(r.URL.query) + min(len(r.body), maxInlineBody)
		for _, h := range r.headers {
			size += len(h.name) + len(h.value) + 1
		}
		for _, p := range r.parts {
			size += len(p.name) + min(len(p.content), maxInlineBody) + 1
		}
	}
	// Shared headers, cookies and tokens are not written for each request.
	if size > 2*limit.SourceBytes {
		return ErrTooLarge
	}
	return nil
}

// Response is a recorded response.
type Response struct {
	status      int
	headers     []Pair
	cookies     []Pair
	contentType string
	body        string
}

type RecordedPart struct {
	PartHeader
	content string
	// file stands in for content.
	file *Attachment
	// Truncated says that the body ends inside this part.
	Truncated bool
}

// MarkMissing leaves the content to a file that the user must give.
func (p *RecordedPart) MarkMissing(reason string) {
	p.content, p.file = "", &Attachment{name: cmp.Or(p.filename, p.name), reason: reason}
}

// decodeMultipart returns the parts that it can read, and whether they are the whole form.
func decodeMultipart(contentType, body string) (parts []RecordedPart, complete bool) {
	_, parameters, _ := mime.ParseMediaType(contentType) // with no boundary, the reader fails
	form := multipart.NewReader(strings.NewReader(body), parameters["boundary"])
	for {
		p, err := form.NextRawPart()
		if err != nil {
			// The reader returns a bare EOF at the form's end, but also where the body stops inside a part's headers.
			return parts, err == io.EOF && strings.Contains(body, "--"+parameters["boundary"]+"--") //nolint:errorlint // a wrapped EOF is a fault
		}
		content, err := io.ReadAll(p)
		parts = append(parts, RecordedPart{PartHeader: ParsePartHeader(p), content: string(content), Truncated: err != nil})
		if err != nil {
			return parts, false
		}
	}
}

// suspicion is what the request as a whole says about its fields.
func (r Recorded) suspicion() suspicion {
	action, _ := FindHeader(r.headers, "SOAPAction")
	if r.startsSession || isLoginPath(r.URL.path) || isLoginPath(action) {
		return inLogin
	}
	return unsuspected
}
