package importer

import (
	"strings"
	"testing"
)

// These are put together, so that no scanner takes this file for a leak.
const (
	githubKey = "ghp" + "_Hunter2aaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	randomKey = "Zq8vKx3TnW7pLj5RbY2mHd9G"
	hexKey    = "9f86d081884c7d659a2feaa0c55ad015"
	someUUID  = "3f2b8c1e-9d4a-4e6f-8b7c-1a2b3c4d5e6f"
	pemKey    = "-----BEGIN RSA PRIVATE" + ` KEY-----\nHunter2\nHunter2==\n-----END RSA PRIVATE KEY-----`
)

// noSecret is what no result may hold. Every other secret in this file has "Hunter2" in it, or is named by its case.
var noSecret = []string{"!Hunter2", "!hunter2", "!" + randomKey, "!" + snake(randomKey)}

func TestNamesOfSecretsInManyLanguages(t *testing.T) {
	for name := range strings.FieldsSeq(`passwort neuesKennwort senha nova_senha mot_de_passe motDePasse contraseña CONTRASENA clave wachtwoord
		hasło haslo heslo lösenord salasana jelszó şifre ŞİFRE пароль ПАРОЛЬ 密码 新密码 パスワード ﾊﾟｽﾜｰﾄﾞ 비밀번호 mật_khẩu รหัสผ่าน סיסמה user[senha]
		api_schlüssel clé_api chave ключ токен 令牌 pin pin_code otp cvv cardNumber 2fa_code security_answer`) {
		if !isCredential(name) {
			t.Errorf("%s is not taken for a credential", name)
		}
	}
	for name := range strings.FieldsSeq(`desenhar enclave article passenger compass shipping max_tokens next_page_token author keyword ключевые 名前`) {
		if isCredential(name) {
			t.Errorf("%s is taken for a credential", name)
		}
	}
}

