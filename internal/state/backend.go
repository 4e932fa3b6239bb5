package state

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// DefaultWorkspace is the workspace of a backend that names none.
const DefaultWorkspace = "default"

// Backend says where a shared store is and how to connect to it. Without URLs, it means the embedded store, whose
// default workspace has an empty name. It holds the names of credential files, never their content.
type Backend struct {
	URLs            []string `json:"urls,omitempty"`
	Workspace       string   `json:"workspace,omitempty"`
	CredentialsFile string   `json:"credentials_file,omitempty"`
	CAFile          string   `json:"ca_file,omitempty"`
	CertFile        string   `json:"cert_file,omitempty"`
	KeyFile         string   `json:"key_file,omitempty"`
	ServerName      string   `json:"server_name,omitempty"`
	// HeartbeatTimeout is zero for the backend's default.
	HeartbeatTimeout time.Duration `json:"heartbeat_timeout_ns,omitempty"`
}

// Shared reports whether the store is an external NATS server or cluster, and not the embedded one.
func (b Backend) Shared() bool { return len(b.URLs) > 0 }

// Addresses lists the URLs without the passwords and tokens that they may hold.
func (b Backend) Addresses() []string {
	addresses := make([]string, len(b.URLs))
	for i, address := range b.URLs {
		addresses[i] = withoutCredentials(address)
	}
	return addresses
}

// withoutCredentials does not parse the URL, so that it also hides the credentials in an invalid one.
func withoutCredentials(address string) string {
	at := strings.LastIndex(address, "@")
	if at < 0 {
		return address
	}
	if scheme, _, found := strings.Cut(address[:at], "://"); found {
		return scheme + "://" + address[at+1:]
	}
	return address[at+1:]
}

// String describes the store for messages, without passwords.
func (b Backend) String() string {
	if !b.Shared() && b.Workspace == "" {
		return "the embedded store"
	} else if !b.Shared() {
		return "workspace " + b.Workspace + " of the embedded store"
	}
	return "workspace " + b.Workspace + " at " + strings.Join(b.Addresses(), ",")
}

// SameAs reports whether two backends clearly name one workspace: on the embedded store, or on a common server.
func (b Backend) SameAs(other Backend) bool {
	if !b.Shared() || !other.Shared() {
		return b.Shared() == other.Shared() && b.Workspace == other.Workspace
	}
	return b.Workspace == other.Workspace && b.SharesServer(other)
}

// SharesServer reports whether two backends have a server address in common.
func (b Backend) SharesServer(other Backend) bool {
	return slices.ContainsFunc(b.Addresses(), func(a string) bool { return slices.Contains(other.Addresses(), a) })
}

// ParseURLs parses comma-separated lists of NATS server addresses. The default scheme is nats://.
func ParseURLs(texts ...string) (urls []string, err error) {
	for text := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		u, err := url.Parse(text)
		// An @ after the host means that part of a password was parsed as the host.
		if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") ||
			!slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			// The address is not quoted, since any part of it may be a password.
			return nil, fmt.Errorf("address %d is not a URL such as nats://host:4222 or tls://host:4222 "+
				"(percent-encode a password's punctuation)", len(urls)+1)
		}
		urls = append(urls, text)
	}
	if len(urls) == 0 {
		return nil, errors.New("it names no server; write one such as nats://host:4222")
	}
	return urls, nil
}

// A workspace's name becomes part of the names of streams and subjects.
var workspaceName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// CheckWorkspaceName rejects a name that a store cannot use.
func CheckWorkspaceName(name string) error {
	if !workspaceName.MatchString(name) {
		return errors.New("a workspace's name is 1 to 64 letters, digits, dashes and underscores")
	}
	return nil
}
