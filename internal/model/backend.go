package model

import (
	"strings"
	"time"
)

// DefaultWorkspace is the workspace of a backend that names none.
const DefaultWorkspace = "default"

// Backend says where a shared store is and how to reach it. One without URLs is the embedded store.
// It names the files that hold credentials, and never holds their content.
type Backend struct {
	URLs            []string `json:"urls,omitempty"`
	Workspace       string   `json:"workspace,omitempty"`
	CredentialsFile string   `json:"credentials_file,omitempty"`
	CAFile          string   `json:"ca_file,omitempty"`
	CertFile        string   `json:"cert_file,omitempty"`
	KeyFile         string   `json:"key_file,omitempty"`
	ServerName      string   `json:"server_name,omitempty"`
	// HeartbeatTimeout is zero for the backend's default.
	HeartbeatTimeout time.Duration `json:"heartbeat_timeout,omitempty"`
}

// Shared reports whether the store is a NATS server of its own, and not the embedded one.
func (b Backend) Shared() bool { return len(b.URLs) > 0 }

// Addresses lists the URLs without the passwords and tokens that they may hold.
func (b Backend) Addresses() []string {
	addresses := make([]string, len(b.URLs))
	for i, url := range b.URLs {
		addresses[i] = withoutCredentials(url)
	}
	return addresses
}

// withoutCredentials works on the text, so that a URL that does not parse gives nothing away either.
func withoutCredentials(url string) string {
	at := strings.LastIndex(url, "@")
	if at < 0 {
		return url
	}
	if scheme, _, found := strings.Cut(url[:at], "://"); found {
		return scheme + "://" + url[at+1:]
	}
	return url[at+1:]
}

// String names the store for people, without passwords.
func (b Backend) String() string {
	if !b.Shared() {
		return "the embedded store"
	}
	return "workspace " + b.Workspace + " at " + strings.Join(b.Addresses(), ",")
}
