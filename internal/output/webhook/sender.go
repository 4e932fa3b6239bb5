// Package webhook posts notices to webhooks, as Slack messages or plain JSON, and retries those that fail.
package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/simload/simload/internal/output/notify"
)

const (
	// maxQueued is how many notices may wait for one address.
	maxQueued      = 64
	requestTimeout = 10 * time.Second
	maxRetries     = 3
	minBackoff     = 500 * time.Millisecond
	// maxBackoff caps Retry-After.
	maxBackoff = time.Minute
)

// Endpoint is where notices go.
type Endpoint struct {
	// Kind is "slack" or "webhook".
	Kind string
	// URL is a secret.
	URL     string
	Mention string
	Links   map[string]string
}

// body returns a notice's request body. Only a run's first notice, a breach and a disarmed schedule mention anyone.
func (e Endpoint) body(n notify.Notice) ([]byte, error) {
	n.FormatVersion, n.Links = notify.FormatVersion, e.Links
	if n.Expected != nil || n.Breach != nil || n.Event == notify.Disarmed {
		n.Mention = e.Mention
	}
	if e.Kind == "slack" {
		return json.Marshal(map[string]string{"text": n.SlackText()})
	}
	n.At = n.At.UTC()
	return json.Marshal(n)
}

type delivery struct {
	to     Endpoint
	notice notify.Notice
}

// Sender delivers notices in the background, in order for each address.
type Sender struct {
	client  *retryablehttp.Client
	log     *log.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	queues map[string][]delivery // by URL; an entry exists for as long as its worker runs
}

// NewSender returns a sender that logs failed deliveries. It never logs a URL.
func NewSender(logger *log.Logger) *Sender {
	c := retryablehttp.NewClient()
	c.Logger, c.RetryMax, c.RetryWaitMin, c.RetryWaitMax = nil, maxRetries, minBackoff, maxBackoff
	c.CheckRetry, c.Backoff, c.ErrorHandler = shouldRetry, backoff, retryablehttp.PassthroughErrorHandler
	c.HTTPClient.Timeout = requestTimeout
	c.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	s := &Sender{client: c, log: logger, queues: map[string][]delivery{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// shouldRetry does not retry a request that was sent and got no response, since the message may have been posted.
func shouldRetry(ctx context.Context, resp *http.Response, err error) (bool, error) {
	if err != nil {
		return ctx.Err() == nil && isDialError(err), nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, resp, nil)
}

func isDialError(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect")
}

func backoff(minWait, maxWait time.Duration, attempt int, resp *http.Response) time.Duration {
	return min(retryablehttp.DefaultBackoff(minWait, maxWait, attempt, resp), maxWait)
}

// Send queues a notice and returns at once. A full queue drops its oldest notice.
func (s *Sender) Send(to Endpoint, n notify.Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue, hasWorker := s.queues[to.URL]
	if len(queue) == maxQueued {
		s.logDropped(queue[0], errors.New("too many notices are waiting"))
		queue = queue[1:]
	}
	s.queues[to.URL] = append(queue, delivery{to, n})
	if !hasWorker {
		s.workers.Go(func() { s.drainQueue(to.URL) })
	}
}

// Close waits up to linger for the queued notices, and drops the rest. Send must not be called afterwards.
func (s *Sender) Close(linger time.Duration) {
	timer := time.AfterFunc(linger, s.cancel)
	s.workers.Wait()
	timer.Stop()
	s.cancel()
	s.client.HTTPClient.CloseIdleConnections()
}

func (s *Sender) drainQueue(address string) {
	for d, ok := s.dequeue(address); ok; d, ok = s.dequeue(address) {
		if err := s.deliver(d); err != nil {
			s.logDropped(d, err)
		}
	}
}

func (s *Sender) dequeue(address string) (delivery, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queues[address]
	if len(queue) == 0 {
		delete(s.queues, address)
		return delivery{}, false
	}
	s.queues[address] = queue[1:]
	return queue[0], true
}

func (s *Sender) logDropped(d delivery, reason error) {
	s.log.Printf("simulation %s: notify %q: the %s notice was not delivered: %v",
		d.notice.Simulation, d.to.Kind, d.notice.Event, reason)
}

// deliver posts one notice. It never returns an error from net/http, as those contain the secret URL.
func (s *Sender) deliver(d delivery) error {
	body, err := d.to.body(d.notice)
	if err != nil {
		return err
	}
	req, err := retryablehttp.NewRequestWithContext(s.ctx, http.MethodPost, d.to.URL, body)
	if err != nil || req.URL.Host == "" || req.URL.Scheme != "http" && req.URL.Scheme != "https" {
		return errors.New("its url is not an http or https address")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return errors.New(describeError(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the webhook answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

func describeError(err error) string {
	switch {
	case errors.Is(err, context.Canceled):
		return "the agent ended before the webhook accepted it"
	case errors.As(err, new(*net.DNSError)):
		return "the webhook's host name could not be resolved"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the webhook's certificate is not trusted"
	case isDialError(err):
		return "the webhook could not be reached"
	case os.IsTimeout(err):
		return fmt.Sprintf("the webhook did not answer in %s", requestTimeout)
	}
	return "the connection to the webhook failed"
}
