package importer

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

const base62 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// planter makes secrets, and remembers them.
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

// word is a secret that only its name or its place gives away.
func (p *planter) word() string { return p.draw(base62[26:52], 8+p.IntN(6)) }

// key is a secret that its shape gives away.
func (p *planter) key() string {
	switch p.IntN(5) {
	case 0:
		return p.oneOf(strings.Fields(keyPrefixes)...) + p.draw(base62, 12+p.IntN(30))
	case 1:
		return "eyJ" + p.draw(base62, 17) + "." + p.draw(base62, 30) + "." + p.draw(base62+"-_", 43)
	case 2:
		return p.draw("0123456789abcdef", 32+p.IntN(33))
	case 3:
		return p.draw(base62+"-_", 43)
	}
	return p.draw(base62, 32+p.IntN(33))
}

// request returns one with a secret in it, written as an exchange has it.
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
			return "POST /a\nContent-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name=\"z\"\r\n\r\n" + p.key() + "\r\n--b--\r\n"
		},
	}
	return places[p.IntN(len(places))]()
}

// asCurl writes a request as a command. It has no single quote.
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
	return specWith(fmt.Sprintf(`summary: "Use %s", parameters: [{name: z, in: query, example: %q}, {name: X-Shop, in: header, example: %s}],
  requestBody: {content: {application/json: {example: %s, schema: {properties: {a: {format: password}}}}}}`, p.key(), p.key(), p.word(), example),
		"servers: [{url: 'https://a.test/v2/"+p.key()+"'}]")
}

// wantHidden looks for each stretch of 8 characters, also as an action's name would spell it.
func (p *planter) wantHidden(t *testing.T, input string, result Result, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v\n%s", err, input)
	}
	wantValid(t, result)
	squeeze := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	output := string(result.HCL) + strings.Join(result.Notes, "\n")
	squeezed := squeeze(output)
	for _, secret := range p.planted {
		for rest := squeeze(secret); len(rest) >= minToken; rest = rest[1:] {
			if strings.Contains(squeezed, rest[:minToken]) {
				t.Fatalf("a part of %s is in the result of\n%s\n%s", secret, input, output)
			}
		}
	}
}

func TestPlantedSecretsAreNeverPrinted(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			p := &planter{Rand: rand.New(rand.NewPCG(seed, 0))}
			var messages, commands []string
			for range 6 {
				request := p.request()
				messages, commands = append(messages, request, "200"), append(commands, asCurl(request))
			}
			script, spec := strings.Join(commands, "\n"), p.spec()
			result, err := Curl([]byte(script), noFiles)
			p.wantHidden(t, script, result, err)
			result, err = HAR([]byte(inTurn(messages...)), HAROptions{})
			p.wantHidden(t, script, result, err)
			result, err = specFolder{}.importing(spec)
			p.wantHidden(t, spec, result, err)
		})
	}
}