func TestCurlHidesSecrets(t *testing.T) {
	for arguments, want := range map[string][]string{
		// By name.
		`/a --json '{"пароль":"Hunter2","contraseña":"Hunter2b","密钥":"x"}'`:                                               {`"пароль" = var.password`, `stands for a value in the field "密钥" of action.post_a.`},
		`/a -d '<a><密码>Hunter2</密码><b senha="Hunter2b"/></a>'`:                                                            {"<密码>${var.password}</密码>"},
		`/a -d '<a><f name="password">Hunter2</f><add key="pin" value="Hunter2b"/><pwd> <![CDATA[Hunter2<c]]></pwd></a>'`: {"CDATA[${var.pwd}]]"},
		`/a -d $'db:\n  password: my Hunter2\n  port: 5432\nsecret = Hunter2b'`:                                           {"port: 5432"},
		`/a --json '{"secrets":{"db":"Hunter2"},"password":{"first":"Hunter2b"}}'`:                                        {"db = var.db"},
		`/a --json '{"headers":[["Authorization","Token sesame"]],"key":"abc123"}'`:                                       {`["Authorization", var.authorization]`, "key = var.key"},
		// By place.
		`/login/ann/Hunter2 -d 'text=Hunter2b&p=/hunter2c'`:                                                                      {`"/login/ann/${var.password}"`},
		`/api/login -d 'who=ann@a.test&zauber=open+sesame&remember=on&next=/cart&locale=de'`:                                     {"zauber = var.zauber", "!sesame", "ann@a.test", `"on"`, `"/cart"`, `"de"`},
		`/'anmelden?u=ann&z=sesame'`:                                                                                             {`u = "ann", z = var.z`},
		`/oauth/token -d 'grant_type=client_credentials&client_id=web&scope=read&x=Hunter2'`:                                     {`"client_credentials"`, `"web"`, `"read"`},
		`/sessions -F a=sesame -F $'b=Hunter2e\u0301'`:                                                                           {"a = var.a, b = var.b"},
		`/signin --json '{"data":{"x":["sesame"],"n":123456,"tries":2}}'`:                                                        {"x = [var.x]", "n = tonumber(var.n)", "tries = 2"},
		`/signin -H 'Content-Type: text/plain' -d 'ann:sesame'`:                                                                  {"body = var.secret"},
		`/a --json '{"usuario":"ann","palabra":"sesame"}'`:                                                                       {`usuario = "ann", palabra = var.palabra`},
		`/a -d 'user[email]=a@a.test&user[word]=sesame'`:                                                                         {"!sesame"},
		`/a --json '{"user":"ann","a":"red","b":"big","c":"new","d":"Hunter2"}'`:                                                 {`a = "red"`, "d = var.d"},
		`/rpc --json '{"method":"user.login","params":["ann","sesame"]}'`:                                                        {"!sesame", "user.login"},
		`/soap -d '<s:Body><Login xmlns="urn:a"><z>sesame</z></Login></s:Body>'`:                                                 {"<z>${var.z}</z>", "urn:a"},
		`/graphql --json '{"query":"mutation { signIn(a: \"sesame\") { token: jwt } }"}'`:                                        {`a: \"${var.a}\") { token: jwt }`},
		`/graphql --json '{"query":"mutation M($password: String!) { login(a: $password) { id } }","variables":{"a":"sesame"}}'`: {"a = var.a", "($password: String!)"},
		`/a -H 'X-Shop: sesame' -H 'X-Consumer: ` + someUUID + `'`:                                                               {"X-Shop = var.shop", `var.consumer stands for a value in the header "X-Consumer" of action.get_a.`},
		`/checkout -H 'X-Page: checkout'`:                                                                                        {`path = "/checkout"`},
		// By shape.
		`/services/T01/B01/XXXXXXXXXXXXXXXXXXXXXXXX`:                             {`"/services/T01/B01/${var.webhook_token}"`, "!xxxx"},
		`/bot123456:Hunter2-abc/getMe`:                                           {`"/bot${var.bot_token}/getMe"`},
		`/v3/` + hexKey:                                                          {`"/v3/${var.path_token}"`},
		`/reset/` + someUUID:                                                     {`"/reset/${var.path_token}"`},
		`/a/glpat` + `-Hunter-two-abc/b`:                                         {`"get_a_b"`, "!hunter"},
		`/'a?` + githubKey + `'`:                                                 {`"/a?${var.api_key}"`},
		`/a -d ` + randomKey + `==`:                                              {"body = var.secret"},
		`/a --json '{"` + githubKey + `":1}'`:                                    {`body = "{\"${var.api_key}\":1}"`},
		`/a --json '{"a":[{"b":"use ` + randomKey + ` now"}]}'`:                  {`b = "use ${var.b} now"`},
		`/a --json '{"a":"` + pemKey + `"}'`:                                     {"a = var.private_key"},
		`/a --json '{"a":"4242 4242 4242 4242","b":4242424242424242}'`:           {"!4242"},
		`/a -A 'tool/1 ` + githubKey + `'`:                                       {`"tool/1 ${var.api_key}"`},
		`/a -e 'https://a.test/b?to=%2Fc%3Fsenha%3DHunter2&k=` + randomKey + `'`: {"to=%2Fc%3Fsenha%3D${urlencode(var.senha)}&k=${urlencode(var.k)}"},
		`/a -d 'see https%3A%2F%2Fb.test%2Fhooks%2F` + randomKey + `'`:           {"hooks%2F${var.path_token}"},
		`/a -F $'f=\xff ` + githubKey + `'`:                                      {"filebase64(var.post_a_file)"},
		// In what the importer says.
		`/a -H 'Bad ` + githubKey + `: 1' -d @` + githubKey: {`Left out the header "Bad [secret]"`, "in place of [secret]"},
		`/a https://` + hexKey + `.b.test/`:                 {"!9f86d", "var.b_test_url stands for the address https://[secret].b.test."},
	} {
		t.Run(arguments, func(t *testing.T) { wantCurl(t, "curl https://a.test"+arguments, append(want, noSecret...)...) })
	}
}

