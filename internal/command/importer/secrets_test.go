package importer_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/curl"
	"github.com/simload/simload/internal/command/importer/har"
	"github.com/simload/simload/internal/command/importer/ident"
	"github.com/simload/simload/internal/command/importer/openapi"
	"github.com/simload/simload/internal/command/importer/secrets"
)

// These are concatenated, so that secret scanners do not flag this file.
const (
	githubKey = "ghp" + "_Hunter2aaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	randomKey = "Zq8vKx3TnW7pLj5RbY2mHd9G"
	hexKey    = "9f86d081884c7d659a2feaa0c55ad015"
	someUUID  = "3f2b8c1e-9d4a-4e6f-8b7c-1a2b3c4d5e6f"
	pemKey    = "-----BEGIN RSA PRIVATE" + ` KEY-----\nHunter2\nHunter2==\n-----END RSA PRIVATE KEY-----`
)

// noSecret lists what no result may contain. Other secrets in this file contain "Hunter2", or their test case names
// them.
var noSecret = []string{"!Hunter2", "!hunter2", "!" + randomKey, "!" + ident.Snake(randomKey)}

func TestCurlHidesSecrets(t *testing.T) {
	for arguments, want := range map[string][]string{
		// By name.
		`/a --json '{"пароль":"Hunter2","contraseña":"Hunter2b","密钥":"x"}'`: {
			`"пароль" = var.password`, `stands for a value in the field "密钥" of action.post_a.`,
		},
		`/a -d '<a><密码>Hunter2</密码><b senha="Hunter2b"/></a>'`: {"<密码>${var.password}</密码>"},
		`/a -d '<a><f name="password">Hunter2</f><add key="pin" value="Hunter2b"/><pwd> <![CDATA[Hunter2<c]]></pwd></a>'`: {
			"CDATA[${var.pwd}]]",
		},
		`/a -d $'db:\n  password: my Hunter2\n  port: 5432\nsecret = Hunter2b'`:    {"port: 5432"},
		`/a --json '{"secrets":{"db":"Hunter2"},"password":{"first":"Hunter2b"}}'`: {"db = var.db"},
		`/a --json '{"headers":[["Authorization","Token sesame"]],"key":"abc123"}'`: {
			`["Authorization", var.authorization]`, "key = var.key",
		},
		// By position.
		`/login/ann/Hunter2 -d 'text=Hunter2b&p=/hunter2c'`: {`"/login/ann/${var.password}"`},
		`/api/login -d 'who=ann@a.test&zauber=open+sesame&remember=on&next=/cart&locale=de'`: {
			"zauber = var.zauber", "!sesame", "ann@a.test", `"on"`, `"/cart"`, `"de"`,
		},
		`/'anmelden?u=ann&z=sesame'`: {`u = "ann", z = var.z`},
		`/oauth/token -d 'grant_type=client_credentials&client_id=web&scope=read&x=Hunter2'`: {
			`"client_credentials"`, `"web"`, `"read"`,
		},
		`/sessions -F a=sesame -F $'b=Hunter2e\u0301'`: {"a = var.a, b = var.b"},
		`/signin --json '{"data":{"x":["sesame"],"n":123456,"tries":2}}'`: {
			"x = [var.x]", "n = tonumber(var.n)", "tries = 2",
		},
		`/signin -H 'Content-Type: text/plain' -d 'ann:sesame'`:                  {"body = var.secret"},
		`/a --json '{"usuario":"ann","palabra":"sesame"}'`:                       {`usuario = "ann", palabra = var.palabra`},
		`/a -d 'user[email]=a@a.test&user[word]=sesame'`:                         {"!sesame"},
		`/a --json '{"user":"ann","a":"red","b":"big","c":"new","d":"Hunter2"}'`: {`a = "red"`, "d = var.d"},
		`/rpc --json '{"method":"user.login","params":["ann","sesame"]}'`:        {"!sesame", "user.login"},
		`/soap -d '<s:Body><Login xmlns="urn:a"><z>sesame</z></Login></s:Body>'`: {"<z>${var.z}</z>", "urn:a"},
		`/graphql --json '{"query":"mutation { signIn(a: \"sesame\") { token: jwt } }"}'`: {
			`a: \"${var.a}\") { token: jwt }`,
		},
		`/graphql --json '{"query":"mutation M($password: String!) { login(a: $password) { id } ` +
			`}","variables":{"a":"sesame"}}'`: {
			"a = var.a", "($password: String!)",
		},
		`/a -H 'X-Shop: sesame' -H 'X-Consumer: ` + someUUID + `'`: {
			"X-Shop = var.shop", `var.consumer stands for a value in the header "X-Consumer" of action.get_a.`,
		},
		`/checkout -H 'X-Page: checkout'`: {`path = "/checkout"`},
		// By format.
		`/services/T01/B01/XXXXXXXXXXXXXXXXXXXXXXXX`:                   {`"/services/T01/B01/${var.webhook_token}"`, "!xxxx"},
		`/bot123456:Hunter2-abc/getMe`:                                 {`"/bot${var.bot_token}/getMe"`},
		`/v3/` + hexKey:                                                {`"/v3/${var.path_token}"`},
		`/reset/` + someUUID:                                           {`"/reset/${var.path_token}"`},
		`/a/glpat` + `-Hunter-two-abc/b`:                               {`"get_a_b"`, "!hunter"},
		`/'a?` + githubKey + `'`:                                       {`"/a?${var.api_key}"`},
		`/a -d ` + randomKey + `==`:                                    {"body = var.secret"},
		`/a --json '{"` + githubKey + `":1}'`:                          {`body = "{\"${var.api_key}\":1}"`},
		`/a --json '{"a":[{"b":"use ` + randomKey + ` now"}]}'`:        {`b = "use ${var.b} now"`},
		`/a --json '{"a":"` + pemKey + `"}'`:                           {"a = var.private_key"},
		`/a --json '{"a":"4242 4242 4242 4242","b":4242424242424242}'`: {"!4242"},
		`/a -A 'tool/1 ` + githubKey + `'`:                             {`"tool/1 ${var.api_key}"`},
		`/a -e 'https://a.test/b?to=%2Fc%3Fsenha%3DHunter2&k=` + randomKey + `'`: {
			"to=%2Fc%3Fsenha%3D${urlencode(var.senha)}&k=${urlencode(var.k)}",
		},
		`/a -d 'see https%3A%2F%2Fb.test%2Fhooks%2F` + randomKey + `'`: {"hooks%2F${var.path_token}"},
		`/a -F $'f=\xff ` + githubKey + `'`:                            {"filebase64(var.post_a_file)"},
		// In notes.
		`/a -H 'Bad ` + githubKey + `: 1' -d @` + githubKey: {`Left out the header "Bad [secret]"`, "in place of [secret]"},
		`/a https://` + hexKey + `.b.test/`: {
			"!9f86d", "var.b_test_url stands for the address https://[secret].b.test.",
		},
	} {
		t.Run(arguments, func(t *testing.T) { wantCurl(t, "curl https://a.test"+arguments, append(want, noSecret...)...) })
	}
}

