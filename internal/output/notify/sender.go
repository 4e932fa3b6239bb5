package notify

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	// queueLength is how many notices may wait for one address.
	queueLength = 64
	timeout     = 10 * time.Second
	retries     = 3
	firstWait   = 500 * time.Millisecond
	// longestWait caps Retry-After.
	longestWait = time.Minute
)

// Webhook is where notices go.
type Webhook struct {
	// Kind is "slack" or "webhook".
	Kind string
	// URL is a secret.
	URL     string
	Mention string
	Links   map[string]string
}

// body returns what the webhook is sent. The mention goes with a run's first
// notice, and with what needs someone's attention.
func (w Webhook) body(n Notice) ([]byte, error) {
	n.FormatVersion, n.Links = formatVersion, w.Links
	if n.Expected != nil || n.Breach != nil || n.Event == Disarmed {
		n.Mention = w.Mention
	}
	if w.Kind == "slack" {
		return json.Marshal(map[string]string{"text": n.slack()})
	}
	n.At = n.At.UTC()
	return json.Marshal(n)
}

type letter struct {
	to     Webhook
	notice Notice
}

// Sender delivers notices in the background, in order for each address.
type Sender struct {
	client  *retryablehttp.Client
	log     *log.Logger
	ctx     context.Context
	giveUp  context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry for each address that has a worker.
	waiting map[string][]letter
}

// NewSender returns a sender that logs what it fails to deliver, without the address.
func NewSender(logger *log.Logger) *Sender {
	c := retryablehttp.NewClient()
	c.Logger, c.RetryMax, c.RetryWaitMin, c.RetryWaitMax = nil, retries, firstWait, longestWait
	c.CheckRetry, c.Backoff, c.ErrorHandler = retryable, backoff, retryablehttp.PassthroughErrorHandler
	c.HTTPClient.Timeout = timeout
	c.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s := &Sender{client: c, log: logger, waiting: map[string][]letter{}}
	s.ctx, s.giveUp = context.WithCancel(context.Background())
	return s
}

// retryable leaves out a request that went and got no answer: it may have been posted.
func retryable(ctx context.Context, resp *http.Response, err error) (bool, error) {
	if err != nil {
		return ctx.Err() == nil && unreached(err), nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, resp, nil)
}

func unreached(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect")
}

func backoff(least, most time.Duration, attempt int, resp *http.Response) time.Duration {
	return min(retryablehttp.DefaultBackoff(least, most, attempt, resp), most)
}

// Send queues a notice and returns at once. A full queue loses its oldest.
func (s *Sender) Send(to Webhook, n Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, working := s.waiting[to.URL]
	if len(queue) == queueLength {
		s.lose(queue[0], errors.New("too many notices are waiting"))
		queue = queue[1:]
	}
	s.waiting[to.URL] = append(queue, letter{to, n})
	if !working {
		s.workers.Go(func() { s.work(to.URL) })
	}
}

// Close waits up to linger for what is queued, and gives up the rest. Send must not follow it.
func (s *Sender) Close(linger time.Duration) {
	timer := time.AfterFunc(linger, s.giveUp)
	s.workers.Wait()
	timer.Stop()
	s.giveUp()
	s.client.HTTPClient.CloseIdleConnections()
}

func (s *Sender) work(address string) {
	for l, ok := s.next(address); ok; l, ok = s.next(address) {
		if err := s.deliver(l); err != nil {
			s.lose(l, err)
		}
	}
}

func (s *Sender) next(address string) (letter, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.waiting[address]
	if len(queue) == 0 {
		delete(s.waiting, address)
		return letter{}, false
	}
	s.waiting[address] = queue[1:]
	return queue[0], true
}

func (s *Sender) lose(l letter, why error) {
	s.log.Printf("simulation %s: notify %q: the %s notice was not delivered: %v", l.notice.Simulation, l.to.Kind, l.notice.Event, why)
}

// deliver returns errors in its own words, as those of net/http hold the address.
func (s *Sender) deliver(l letter) error {
	body, err := l.to.body(l.notice)
	if err != nil {
		return err
	}
	req, err := retryablehttp.NewRequestWithContext(s.ctx, http.MethodPost, l.to.URL, body)
	if err != nil || !isWeb(req.URL) {
		return errors.New("its url is not an http or https address")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return errors.New(cause(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

func isWeb(u *url.URL) bool { return (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" }

func cause(err error) string {
	switch {
	case errors.Is(err, context.Canceled):
		return "the agent ended before the webhook took it"
	case errors.As(err, new(*net.DNSError)):
		return "the webhook's host name could not be resolved"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the webhook's certificate is not trusted"
	case unreached(err):
		return "the webhook could not be reached"
	case os.IsTimeout(err):
		return fmt.Sprintf("the webhook did not answer in %s", timeout)
	}
	return "the connection to the webhook failed"
}
