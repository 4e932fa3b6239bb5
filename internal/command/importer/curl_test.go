package importer_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/command/importer/curl"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func noFiles(string) bool { return false }

const copiedBody = `json = { a = "it's \"😀\"!\n 5%x & ^ $${y}" }`

var curlCases = map[string][]string{
	// Chrome, Firefox and Safari, for bash.
	"curl 'https://a.test/p?x=1' \\\n  -H 'accept: */*' \\\n  -b 'sid=SECRET' \\\n  --data-raw $'{\"a\":\"it\\'s " +
		"\\\\\"😀\\\\\"\\u0021\\\\n 5%x & ^ ${y}\"}'": {
		copiedBody, `query = { x = "1" }`, "!SECRET", "Imported from https://a.test.",
	},
	`curl 'https://a.test/' --compressed -X POST -H 'Accept-Encoding: gzip' --data-raw $'{"a":"it\'s ` +
		`\\"\ud83d\ude00\\"\041\\n 5%x & ^ ${y}"}'`: {
		copiedBody, "!gzip",
	},
	"curl 'https://a.test/' \\\r\n-X 'GET' \\\r\n-H 'Host: a.test' \\\r\n-H 'X-A: 1'\r\n": {`X-A = "1"`, "!Host"},
	// For cmd.exe.
	"curl ^\"https://a.test/?a=1^&b=^%^20^\" ^\r\n  --data-raw ^\"^{^\n\n^\\^\"a^\\^\":^\\^\"it's " +
		"^\\^\\^\\^\"^😀^\\^\\^\\^\"^!^\\^\\n 5^%^x ^& ^^ ^$^{y^}^\\^\"^}^\" &\r\ncurl ^\"https://a.test/two^\"": {
		copiedBody, `{ a = "1", b = " " }`, "next = step.two",
	},
	"curl.exe \"https://a.test/\" ^\n -d \"{\"\"a\"\":\\\"b\\\"}\"": {`json = { a = "b" }`},
	// With spaces at the ends of lines.
	"curl a.test \\  \r -H 'X-A: 1'":                     {`X-A = "1"`},
	"curl a.test ^  \n -d ^\"a^  \n  \nb^\" ^ \n -X PUT": {`body = "a\nb"`, `"PUT"`},
	// Copied all at once, and from a manual.
	"curl 'https://a.test/one' ;\ncurl 'data:image/png;base64,AA' ;\ncurl 'https://b.test/two'": {
		`url = "${var.b_test_url}/two"`, "next = step.two", "not HTTP",
	},
	`$ curl -sSLk -uada:SECRET a.test/x\ y | jq .`: {
		"insecure = true", "!follow_redirects", "password = var.password", "!SECRET", `"/x%20y"`, "follows |",
	},
	`curl a.test -H "Authorization: Bearer $TOKEN" -m 5 -H 'Accept:' -H 'X-Empty;'`: {
		"bearer = var.token", "follow_redirects = false", "Left out curl's -m", `headers = { X-Empty = "" }`,
	},
	`curl -G a.test -d a=1 --data-urlencode 'a=b c&' -I`: {`method = "HEAD" path = "/" query = { a = ["1", "b c&"] }`},
	`curl a.test -d @order.json`:                         {"body_file = var.post_home_file", "in place of order.json"},
	`curl a.test -F 'f=@"a;b.png";filename=c.png' -F 'password=SECRET' -F 'n=v;type=text/x'`: {
		`filename = "c.png" content_type = "image/png"`, "a;b.png", "!SECRET",
		`n = { content = "v", content_type = "text/x" }`,
	},
	`curl a.test -H 'Content-Type: multipart/form-data; boundary=b' --data-raw $'--b\r\nContent-Disposition: form-data; ` +
		`name="n"\r\n\r\n\xff\r\n--b--\r\n'`: {
		`n = { content_base64 = "/w==" }`, "!boundary",
	},
	"export TOKEN=SECRET\nID=7\n$ curl \"${BASE_URL}/one\"\n$ curl $BASE_URL/two < in > out": {
		`path = "/one"`, `path = "/two"`, "set shell variables", "!SECRET", "!allowed_hosts",
	},
	// Keys under names that are as often harmless, and under none.
	`curl 'a.test?appid=SECRET0123456789a&code=DE&sort_key=created0123456789' -H 'DD-APPLICATION-KEY: ` +
		`SECRET0123456789b' -H 'X-Hub-Signature-256: SECRET0123456789c'`: {
		"!SECRET", `code = "DE"`, `"created0123456789"`, "!look like keys",
	},
	`curl a.test --json '{"a":[{"name":"password","value":"SECRET"}],"dsn":"pg://u:SECRETb@db/x","h":"Bearer ` +
		`SECRETccccccccccc","q":"?code_verifier=SECRET0123456789d"}'`: {
		"!SECRET", `"pg://u:${var.password_2}@db/x"`,
	},
	`curl a.test/hook/T1/0123456789abcdefghijklmn -H 'X-Mine: abcdefghijklmn0123456789'`: {
		`"/hook/T1/${var.path_token}"`, "X-Mine = var.mine", "!abcdef",
	},
	`curl 'a.test/blobs/0123456789abcdef01234567?id=abcdefghijklmn0123456789'`: {
		"printed as they were sent: the path of action.get_blobs, id in action.get_blobs.",
	},
	// Repeated names.
	`curl a.test -F t=a -F f=@x.png -F t=b -F f=@y.png -F password=SECRET1 -F password=SECRET2`: {
		`t = ["a", "b"]`, "f = [ {", "filebase64(var.post_home_file_2)", "password = [var.password, var.password_2]",
		"!SECRET",
	},
	`curl a.test -d 'i[][a]=1&i[][b]=2&i[][a]=3'`:     {`body = "i%5B%5D%5Ba%5D=1&i%5B%5D%5Bb%5D=2&i%5B%5D%5Ba%5D=3"`},
	`curl a.test -F 'n=v;type=text/x; charset=utf-8'`: {`content_type = "text/x;charset=utf-8"`},
	// In a declared charset, a body is the text that its bytes stand for, and a form keeps its escapes.
	`curl a.test -H 'Content-Type: text/plain; charset=iso-8859-1' -d $'caf\xe9'`:             {`body = "café"`},
	`curl a.test -H 'Content-Type: ` + httpmsg.FormType + `; charset=iso-8859-1' -d a=%C3%A9`: {`body = "a=%C3%A9"`},
	// What HCL would change is sent encoded.
	"curl a.test --json '{\"e\u0301\":1e999,\"token\":\"SECRET\"}'": {
		`body = "{\"e\\u0301\":1e999,\"token\":${jsonencode(var.token)}}"`, `Content-Type = "application/json"`,
	},
	"curl a.test -d 'a=e\u0301&for=1'":         {`body = "a=e%CC%81&for=1"`},
	`curl a.test -d $'\xff' -H $'X-Bad: a\nb'`: {`body_file = "bodies/post_home-`, `Left out the header "X-Bad"`},
}

