package client

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

var curlSeeds = flag.Uint64("curl-seeds", 120, "how many scripts of each kind are played to simload and to curl")

// A script is what one client asks for, and what the server answers to each request in turn.
type script struct {
	// method and body are those of every URL. No method is GET.
	method, body string
	urls         []string
	// replies are sent as they are, and the connection is closed after each.
	replies []string
}

// outcome is what the server saw of a script, and what the client made of the last reply.
type outcome struct {
	Requests []string
	// Result is the status and the body, or "failed".
	Result string
}

func (o outcome) String() string { return fmt.Sprintf("%q after %q", o.Result, o.Requests) }

// scriptedProxy plays scripts. As it is the clients' proxy, a URL may name any host, and nothing leaves loopback.
type scriptedProxy struct {
	url      string
	mu       sync.Mutex
	replies  []string
	requests []string
}

func newScriptedProxy(t *testing.T) *scriptedProxy {
	s := &scriptedProxy{}
	s.url = serveRaw(t, func(c net.Conn) {
		request, err := describeIncoming(bufio.NewReader(c))
		if err == nil {
			_, _ = io.WriteString(c, s.next(request))
		}
	})
	return s
}

// describeIncoming gives a request's line, host, body and cookies. The cookies are sorted: see TestDifferencesFromCurl.
func describeIncoming(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", err
	}
	// net/http would refuse some of the targets.
	request, err := http.ReadRequest(bufio.NewReader(io.MultiReader(strings.NewReader("GET / HTTP/1.1\r\n"), r)))
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(request.Body)
	cookies := strings.Split(request.Header.Get("Cookie"), "; ")
	slices.Sort(cookies)
	words := []string{strings.TrimSuffix(line, " HTTP/1.1\r\n"), request.Host, string(body), strings.Join(cookies, "; ")}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "), err
}

func (s *scriptedProxy) next(request string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if len(s.requests) > len(s.replies) {
		return reply(http.StatusGone, "no more replies")
	}
	return s.replies[len(s.requests)-1]
}

func (s *scriptedProxy) play(sc script, client func(script) string) outcome {
	s.mu.Lock()
	s.replies, s.requests = sc.replies, nil
	s.mu.Unlock()
	result := client(sc)
	s.mu.Lock()
	defer s.mu.Unlock()
	return outcome{s.requests, result}
}

// reply is a plain response that closes its connection.
func reply(status int, body string, headers ...string) string {
	head := append([]string{fmt.Sprintf("HTTP/1.1 %d X", status), "Connection: close",
		fmt.Sprint("Content-Length: ", len(body))}, headers...)
	return strings.Join(head, "\r\n") + "\r\n\r\n" + body
}

// clientPair plays a script to simload and to curl.
type clientPair struct {
	t        *testing.T
	proxy    *scriptedProxy
	provider *sdktest.Provider
	clients  uint64
}

func newClientPair(t *testing.T) *clientPair {
	needProgram(t, "curl")
	proxy := newScriptedProxy(t)
	// Each reply closes its connection, whether or not it says so.
	settings := fmt.Sprintf(
		`{"allowed_hosts":["*.test","*.uk","*.io","localhost","127.0.0.1"],"keep_alive":false,"proxy":%q}`, proxy.url)
	return &clientPair{t: t, proxy: proxy, provider: sdktest.Start(t, Provider("dev"), settings)}
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("it runs %s", name)
	}
	_, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	}
	if err != nil {
		t.Skipf("this test needs %s", name)
	}
}

func (p *clientPair) play(sc script) (simload, curl outcome) {
	return p.proxy.play(sc, p.simload), p.proxy.play(sc, p.curl)
}

func (p *clientPair) simload(sc script) (result string) {
	p.clients++
	defer p.provider.EndClient(p.clients)
	for _, url := range sc.urls {
		args := map[string]string{"url": url}
		if sc.method != "" {
			args["method"] = sc.method
		}
		if sc.body != "" {
			args["body"] = sc.body
		}
		text, _ := json.Marshal(args)
		r := p.provider.Do(call(p.clients, string(text), "status", "body"))
		result = gjson.GetBytes(r.Result, "status").Raw + " " + gjson.GetBytes(r.Result, "body").Str
		if r.Status == proto.Status_FAILED {
			result = "failed"
		}
	}
	return result
}

func (p *clientPair) curl(sc script) string {
	args := []string{
		"--disable", "--silent", "--globoff", "--max-time", "20", "--proxy", p.proxy.url, "--noproxy", "", "--proto", "=http",
		"--location", "--max-redirs", "50", "--compressed", "--cookie", "", "--write-out", "%{stderr}\n%{http_code}",
	}
	switch sc.method {
	case "":
	case http.MethodPost:
		args = append(args, "--data-binary", sc.body)
	case http.MethodHead:
		args = append(args, "--head", "--output", os.DevNull)
	default:
		args = append(args, "--request", sc.method, "--data-binary", sc.body)
	}
	for _, url := range sc.urls[:len(sc.urls)-1] {
		args = append(args, "--output", os.DevNull, url)
	}
	var body, statuses bytes.Buffer
	command := exec.CommandContext(p.t.Context(), "curl", append(args, sc.urls[len(sc.urls)-1])...)
	command.Stdout, command.Stderr = &body, &statuses
	err := command.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return "failed"
	} else if err != nil {
		p.t.Fatal(err)
	}
	return statuses.String()[statuses.Len()-len("200"):] + " " + body.String()
}

func TestAgreementWithCurl(t *testing.T) {
	for kind, generate := range map[string]func(random) script{
		"replies": replyScript, "cookies": cookieScript, "redirects": redirectScript,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			pair, read := newClientPair(t), uint64(0)
			for seed := range *curlSeeds {
				sc := generate(random{rand.New(rand.NewPCG(seed, 0))})
				simload, curl := pair.play(sc)
				if simload.String() != curl.String() {
					t.Errorf("seed %d: for %.600q\nsimload: %.900s\ncurl:    %.900s", seed, sc.replies, simload, curl)
				}
				if curl.Result != "failed" {
					read++
				}
			}
			if read < *curlSeeds/2 {
				t.Errorf("curl read only %d scripts of %d to their end", read, *curlSeeds)
			}
		})
	}
}