func TestCurlKeepsOrdinaryValues(t *testing.T) {
	for _, arguments := range []string{
		`/a -H 'X-Requested-With: XMLHttpRequest' -H 'X-Api: 2024-05-17' -H 'X-App: 3.14.1' -H 'X-L: de-DE' -H 'X-Debug: ` +
			`true' -H 'X-Shard: 12'`,
		`/a -H 'X-Request-Id: ` + hexKey + `' -H 'If-Match: "` + hexKey +
			`"' -H 'X-Client-Version: build 7' -H 'X-Amz-Date: 20240517T093000Z'`,
		`/orders/` + someUUID + `/items/2733382000000000049`,
		`/commits/` + hexKey + `/u/507f1f77bcf86cd799439011`,
		`/payment_intents/pi_3MtwBwLkdIwHu7ix28a3tqPa`,
		`/'static/main.` + hexKey + `.js?v=` + hexKey + `'`,
		`/blog/how-to-load-test-10-http2-services-in-2024/getUserProfileByIdVersion2`,
		`/'search?user=ann&colour=red&cursor=` + randomKey + `'`,
		`/auth/oauth2Callback --json ` +
			`'{"username":"Ann1990","redirect":"/a/B2?c=d","operationName":"Login2Fa","grant_type":"password"}'`,
		`/sessions/7/notes -d 'mood=good'`,
		`/contact -d 'email=a@a.test&name=Ann&subject=Hi&message=Hello+there'`,
		`/a --json '{"user_id":7,"flavour":"mint","model":"XJ-900-BLK-XL-EU-2024-QZ",` +
			`"lib":"sk-learn-tutorial-for-all","env":"npm_config_cache_dir"}'`,
		`/a --json '{"sha256Hash":"` + hexKey + `","picture":"data:image/png;base64,` + randomKey +
			`","link":"https://b.test/img/` + hexKey + `.png"}'`,
		`/graphql --json '{"query":"query Q($token: String) { me(first: 10) { token: name } }"}'`,
		`/a -d 'Basic Authentication is a scheme, and the token: expired'`,
	} {
		t.Run(arguments, func(t *testing.T) { wantCurl(t, "curl https://a.test"+arguments, "!sensitive = true") })
	}
}

