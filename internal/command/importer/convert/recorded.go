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

// MaxRequests keeps an import within the 5,000 series of metrics that a run may have; each action needs a series.
const MaxRequests = 2000

// Recorded is a request as it was sent, in a form common to HAR files and curl commands.
type Recorded struct {
	Method  string
	URL     httpmsg.URL
	Headers httpmsg.Pairs
	// Body holds the raw bytes. The Content-Type header says how to read them.
	Body string
	// Parts or BodyFile replace Body where the input does not have the raw bytes.
	Parts    []RecordedPart
	BodyFile *importer.Attachment
	// SizeConfirmed means that the body is known to have the size that was sent.
	SizeConfirmed bool
	// Warnings are notes about the body. Each continues a sentence that starts with the action's name.
	Warnings       []string
	Transport      importer.Transport
	UsesCookieFile bool     // curl read or wrote a cookie file
	LogsIn         bool     // the response had a new token or session cookie
	Response       Response // zero if the input has none
}

// CheckSize refuses requests that cannot fit in one configuration file, before time is spent on converting them.
func CheckSize(requests []Recorded) error {
	if len(requests) > MaxRequests {
		return fmt.Errorf("%d requests to replay are over the limit of %d; import fewer", len(requests), MaxRequests)
	}
	size := 0
	for _, r := range requests {
		size += len(r.URL.Path) + len(r.URL.Query) + min(len(r.Body), MaxInlineBody)
		for _, h := range r.Headers {
			size += len(h.Name) + len(h.Value) + 1
		}
		for _, p := range r.Parts {
			size += len(p.Name) + min(len(p.Content), MaxInlineBody) + 1
		}
	}
	// Allow twice the limit, since shared headers, cookies and tokens are only written once.
	if size > 2*limit.SourceBytes {
		return importer.ErrTooLarge
	}
	return nil
}

// Response is a recorded response.
type Response struct {
	Status      int
	Headers     httpmsg.Pairs
	Cookies     httpmsg.Pairs
	ContentType string
	Body        string
}

// RecordedPart is one part of a recorded multipart form.
type RecordedPart struct {
	httpmsg.PartHeader
	Content   string
	File      *importer.Attachment // replaces Content if set
	Truncated bool                 // the body ends inside this part
}

// MarkMissing replaces the content with a file that the user must supply.
func (p *RecordedPart) MarkMissing(reason string) {
	p.Content, p.File = "", &importer.Attachment{Name: cmp.Or(p.Filename, p.Name), Reason: reason}
}

// DecodeMultipart returns the parts that can be read, and whether they are the whole form.
func DecodeMultipart(contentType, body string) (parts []RecordedPart, complete bool) {
	_, parameters, _ := mime.ParseMediaType(contentType) // with no boundary, the reader fails
	form := multipart.NewReader(strings.NewReader(body), parameters["boundary"])
	for {
		p, err := form.NextRawPart()
		if err != nil {
			// The reader returns a bare EOF at the form's end, but also where the body stops inside a part's headers.
			atEOF := err == io.EOF //nolint:errorlint // a wrapped EOF means a malformed form
			return parts, atEOF && strings.Contains(body, "--"+parameters["boundary"]+"--")
		}
		content, err := io.ReadAll(p)
		part := RecordedPart{PartHeader: httpmsg.ParsePartHeader(p), Content: string(content), Truncated: err != nil}
		parts = append(parts, part)
		if part.Truncated {
			return parts, false
		}
	}
}

// suspicion returns how likely all of the request's fields are to be secrets, which depends on whether it is a login.
func (r Recorded) suspicion() secrets.Suspicion {
	if r.LogsIn || secrets.IsLoginPath(r.URL.Path) || secrets.IsLoginPath(r.Headers.Get("SOAPAction")) {
		return secrets.InLogin
	}
	return secrets.Unsuspected
}
