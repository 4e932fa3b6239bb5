package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"pgregory.net/rapid"
)

func TestNames(t *testing.T) {
	for want, names := range map[bool][]string{
		true:  {"password", "client_secret", "accessToken", "X-Api-Key", "token", "Proxy-Authorization", "Set-Cookie"},
		false: {"page_token", "nextPageToken", "tokens", "secretary", "Idempotency-Key", "key", "Accept"},
	} {
		for _, name := range names {
			if IsCredentialHeader(name) != want {
				t.Errorf("%s is a credential: want %v", name, want)
			}
		}
	}
}

func TestTextMasksCredentialFields(t *testing.T) {
	for text, want := range map[string]string{
		`{"refresh_token": "abcdef12", "id": "abcdef13"} abcdef12`: `{"refresh_token": "(sensitive)", "id": "abcdef13"} ` +
			`(sensitive)`,
		`> GET /a?api_key=abcdef12&page_token=abcdef13`: `> GET /a?api_key=(sensitive)&page_token=abcdef13`,
		"< X-Auth-Token: abcdef12\n< X-Id: abcdef13":    "< X-Auth-Token: (sensitive)\n< X-Id: abcdef13",
		`{"token":"a word of a stream"}`:                `{"token":"a word of a stream"}`,
		`dial http://ann:pw@host/`:                      `dial http://ann:(sensitive)@host/`,
	} {
		if got := Text(text, nil); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestPasswordsOfAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"http://ann:p%40ss@host:8080":            "p%40ss p@ss",
		"postgres://ann:p@ss@host/db":            "p@ss",
		"postgres://host/db?password=word&x=1":   "word",
		"ann:w/o@rd@tcp(host:3306)/db":           "w/o@rd",
		"ann:word@/db":                           "word",
		"host=db user=ann password=word port=1":  "word",
		"host=db password = 'two words' port=1":  "two words",
		"https://host/@ann/posts":                "",
		"postgres://ann@host/db?sslmode=disable": "",
	} {
		if got := strings.Join(Passwords(address), " "); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestCookiesKeepTheirNames(t *testing.T) {
	masked, values := Cookies(
		"> Cookie: lang=en; id=long-value; YmFyZS10b2tlbg==\n< set-cookie: id=\"other-value\"; Path=/\n< Cookies: 2")
	if want := "> Cookie: lang=(sensitive); id=(sensitive);(sensitive)\n< set-cookie: id=(sensitive); Path=/\n" +
		"< Cookies: 2"; masked != want {
		t.Errorf("got  %s\nwant %s", masked, want)
	}
	if got := strings.Join(values, " "); got != "long-value YmFyZS10b2tlbg== other-value" {
		t.Errorf("got the values %s", got)
	}
}

func TestEveryEncodingOfASecretIsMasked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		core := rapid.StringMatching(`[A-Z0-9]{12,20}`).Draw(t, "core")
		secret := rapid.StringMatching(`[ /&<"é]{0,2}`).Draw(t, "start") + core
		user := rapid.StringMatching(`[a-z]{0,5}:`).Draw(t, "user")
		asJSON, _ := json.Marshal(secret)
		for _, encoding := range []string{secret, url.QueryEscape(secret), html.EscapeString(secret), string(asJSON)} {
			if got := Values("a "+encoding+" b", []string{secret}); strings.Contains(got, core[:6]) {
				t.Fatalf("%q is left as %q", encoding, got)
			}
		}
		// What is left of basic authentication is at most two bytes at either end of the secret.
		masked := Values(base64.StdEncoding.EncodeToString([]byte(user+secret)), []string{secret})
		before, after, found := strings.Cut(masked, "(sensitive)")
		if !found || len(before) > (len(user)+2)/3*4 || len(after) > 4 {
			t.Fatalf("got %q", masked)
		}
	})
}

func TestHoldsSecret(t *testing.T) {
	for text, want := range map[string]bool{
		`url = "https://ann:pw@host"`:            true,
		"-----BEGIN EC PRIVATE KEY-----":         true,
		`url = "https://ann:${env("PW")}@host"`:  false,
		`url = "https://ann:${var.pw}@host"`:     false,
		`url = "http://host:80/users/ann@a.org"`: false,
		"-----BEGIN CERTIFICATE-----":            false,
	} {
		if HoldsSecret([]byte(text)) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func source(name, text string) []byte {
	file, _ := hclsyntax.ParseConfig([]byte(text), name, hcl.InitialPos)
	return Source(name, file)
}

func TestSourceMasksLiteralSecrets(t *testing.T) {
	for _, c := range [][3]string{
		{"a.simvars", "pw = \"open\nn = 3", "pw = \"****\n*****"},
		{"a.sim.hcl", `json = { user = "ann", password = "open" }`, `json = { user = "ann", password = "****" }`},
		{"a.sim.hcl", "module \"a\" {\nsource = \"./a\"\npn = \"open\"\n}",
			"module \"a\" {\nsource = \"./a\"\npn = \"****\"\n}"},
		{"a.sim.hcl", `source = "git::https://open@host/a"`, `source = "git::https://****@host/a"`},
		{"a.sim.hcl", `bearer = "ab${state.x}"`, `bearer = "**${state.x}"`},
		{"a.sim.hcl", `base_url = "ftp://ann:open@host"`, `base_url = "ftp://ann:****@host"`},
		{"a.sim.hcl", "variable \"a\" {\ndefault = [\"open\"]\nsensitive = true\n}",
			"variable \"a\" {\ndefault = [\"****\"]\nsensitive = true\n}"},
	} {
		if got := string(source(c[0], c[1])); got != c[2] {
			t.Errorf("got  %s\nwant %s", got, c[2])
		}
	}
}

func TestSourceKeepsEveryPosition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := []string{
			"password", "=", " ", `"`, "${", "}", "\n", "é", "://", ":", "@", `\`, "<<E\n", "variable", "{", "default",
			"sensitive",
		}
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
		got := source(rapid.SampledFrom([]string{"a.sim.hcl", "a.simvars"}).Draw(t, "name"), text)
		if len(got) != len(text) || bytes.Count(got, []byte("\n")) != strings.Count(text, "\n") {
			t.Fatalf("%q became %q", text, got)
		}
	})
}

func TestASecretIsMaskedInAnOlderCharset(t *testing.T) {
	const want = "p=(sensitive) (sensitive)."
	if got := Values("p=p%E4ssw%F6rd pÃ¤sswÃ¶rd.", []string{"pässwörd"}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