func TestHARKnowsALoginByItsReply(t *testing.T) {
	const post = "POST /go" + formPost + "a=sesame"
	for name, c := range map[string]struct {
		messages []string
		want     string
	}{
		"a token":          {[]string{post, "200\n\n" + `{"data":{"accessToken":"abc"}}`}, "a = var.a"},
		"a session cookie": {[]string{post, "302\nLocation: /\nSet-Cookie: PHPSESSID=abc", "GET /", "200"}, "a = var.a"},
		"another cookie":   {[]string{post, "200\nSet-Cookie: theme=dark\nSet-Cookie: XSRF-TOKEN=abc"}, `a = "sesame"`},
		"a cookie that every reply renews": {
			[]string{"GET /\nCookie: session=1", "200\nSet-Cookie: session=2", post, "200\nSet-Cookie: session=3"},
			`a = "sesame"`,
		},
		"also with text around it": {
			[]string{"GET /", "200\n\n" + `{"r":"` + randomKey + `"}`, "GET /a/doc-" + randomKey + "?b=doc_" + randomKey, "200"},
			`path = "/a/doc-${state.r}" query = { b = "doc_${state.r}" }`,
		},
		"a value from a response is state": {
			[]string{"GET /", "200\n\n" + `{"k":"` + githubKey + `","r":"` + randomKey + `"}`,
				"POST /login\nX-A: v=" + randomKey + formPost + "a=" + githubKey, "200"},
			`X-A = "v=${state.r}" } form = { a = state.k }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := har.Import([]byte(sequential(c.messages...)), har.Options{})
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, append(noSecret, c.want)...)
		})
	}
}

func TestOpenAPIHidesSecretExamples(t *testing.T) {
	for doc, want := range map[string][]string{
		specPosting(`{properties: {a: {format: password, example: sesame}, b: {writeOnly: true, default: Hunter2}, c: ` +
			`{example: sesame}}}`): {
			`a = var.a, b = var.b, c = "sesame"`, `var.a stands for a value in the field "a" of action.post_a_id.`,
		},
		specPosting(`{properties: {a: {format: password}}, example: {a: sesame, n: [` + githubKey + `]}}`): {
			"a = var.a, n = [var.api_key]",
		},
		specPosting(`{properties: {password: {format: password}, token: {example: string}, pin: {type: integer}}}`): {
			"!sensitive",
		},
		specPosting(`{format: password, example: sesame}`): {"json = var.secret"},
		specWith(`operationId: logIn, requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {a: ` +
			`{example: sesame}, b: {enum: [web]}}}}}}`): {
			`form = { a = var.a, b = "web" }`,
		},
		specWith(`requestBody: {content: {multipart/form-data: {example: {senha: Hunter2}}}}`): {
			"senha = var.senha",
		},
		specWith(`requestBody: {content: {text/xml: {example: "<a><kennwort>Hunter2</kennwort></a>"}}}`): {"${var.kennwort}"},
		specWith(`parameters: [{name: id, in: path, example: sesame, schema: {format: password}}]`): {
			`"/a/${var.secret}"`,
		},
		specWith(`parameters: [{name: X-Shop, in: header, example: sesame}, {name: c, in: cookie, example: Hunter2}, ` +
			`{name: q, in: query, example: ` + randomKey + `}]`): {
			"q = var.q", "X-Shop = var.shop", `"c=${var.c}"`,
		},
		specWith("summary: Try " + githubKey): {"Try [secret]"},
		specWith("", "servers: [{url: 'https://ann:Hunter2@a.test/v2/"+randomKey+"?key=Hunter2'}]"): {
			`8080" }`, `path = "/v2/${var.path_token}/a/1"`,
		},
		specWith("servers: [{url: 'https://{token}.a.test/{token}', variables: {token: {default: Hunter2}}}]"): {
			`/${urlencode(var.secret)}/a/1"`,
		},
	} {
		t.Run(doc, func(t *testing.T) {
			result, err := importSpec(doc)
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, append(want, noSecret...)...)
		})
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	_, fromCurl := curl.ImportArguments([]string{"a.test", "--sk_live" + "_Hunter2abcd"}, noFiles)
	_, fromHAR := har.Import([]byte(`{"log":{"entries":[{"request":{"url":"http://a"},"startedDateTime":"`+githubKey+
		`"}]}}`), har.Options{})
	_, fromSpec := importSpec(specPosting(`{$ref: "https://ann:Hunter2@a.test/a.yaml?token=Hunter2b"}`))
	for _, err := range []error{fromCurl, fromHAR, fromSpec} {
		if err == nil || strings.Contains(err.Error(), "Hunter2") || !strings.Contains(err.Error(), secrets.Mask) {
			t.Errorf("got %v, want an error with %s in place of the secret", err, secrets.Mask)
		}
	}
}

