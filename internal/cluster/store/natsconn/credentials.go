package natsconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/simload/simload/internal/cluster/keyring"
	"github.com/simload/simload/internal/state"
)

// maxCredentialsBytes is far more than any CA bundle needs.
const maxCredentialsBytes = 16 << 20

// errBadFile is wrapped by every error about a backend's credential files. No such error quotes a file's content.
var errBadFile = errors.New("cannot be used")

func badFile(setting, name, problem string) error {
	return fmt.Errorf("%s %s %w: %s", setting, name, errBadFile, problem)
}

// credentialOptions reread the files for each connection, so that renewed credentials take effect without a restart.
func credentialOptions(b state.Backend) (options []nats.Option) {
	if b.CredentialsFile != "" {
		token := func() (string, error) {
			user, err := loadUser(b.CredentialsFile)
			return user.token, err
		}
		sign := func(nonce []byte) ([]byte, error) {
			user, err := loadUser(b.CredentialsFile)
			if err != nil {
				return nil, err
			}
			return user.key.Sign(nonce)
		}
		options = append(options, nats.UserJWT(token, sign))
	}
	if b.ServerName != "" {
		options = append(options, nats.Secure(&tls.Config{ServerName: b.ServerName, MinVersion: tls.VersionTLS12}))
	}
	if b.CAFile == "" && b.CertFile == "" && b.KeyFile == "" {
		return options
	}
	var certificate nats.TLSCertHandler
	var authorities nats.RootCAsHandler
	if b.CertFile != "" || b.KeyFile != "" {
		certificate = func() (tls.Certificate, error) { return loadCertificate(b.CertFile, b.KeyFile) }
	}
	if b.CAFile != "" {
		authorities = func() (*x509.CertPool, error) {
			_, roots, err := readCertificates("ca_file", b.CAFile)
			return roots, err
		}
	}
	return append(options, nats.ClientTLSConfig(certificate, authorities))
}

// pastedSecret matches a credential, plain or in base64, that was given in place of its file's name.
var pastedSecret = regexp.MustCompile(
	`\n|---.?BEGIN|\bS[OAU][A-Z2-7]{56}\b|\beyJ[\w-]{20}|LS0tLS|^M[HI][\w+/]{60}|^[\w+/=]{200}`)

// readCredentials returns a file's text without the blank lines, indentation and CRs that an editor may have added.
func readCredentials(setting, name string) ([]byte, error) {
	data, err := keyring.ReadText(name, maxCredentialsBytes)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil && pastedSecret.MatchString(name) {
		return nil, fmt.Errorf("%s %w (%w): give the name of a file, and not its content", setting, errBadFile, err)
	} else if err != nil {
		return nil, badFile(setting, name, err.Error())
	}
	var text []byte
	for line := range strings.FieldsFuncSeq(string(data), func(r rune) bool { return r == '\r' || r == '\n' }) {
		// Concatenated files may have a byte order mark in the middle.
		line = strings.Trim(line, " \t\uFEFF")
		if line != "" {
			text = append(text, line+"\n"...)
		}
	}
	if len(text) == 0 {
		return nil, badFile(setting, name, "it is empty")
	}
	return text, nil
}

// natsUser is the content of a credentials file.
type natsUser struct {
	token  string
	claims *jwt.UserClaims
	key    nkeys.KeyPair
}

func loadUser(name string) (natsUser, error) {
	const setting = "credentials_file"
	text, err := readCredentials(setting, expandPath(name))
	if err != nil {
		return natsUser{}, err
	}
	user, problem := parseUser(text)
	if problem != "" {
		return natsUser{}, badFile(setting, name, problem+"; `nsc generate creds` writes such a file")
	}
	return user, nil
}

// expandPath expands ~ and environment variables in the name of a credentials file, as NATS's own tools do.
func expandPath(name string) string {
	name = os.ExpandEnv(name)
	rest, inHome := strings.CutPrefix(name, "~")
	if home, err := os.UserHomeDir(); inHome && err == nil {
		return filepath.Join(home, rest)
	}
	return name
}

// parseUser validates the JWT, since the NATS client would send any text to the server as a JWT, even the private key
// (the nkey seed). The libraries' errors are not passed on, in case they quote the text.
func parseUser(text []byte) (user natsUser, problem string) {
	token, _ := nkeys.ParseDecoratedJWT(text) // it never fails
	claims, badToken := jwt.DecodeUserClaims(strings.TrimSpace(token))
	key, badSeed := nkeys.ParseDecoratedUserNKey(text)
	switch {
	case badToken != nil && badSeed == nil:
		return user, "it has an nkey seed, but no valid user JWT before it"
	case badToken != nil:
		return user, "it must be text with a NATS user JWT and an nkey seed"
	case badSeed != nil:
		return user, "it has a user JWT, but no valid nkey seed after it"
	}
	public, _ := key.PublicKey() // after an error it does not match either
	if public != claims.Subject && !claims.BearerToken {
		return user, "its nkey seed and its JWT belong to different users"
	}
	return natsUser{token, claims, key}, ""
}

func loadCertificate(certFile, keyFile string) (tls.Certificate, error) {
	certificate, _, err := readCertificates("cert_file", certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readCredentials("key_file", keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	switch text := string(key); {
	case err == nil:
		return pair, nil
	case strings.Contains(text, "ENCRYPTED"):
		return pair, badFile("key_file", keyFile, "it has a passphrase; write a copy without one with `openssl pkey`")
	case strings.Contains(err.Error(), "does not match"):
		return pair, badFile("key_file", keyFile, "it is not the key of the first certificate in "+certFile)
	}
	return pair, badFile("key_file", keyFile, "it holds no whole private key in PEM form")
}

func readCertificates(setting, name string) (text []byte, pool *x509.CertPool, err error) {
	if text, err = readCredentials(setting, name); err != nil {
		return nil, nil, err
	}
	pool = x509.NewCertPool()
	found := pool.AppendCertsFromPEM(text)
	if !found {
		return nil, nil, badFile(setting, name,
			"it holds no whole certificate in PEM form, from a line -----BEGIN CERTIFICATE----- to its END line")
	}
	return text, pool, nil
}
