package convert

import (
	"cmp"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// MaxRequests keeps an import within the 5,000 series that a run may have.
const MaxRequests = 2000

// Recorded is a request as it went over the wire.
type Recorded struct {
	Method  string
	URL     httpmsg.URL
	Headers []httpmsg.Pair
	// body is read by the Content-Type among the headers.
	Body string
	// parts or bodyFile stand in for a body that the input does not spell out.
	Parts    []RecordedPart
	BodyFile *importer.Attachment
	// SizeConfirmed says that the body's size is known to be the one that was sent.
	SizeConfirmed bool
	// Warnings are for the user to know about the body. Each goes on from the action's name.
	Warnings  []string
	Transport importer.Transport
	// UsesCookieFile says that curl read or wrote a file of cookies.
	UsesCookieFile bool
	// startsSession says that the reply handed out a token or a session cookie.
	StartsSession bool
	// Response is the recorded response, if the input has one.
	Response Response
}

// checkSize refuses what cannot fit in one configuration file, before the work of converting it.
func CheckSize(all []Recorded) error {
	if len(all) > MaxRequests {
		return fmt.Errorf("%d requests to replay are over the limit of %d; import fewer", len(all), MaxRequests)
	}
	size := 0
	for _, r := range all {
		size += len(r.URL.Path) + len(r.URL.Query) + min(len(r.Body), MaxInlineBody)
		for _, h := range r.Headers {
			size += len(h.Name) + len(h.Value) + 1
		}
		for _, p := range r.Parts {
			size += len(p.Name) + min(len(p.Content), MaxInlineBody) + 1
		}
	}
	// Shared headers, cookies and tokens are not written for each request.
	if size > 2*limit.SourceBytes {
		return importer.ErrTooLarge
	}
	return nil
}

// Response is a recorded response.
type Response struct {
	Status      int
	Headers     []httpmsg.Pair
	Cookies     []httpmsg.Pair
	ContentType string
	Body        string
}

type RecordedPart struct {
	httpmsg.PartHeader
	Content string
	// file stands in for content.
	File *importer.Attachment
	// Truncated says that the body ends inside this part.
	Truncated bool
}

// MarkMissing leaves the content to a file that the user must give.
func (p *RecordedPart) MarkMissing(reason string) {
	p.Content, p.File = "", &importer.Attachment{Name: cmp.Or(p.Filename, p.Name), Reason: reason}
}

// decodeMultipart returns the parts that it can read, and whether they are the whole form.
func DecodeMultipart(contentType, body string) (parts []RecordedPart, complete bool) {
	_, parameters, _ := mime.ParseMediaType(contentType) // with no boundary, the reader fails
	form := multipart.NewReader(strings.NewReader(body), parameters["boundary"])
	for {
		p, err := form.NextRawPart()
		if err != nil {
			// The reader returns a bare EOF at the form's end, but also where the body stops inside a part's headers.
			return parts, err == io.EOF && strings.Contains(body, "--"+parameters["boundary"]+"--") //nolint:errorlint // a wrapped EOF is a fault
		}
		content, err := io.ReadAll(p)
		parts = append(parts, RecordedPart{PartHeader: httpmsg.ParsePartHeader(p), Content: string(content), Truncated: err != nil})
		if err != nil {
			return parts, false
		}
	}
}

// suspicion is what the request as a whole says about its fields.
func (r Recorded) suspicion() secrets.Suspicion {
	action, _ := httpmsg.FindHeader(r.Headers, "SOAPAction")
	if r.StartsSession || secrets.IsLoginPath(r.URL.Path) || secrets.IsLoginPath(action) {
		return secrets.InLogin
	}
	return secrets.Unsuspected
}
