//go:build unix

package natstest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// Certificate is a certificate and its key, in PEM files.
type Certificate struct {
	CertFile, KeyFile string

	t      testing.TB
	parsed *x509.Certificate
	key    *ecdsa.PrivateKey
}

// NewAuthority creates a self-signed CA certificate, which is also a server certificate for 127.0.0.1 and nats.test.
func NewAuthority(t testing.TB, name string) *Certificate {
	t.Helper()
	return issue(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"nats.test"},
	})
}

// Client issues a certificate for the user with an email address.
func (c *Certificate) Client(email string, expires time.Time) *Certificate {
	c.t.Helper()
	return issue(c.t, c, &x509.Certificate{
		Subject: pkix.Name{CommonName: email}, EmailAddresses: []string{email}, NotAfter: expires,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// MutualTLS returns the tls block of a server that uses this certificate, and accepts only clients that it issued.
// check is verify or verify_and_map.
func (c *Certificate) MutualTLS(check string) string {
	return fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %q, %s: true }\n",
		c.CertFile, c.KeyFile, c.CertFile, check)
}

// issue creates a certificate, which is self-signed if issuer is nil.
func issue(t testing.TB, issuer *Certificate, template *x509.Certificate) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	if issuer == nil {
		issuer = &Certificate{parsed: template, key: key}
	}
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.parsed, key.Public(), issuer.key)
	must(t, err)
	parsed, err := x509.ParseCertificate(cert)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	dir := t.TempDir()
	c := &Certificate{t: t, parsed: parsed, key: key}
	c.CertFile, c.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(t, os.WriteFile(c.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return c
}

// Operator is a NATS JWT operator with one JetStream account, whose users have credentials files.
type Operator struct {
	// Config is for Options.Config.
	Config string

	t       testing.TB
	account nkeys.KeyPair
}

// NewOperator creates an operator whose account has no limits. limit, if it is not nil, can then set some.
func NewOperator(t testing.TB, limit func(*jwt.OperatorLimits)) *Operator {
	t.Helper()
	operator, operatorID := newKey(t, nkeys.CreateOperator)
	account, accountID := newKey(t, nkeys.CreateAccount)
	_, systemID := newKey(t, nkeys.CreateAccount)
	claims := jwt.NewAccountClaims(accountID)
	const noLimit = jwt.NoLimit
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: noLimit, Streams: noLimit, Consumer: noLimit}
	if limit != nil {
		limit(&claims.Limits)
	}
	config := fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload { %s: %q, %s: %q }",
		sign(t, jwt.NewOperatorClaims(operatorID), operator), systemID,
		systemID, sign(t, jwt.NewAccountClaims(systemID), operator), accountID, sign(t, claims, operator))
	return &Operator{Config: config, t: t, account: account}
}

// User writes the credentials file of a new user, and returns its name and the seed in it. edit may be nil.
func (o *Operator) User(edit func(*jwt.UserClaims)) (file, seed string) {
	o.t.Helper()
	key, id := newKey(o.t, nkeys.CreateUser)
	claims := jwt.NewUserClaims(id)
	if edit != nil {
		edit(claims)
	}
	rawSeed, err := key.Seed()
	must(o.t, err)
	text, err := jwt.FormatUserConfig(sign(o.t, claims, o.account), rawSeed)
	must(o.t, err)
	file = filepath.Join(o.t.TempDir(), "user.creds")
	must(o.t, os.WriteFile(file, text, 0o600))
	return file, string(rawSeed)
}

// Options returns the options for servers that trust the operator.
func (o *Operator) Options() Options {
	file, _ := o.User(nil)
	return Options{Config: o.Config, CredentialsFile: file}
}

func newKey(t testing.TB, create func() (nkeys.KeyPair, error)) (key nkeys.KeyPair, public string) {
	t.Helper()
	key, err := create()
	must(t, err)
	public, err = key.PublicKey()
	must(t, err)
	return key, public
}

func sign(t testing.TB, claims jwt.Claims, key nkeys.KeyPair) string {
	t.Helper()
	token, err := claims.Encode(key)
	must(t, err)
	return token
}