const base62 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// planter generates secrets, and remembers them.
type planter struct {
	*rand.Rand
	planted []string
}

func (p *planter) draw(alphabet string, length int) string {
	drawn := make([]byte, length)
	for i := range drawn {
		drawn[i] = alphabet[p.IntN(len(alphabet))]
	}
	p.planted = append(p.planted, string(drawn))
	return string(drawn)
}

func (p *planter) oneOf(choices ...string) string { return choices[p.IntN(len(choices))] }

// word returns a secret that can only be detected by its name or position.
func (p *planter) word() string { return p.draw(base62[26:52], 8+p.IntN(6)) }

// key returns a secret that can be detected by its format.
func (p *planter) key() string {
	switch p.IntN(5) {
	case 0:
		return p.oneOf(strings.Fields(secrets.KeyPrefixes)...) + p.draw(base62, 12+p.IntN(30))
	case 1:
		return "eyJ" + p.draw(base62, 17) + "." + p.draw(base62, 30) + "." + p.draw(base62+"-_", 43)
	case 2:
		return p.draw("0123456789abcdef", 32+p.IntN(33))
	case 3:
		return p.draw(base62+"-_", 43)
	}
	return p.draw(base62, 32+p.IntN(33))
}

// request returns a request with a secret in it, in the syntax of exchange.
func (p *planter) request() string {
	name := p.oneOf("passwort", "senha", "contraseña", "hasło", "пароль", "密码", "パスワード", "pin")
	places := []func() string{
		func() string { return "GET /a?" + url.QueryEscape(name) + "=" + p.word() },
		func() string { return "GET /a\nX-" + p.oneOf("Shop", "Partner-Access", "Zugang") + ": " + p.word() },
		func() string {
			return "POST /" + p.oneOf("login", "auth/v2", "connexion", "token") + formPost + "z=" + p.word()
		},
		func() string { return fmt.Sprintf("POST /a\n\n"+`{"a":{"user":"ann","z":%q}}`, p.word()) },
		func() string { return fmt.Sprintf("POST /a\n\n<a><%s>%s</%[1]s></a>", name, p.word()) },
		func() string { return fmt.Sprintf("POST /a\n\nmutation { login(z: %q) { id } }", p.word()) },
		func() string { return "GET /a?z=" + p.key() },
		func() string { return "GET /v2/" + p.key() + "/status" },
		func() string { return "GET /a?to=" + url.QueryEscape("https://b.test/v2/"+p.key()+"?z="+p.key()) },
		func() string { return "POST /a\nReferer: https://shop.test/b?z=" + p.key() },
		func() string { return fmt.Sprintf("POST /a\n\n"+`{"a":[{"b":{"z":%q}}]}`, p.key()) },
		func() string { return fmt.Sprintf("POST /a\n\n"+`{"z":"%s=="}`, p.draw(base62+"+/", 86)) },
		func() string { return "POST /a" + formPost + "z=" + p.key() },
		func() string { return "POST /a\n\nplease use " + p.key() + " from now on" },
		func() string { return fmt.Sprintf("POST /a\n\n<a b=%q><z>%s</z></a>", p.key(), p.key()) },
		func() string {
			return "POST /a\nContent-Type: multipart/form-data; boundary=b\n\n--b\r\n" +
				"Content-Disposition: form-data; name=\"z\"\r\n\r\n" + p.key() + "\r\n--b--\r\n"
		},
	}
	return places[p.IntN(len(places))]()
}

