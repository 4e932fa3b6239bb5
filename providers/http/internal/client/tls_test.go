package client

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestOlderVersionsAndSuitesCanBeAskedFor(t *testing.T) {
	const rsa = "TLS_RSA_WITH_AES_128_CBC_SHA"
	for _, c := range []struct {
		server      *tls.Config
		block, want string
	}{
		{&tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}},
			`"cipher_suites":["` + rsa + `"]`, "TLS 1.2 " + rsa},
		{&tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS10}, `"min_version":"1.0"`, "TLS 1.0"},
		{&tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}, `"max_version":"1.1"`, "TLS 1.1"},
	} {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, tls.VersionName(r.TLS.Version), " ", tls.CipherSuiteName(r.TLS.CipherSuite))
		})
		s.TLS = c.server
		s.StartTLS()
		if r := start(t, s.URL, `,"tls":{"insecure":true}`).Do(call(1, "")); r.ErrorKind != "tls" ||
			!strings.Contains(r.Error, "min_version or cipher_suites") {
			t.Errorf("without %s: %v", c.block, r)
		}
		if got := read(start(t, s.URL, `,"tls":{"insecure":true,`+c.block+`}`), 1, "", "body"); !strings.HasPrefix(got,
			c.want) {
			t.Errorf("with %s: %s", c.block, got)
		}
	}
	p := start(t, "https://127.0.0.1:1", "")
	for block, want := range map[string]string{
		`"cipher_suites":["AES128-SHA"]`: rsa, `"min_version":"TLS1"`: `"1.0"`,
		`"min_version":"1.3","max_version":"1.2"`: "above",
	} {
		found := p.Validate(sdktest.Call{Constants: `{"base_url":"https://127.0.0.1:1","tls":{` + block + `}}`}).Diagnostics
		if len(found) != 1 || !strings.Contains(found[0].Detail, want) {
			t.Errorf("%s: %v", block, found)
		}
	}
}

// identity returns a site's own certificate and key, to serve as a client's.
func identity(t *testing.T, s *testSite) (certificate, key []byte, block string) {
	key, err := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate = s.Certificate().Raw
	return certificate, key,
		`"cert_file":` + pemFile("CERTIFICATE", certificate) + `,"key_file":` + pemFile("PRIVATE KEY", key)
}

func TestTheCertificateIsSentWhateverIssuersTheServerNames(t *testing.T) {
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.TLS.PeerCertificates)) })
	s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert, ClientCAs: x509.NewCertPool()}
	s.TLS.ClientCAs.AddCert(&x509.Certificate{RawSubject: []byte("another issuer")})
	s.StartTLS()
	_, _, block := identity(t, s)
	equal(t, "certificates", read(start(t, s.URL, `,"tls":{"insecure":true,`+block+`}`), 1, "", "body"), "1")
}

// crypto/tls cannot renegotiate as a server, so this one is OpenSSL's.
func TestTheServerMayRenegotiate(t *testing.T) {
	needProgram(t, "openssl")
	lender, _ := secureSite(t, tls.NoClientCert, mirror)
	certificate, key, block := identity(t, lender)
	file := filepath.Join(t.TempDir(), "server.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{
		Type: "PRIVATE KEY", Bytes: key,
	})...)
	if err := os.WriteFile(file, both, 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), "openssl", "s_server", "-accept", "127.0.0.1:0", "-cert", file, "-tls1_2",
		"-naccept", "1", "-msg")
	commands, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	lines := bufio.NewScanner(output)
	await := func(prefix, word string) string {
		for lines.Scan() {
			if strings.HasPrefix(lines.Text(), prefix) && strings.Contains(lines.Text(), word) {
				return lines.Text()
			}
		}
		t.Fatalf("the server never printed %s %s", prefix, word)
		return ""
	}
	address := strings.TrimPrefix(await("ACCEPT ", ""), "ACCEPT ")
	pending := start(t, "https://"+address, `,"tls":{"insecure":true,`+block+`}`).Begin(call(1, "", "body"))
	await("GET /", "")
	// R has it renegotiate, and ask for a certificate.
	_, _ = io.WriteString(commands, "R\n")
	await("<<<", "CertificateVerify")
	await(">>>", "Finished")
	_, _ = io.WriteString(commands, ok)
	equal(t, "body", gjson.GetBytes(pending.Wait().Result, "body").Str, "hi")
}