func TestCurl(t *testing.T) {
	for command, want := range curlCases {
		t.Run("", func(t *testing.T) { wantCurl(t, command, want...) })
	}
}

func TestCurlRefusals(t *testing.T) {
	depth := curl.MaxBytes / 2
	if testing.Short() {
		depth = 10_000
	}
	for command, want := range map[string]string{
		"":                                    "no curl command",
		"curl -v":                             "has no URL",
		"curl a.test -H":                      "-H needs a value",
		"curl a.test --hedaer x":              `"--hedaer" cannot be imported; leave it out. Did you mean "--header"?`,
		"curl a.test; curl -sZ a.test":        `command 2: the option "-Z"`,
		"curl a.test -d \"$(date)\"":          "runs nothing",
		"curl a.test?a=1&b=2":                 "quote a URL",
		"Invoke-WebRequest -Uri a.test":       "not as PowerShell",
		"curl 'a.test":                        "closing quote",
		"curl a.test/<id>/notes":              "the placeholder <id>",
		"curl a.test/<id>":                    "a placeholder such as <id>",
		"curl {{host}}/a":                     "if its host is a placeholder",
		"curl “https://a.test”":               "typographic quote",
		"curl a.test –H 'A: b'":               "typographic quote or dash",
		"curl a.test -d\u00a0a=1":             "line 1 has a no-break",
		"curl a.test \\\n -d “a=1”":           "line 2 has a typographic quote",
		"curl a.test -F 'a=1;encoder=base64'": ";encoder= cannot be imported",
		"curl a.test --digest -u a:b":         `"--digest" cannot be imported: simload authenticates`,
		"curl a.test -X CONNECT":              "cannot be sent",
		"curl a.test -d a=1 -d @b":            "whole body",
		"curl a.test -d a=1 -F b=2":           "both a form",
		"curl a.test -H @headers":             "no file is read",
		strings.Repeat("$(", depth):           "nested too deeply",
	} {
		if _, err := curl.Import([]byte(command), noFiles); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", command, err, want)
		}
	}
}