// asCurl converts a request, which must have no single quote, to a curl command.
func asCurl(request string) string {
	head, body, _ := strings.Cut(request, "\n\n")
	lines := strings.Split(head, "\n")
	_, target, _ := strings.Cut(lines[0], " ")
	command := "curl 'https://shop.test" + target + "'"
	for _, line := range lines[1:] {
		command += " -H '" + line + "'"
	}
	if body != "" {
		command += " --data-raw $'" + strings.ReplaceAll(body, "\r", `\r`) + "'"
	}
	return command
}

func (p *planter) spec() string {
	example, _ := json.Marshal(map[string]any{"a": p.word(), "senha": p.word(), "list": []string{p.key()}})
	return specWith(fmt.Sprintf(
		`summary: "Use %s", parameters: [{name: z, in: query, example: %q}, {name: X-Shop, in: header, example: %s}],
  requestBody: {content: {application/json: {example: %s, schema: {properties: {a: {format: password}}}}}}`, p.key(),
		p.key(), p.word(), example),
		"servers: [{url: 'https://a.test/v2/"+p.key()+"'}]")
}

// wantHidden fails if the result has any 8 consecutive characters of a secret, even in snake case.
func (p *planter) wantHidden(t *testing.T, input string, result importer.Result, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v\n%s", err, input)
	}
	wantValid(t, result)
	squeeze := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	output := string(result.HCL) + strings.Join(result.Notes, "\n")
	squeezed := squeeze(output)
	for _, secret := range p.planted {
		for rest := squeeze(secret); len(rest) >= secrets.MinTokenLength; rest = rest[1:] {
			if strings.Contains(squeezed, rest[:secrets.MinTokenLength]) {
				t.Fatalf("a part of %s is in the result of\n%s\n%s", secret, input, output)
			}
		}
	}
}

func TestPlantedSecretsAreNeverPrinted(t *testing.T) {
	seeds := uint64(100)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := &planter{Rand: rand.New(rand.NewPCG(seed, 0))}
			var messages, commands []string
			for range 6 {
				request := p.request()
				messages, commands = append(messages, request, "200"), append(commands, asCurl(request))
			}
			script, spec := strings.Join(commands, "\n"), p.spec()
			result, err := curl.Import([]byte(script), noFiles)
			p.wantHidden(t, script, result, err)
			result, err = har.Import([]byte(sequential(messages...)), har.Options{})
			p.wantHidden(t, script, result, err)
			result, err = importSpec(spec)
			p.wantHidden(t, spec, result, err)
		})
	}
}

func importSpec(doc string) (importer.Result, error) {
	return openapi.Import("api.yaml", []byte(doc), func(string) ([]byte, error) { return nil, fs.ErrNotExist })
}

// specWith returns an OpenAPI document with one operation, followed by more top-level lines.
func specWith(operation string, more ...string) string {
	return "openapi: 3.1.0\npaths: {'/a/{id}': {post: {" + operation + "}}}\n" + strings.Join(more, "\n")
}

func specPosting(schema string) string {
	return specWith("requestBody: {content: {application/json: {schema: " + schema + "}}}")
}