func TestCurlKeepsOrdinaryValues(t *testing.T) {
	for _, arguments := range []string{
		`/a -H 'X-Requested-With: XMLHttpRequest' -H 'X-Api: 2024-05-17' -H 'X-App: 3.14.1' -H 'X-L: de-DE' -H 'X-Debug: true' -H 'X-Shard: 12'`,
		`/a -H 'X-Request-Id: ` + hexKey + `' -H 'If-Match: "` + hexKey + `"' -H 'X-Client-Version: build 7' -H 'X-Amz-Date: 20240517T093000Z'`,
		`/orders/` + someUUID + `/items/2733382000000000049`,
		`/commits/` + hexKey + `/u/507f1f77bcf86cd799439011`,
		`/payment_intents/pi_3MtwBwLkdIwHu7ix28a3tqPa`,
		`/'static/main.` + hexKey + `.js?v=` + hexKey + `'`,
		`/blog/how-to-load-test-10-http2-services-in-2024/getUserProfileByIdVersion2`,
		`/'search?user=ann&colour=red&cursor=` + randomKey + `'`,
		`/auth/oauth2Callback --json '{"username":"Ann1990","redirect":"/a/B2?c=d","operationName":"Login2Fa","grant_type":"password"}'`,
		`/sessions/7/notes -d 'mood=good'`,
		`/contact -d 'email=a@a.test&name=Ann&subject=Hi&message=Hello+there'`,
		`/a --json '{"user_id":7,"flavour":"mint","model":"XJ-900-BLK-XL-EU-2024-QZ","lib":"sk-learn-tutorial-for-all","env":"npm_config_cache_dir"}'`,
		`/a --json '{"sha256Hash":"` + hexKey + `","picture":"data:image/png;base64,` + randomKey + `","link":"https://b.test/img/` + hexKey + `.png"}'`,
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
			[]string{"GET /\nCookie: session=1", "200\nSet-Cookie: session=2", post, "200\nSet-Cookie: session=3"}, `a = "sesame"`,
		},
		"also with text around it": {
			[]string{"GET /", "200\n\n" + `{"r":"` + randomKey + `"}`, "GET /a/doc-" + randomKey + "?b=doc_" + randomKey, "200"},
			`path = "/a/doc-${state.r}" query = { b = "doc_${state.r}" }`,
		},
		"what a reply handed out is state": {
			[]string{"GET /", "200\n\n" + `{"k":"` + githubKey + `","r":"` + randomKey + `"}`, "POST /login\nX-A: v=" + randomKey + formPost + "a=" + githubKey, "200"},
			`X-A = "v=${state.r}" } form = { a = state.k }`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := HAR([]byte(inTurn(c.messages...)), HAROptions{})
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, append(noSecret, c.want)...)
		})
	}
}

func TestOpenAPIHidesSecretExamples(t *testing.T) {
	for doc, want := range map[string][]string{
		specPosting(`{properties: {a: {format: password, example: sesame}, b: {writeOnly: true, default: Hunter2}, c: {example: sesame}}}`): {
			`a = var.a, b = var.b, c = "sesame"`, `var.a stands for a value in the field "a" of action.post_a_id.`,
		},
		specPosting(`{properties: {a: {format: password}}, example: {a: sesame, n: [` + githubKey + `]}}`):          {"a = var.a, n = [var.api_key]"},
		specPosting(`{properties: {password: {format: password}, token: {example: string}, pin: {type: integer}}}`): {"!sensitive"},
		specPosting(`{format: password, example: sesame}`):                                                          {"json = var.secret"},
		specWith(`operationId: logIn, requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {a: {example: sesame}, b: {enum: [web]}}}}}}`): {
			`form = { a = var.a, b = "web" }`,
		},
		specWith(`requestBody: {content: {multipart/form-data: {example: {senha: Hunter2}}}}`):           {"senha = var.senha"},
		specWith(`requestBody: {content: {text/xml: {example: "<a><kennwort>Hunter2</kennwort></a>"}}}`): {"${var.kennwort}"},
		specWith(`parameters: [{name: id, in: path, example: sesame, schema: {format: password}}]`):      {`"/a/${var.secret}"`},
		specWith(`parameters: [{name: X-Shop, in: header, example: sesame}, {name: c, in: cookie, example: Hunter2}, {name: q, in: query, example: ` + randomKey + `}]`): {
			"q = var.q", "X-Shop = var.shop", `"c=${var.c}"`,
		},
		specWith("summary: Try " + githubKey):                                                                  {"Try [secret]"},
		specWith("", "servers: [{url: 'https://ann:Hunter2@a.test/v2/"+randomKey+"?key=Hunter2'}]"):            {`8080" }`, `path = "/v2/${var.path_token}/a/1"`},
		specWith("servers: [{url: 'https://{token}.a.test/{token}', variables: {token: {default: Hunter2}}}]"): {`/${urlencode(var.secret)}/a/1"`},
	} {
		t.Run(doc, func(t *testing.T) {
			result, err := specFolder{}.importing(doc)
			if err != nil {
				t.Fatal(err)
			}
			wantText(t, result, append(want, noSecret...)...)
		})
	}
}

func TestErrorsQuoteNoSecret(t *testing.T) {
	_, fromCurl := CurlArguments([]string{"a.test", "--sk_live" + "_Hunter2abcd"}, noFiles)
	_, fromHAR := HAR([]byte(`{"log":{"entries":[{"request":{"url":"http://a"},"startedDateTime":"`+githubKey+`"}]}}`), HAROptions{})
	_, fromSpec := specFolder{}.importing(specPosting(`{$ref: "https://ann:Hunter2@a.test/a.yaml?token=Hunter2b"}`))
	for _, err := range []error{fromCurl, fromHAR, fromSpec} {
		if err == nil || strings.Contains(err.Error(), "Hunter2") || !strings.Contains(err.Error(), redacted) {
			t.Errorf("got %v, want an error with %s in place of the secret", err, redacted)
		}
	}
}