func FuzzCurl(f *testing.F) {
	if testing.Short() {
		f.Skip("TestCurl covers the corpus")
	}
	fuzztest.Run(f, 400, slices.Sorted(maps.Keys(curlCases)), func(t *testing.T, command string) {
		if result, err := curl.Import([]byte(command), noFiles); err == nil {
			wantValid(t, result)
		}
	})
}

// wantCurl imports commands, and looks in the result as wantText does.
func wantCurl(t *testing.T, commands string, wants ...string) {
	t.Helper()
	result, err := curl.Import([]byte(commands), noFiles)
	if err != nil {
		t.Fatalf("%s: %v", commands, err)
	}
	wantText(t, result, wants...)
}

func TestOneCommandsOptionsLeaveTheOthersAlone(t *testing.T) {
	for commands, want := range map[string][]string{
		"curl -k https://a.test/a": {"insecure = true", "!alias", "The certificate of a.test is not checked"},
		"curl -k https://a.test/a; curl https://b.test/b": {
			`alias = "insecure" base_url = var.base_url follow_redirects = false`, `"get_a" { provider = http.insecure`,
			`"get_b" { url =`, "!certificate of b.test",
		},
		"curl https://a.test/a; curl -k https://b.test/b": {
			`alias = "insecure" allowed_hosts = [for url in [var.b_test_url] :`, `"get_a" { path =`,
			`"get_b" { provider = http.insecure`,
		},
		"curl -k https://a.test/a; curl https://a.test:8443/b": {`"get_a" { provider = http.insecure`, `"get_b" { url =`},
		"curl -k https://a.test/a https://b.test/b": {
			"insecure = true", "!alias", "certificate of a.test", "certificate of b.test",
		},
		"curl -k https://a.test/a; curl https://A.test:443/b": {"!insecure", "Left out -k for a.test"},
		"curl a.test/a; curl -L a.test/b": {
			`alias = "redirects" base_url = var.base_url headers`, `"get_a" { path =`, `"get_b" { provider = http.redirects`,
			"share no cookies",
		},
		"curl -L a.test/a; curl b.test/b":               {`"get_b" { provider = http.no_redirects`, "!Only some"},
		"curl -L -c jar a.test/a; curl -b jar a.test/b": {"!alias", "!follow_redirects", "All of them follow redirects"},
		"curl a.test/a; curl -kL https://b.test/b; curl -k https://c.test": {
			`"get_b" { provider = http.insecure_redirects`, `"get_home" { provider = http.insecure url`,
		},
	} {
		t.Run(commands, func(t *testing.T) { wantCurl(t, commands, want...) })
	}
}
