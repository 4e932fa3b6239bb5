package natsconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

func containsAny(err error, fragments ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(text, fragment) })
}

func isAuthError(err error) bool { return containsAny(err, "authoriz", "authentic") }

// isRejection reports whether a connection failed because of its credentials, and not because of an outage.
func isRejection(err error) bool {
	return errors.Is(err, errBadFile) || isAuthError(err) || containsAny(err, "certificate")
}

// explainDial adds the remedy to a failure to connect.
func explainDial(b state.Backend, err error) error {
	_, badURL := errors.AsType[*url.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case badURL: // the error's text would quote the password
		return errors.New("the address is not a URL such as nats://127.0.0.1:4222; a password in it must be percent-encoded")
	case errors.Is(err, errBadFile):
		return err
	case untrusted:
		return fmt.Errorf("the server's TLS certificate is not trusted (%w): check ca_file and server_name", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("TLS failed (%w): check that the server uses it", err)
	case containsAny(err, "tls", "certificate"):
		return fmt.Errorf("TLS failed (%w): %s", err, certificateAdvice(b))
	case isAuthError(err):
		return fmt.Errorf("the server refused the credentials (%w): %s", err, credentialsAdvice(b))
	case containsAny(err, "maximum") && containsAny(err, "connections"):
		return fmt.Errorf("the server takes no more connections (%w): "+
			"raise max_connections of the server or the account", err)
	}
	return fmt.Errorf("no NATS server answers there (%w): check the address, and that the server is running", err)
}

// certificateAdvice inspects the client's certificate, since a server does not say what is wrong with it.
func certificateAdvice(b state.Backend) string {
	if b.CertFile == "" {
		return "if the server requires a client certificate, give cert_file and key_file"
	}
	pair, err := loadCertificate(b.CertFile, b.KeyFile)
	if err != nil {
		return err.Error()
	}
	if problem := validityProblem(pair.Leaf.NotBefore, pair.Leaf.NotAfter); problem != "" {
		return fmt.Sprintf("the certificate in cert_file %s %s", b.CertFile, problem)
	}
	return fmt.Sprintf("check that the server trusts %q, which issued cert_file %s, "+
		"and that the certificate is one for clients", pair.Leaf.Issuer, b.CertFile)
}

// credentialsAdvice inspects the user's credentials. Validity dates are checked only after the server has rejected
// them, so that a wrong local clock cannot block a halt.
func credentialsAdvice(b state.Backend) string {
	const checkURL = "check the user and password in the URL, or give credentials_file"
	if b.CredentialsFile == "" && b.CertFile != "" {
		return "with verify_and_map, cert_file " + b.CertFile + " must name one of the server's users; otherwise " + checkURL
	} else if b.CredentialsFile == "" {
		return checkURL
	}
	user, err := loadUser(b.CredentialsFile)
	if err != nil {
		return err.Error()
	}
	var expires time.Time
	if user.claims.Expires != 0 {
		expires = time.Unix(user.claims.Expires, 0)
	}
	if problem := validityProblem(time.Unix(user.claims.NotBefore, 0), expires); problem != "" {
		return fmt.Sprintf("the JWT in credentials_file %s %s", b.CredentialsFile, problem)
	}
	return "check that credentials_file " + b.CredentialsFile + " is for this server, " +
		"and that its user and account are neither revoked nor expired"
}

// validityProblem returns "" if the current time is within the range. A zero until means no expiry.
func validityProblem(from, until time.Time) string {
	switch now := time.Now(); {
	case now.Before(from):
		return "is not valid before " + from.UTC().Format(time.RFC3339)
	case !until.IsZero() && now.After(until):
		return "expired at " + until.UTC().Format(time.RFC3339) + "; renew it"
	}
	return ""
}

var permissionViolation = regexp.MustCompile(`(?i)for (publish|subscription) to ("[^"]*")`)

// explainDenial wraps ErrDenied, and names the permission that is missing.
func explainDenial(err error) error {
	const remedy = `allow it, or see "Permissions" in the manual for all that simload needs`
	parts := permissionViolation.FindStringSubmatch(err.Error())
	switch {
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return fmt.Errorf("%w: this user may have no more subscriptions; "+
			"raise max_subscriptions (subs in a JWT) to 32 or more", ErrDenied)
	case parts == nil:
		return fmt.Errorf("%w (%w); %s", ErrDenied, err, remedy)
	case strings.EqualFold(parts[1], "publish"):
		return fmt.Errorf("%w: this user may not publish to %s; %s", ErrDenied, parts[2], remedy)
	}
	return fmt.Errorf("%w: this user may not subscribe to %s; %s", ErrDenied, parts[2], remedy)
}
