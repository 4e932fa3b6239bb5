package store

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The server's error codes that the library has no name for.
const (
	codeNoPeers               jetstream.ErrorCode = 10005
	codeInsufficientResources jetstream.ErrorCode = 10023
	codeStorageExceeded       jetstream.ErrorCode = 10047
	codeAccountExceeded       jetstream.ErrorCode = 10002
	codeStoreFailed           jetstream.ErrorCode = 10077
	codeStreamOffline         jetstream.ErrorCode = 10118
)

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// explainDial adds the remedy to a failure to connect.
func explainDial(err error) error {
	_, badURL := errors.AsType[*url.Error](err)
	_, badFile := errors.AsType[*fs.PathError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch text := strings.ToLower(err.Error()); {
	case badURL: // its text would quote the password
		return errors.New("the address is not a URL such as nats://127.0.0.1:4222; a password in it must be percent-encoded")
	case badFile:
		return err
	case strings.Contains(text, "authoriz") || strings.Contains(text, "authentic"):
		return fmt.Errorf("the server refused the credentials (%w): check the user and password in the URL, or credentials_file", err)
	case untrusted:
		return fmt.Errorf("the server's TLS certificate is not trusted (%w): check ca_file and server_name", err)
	case strings.Contains(text, "tls") || strings.Contains(text, "certificate") || errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("TLS failed (%w): check that the server uses it, and ca_file, cert_file and key_file", err)
	case strings.Contains(text, "nkey") || strings.Contains(text, "jwt"):
		return fmt.Errorf("the credentials cannot be used (%w): check credentials_file", err)
	}
	return fmt.Errorf("no NATS server answers there (%w): check the address, and that the server is running", err)
}

// explainBind adds the remedy to a failure to find or make a workspace's streams.
func explainBind(err error) error {
	code := codeOf(err)
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return errors.New("JetStream is turned off on this NATS server, or for this account: start nats-server with --jetstream")
	case code == codeStorageExceeded, code == codeAccountExceeded, code == codeNoPeers && strings.Contains(err.Error(), "storage"):
		return fmt.Errorf("the server has too little storage (%w): a workspace reserves 2 GiB for its history on each node, "+
			"so free some disk or raise max_file_store", err)
	case code == codeNoPeers, code == codeInsufficientResources:
		return fmt.Errorf("the cluster cannot hold a new workspace (%w): that takes three running nodes, each with 2 GiB of storage to spare", err)
	}
	return err
}
