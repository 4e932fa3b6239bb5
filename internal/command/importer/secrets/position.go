package secrets

import (
	"strings"
	"unicode"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
)

// Suspicion is how likely a value is to be a secret because of its context, regardless of its name.
type Suspicion int

// The levels, in rising order.
const (
	Unsuspected Suspicion = iota
	// NextToUsername is next to a user name or an email address. Values that look like passwords are secret.
	NextToUsername
	// InLogin and InUnknownHeader make every value secret that is not clearly harmless.
	InLogin
	InUnknownHeader
)

// Position describes where a value is in a request.
type Position struct {
	// RawName is the name of the field or header as it was sent, and SnakeName is the same in snake case.
	RawName, SnakeName string
	// IDNoun is what an id at this position would identify, such as "order".
	IDNoun     string
	InPath     bool
	InHeader   bool
	Kind       ast.Kind
	Suspicion  Suspicion
	SecretName string // the variable name for a path segment that is a secret
}

// FieldPosition returns the position of a field in a query or a body.
func FieldPosition(label string, s Suspicion) Position {
	name := ident.Snake(label)
	noun, _ := ident.IDNoun(name)
	return Position{RawName: label, SnakeName: name, IDNoun: noun, Suspicion: s}
}

// HeaderPosition returns the position of a header's value.
func HeaderPosition(name string) Position {
	at := FieldPosition(name, InUnknownHeader)
	at.InHeader = true
	if harmlessHeader().MatchString(strings.ToLower(name)) {
		at.Suspicion = Unsuspected
	}
	return at
}

var (
	harmlessHeader = lazyPattern(`^(accept.*|content-.*|if-.*|sec-(ch|fetch)-.*|access-control-.*|x-forwarded-(for|` +
		`host|proto|port)|x-b3-.*|x-stainless-.*|hx-.*|host|origin|referer|user-agent|cache-control|pragma|range|` +
		`prefer|priority|via|from|forwarded|link|depth|destination|slug|soapaction|purpose|baggage|traceparent|` +
		`tracestate|sentry-trace|x-requested-with|x-http-method(-override)?|x-real-ip|x-amz-target|x-pjax.*|` +
		`turbo-frame|next-url|last-event-id)$|(^|-)((request|correlation|trace|span)-?id|idempotency-key|version|` +
		`revision|build|locale|lang|language|time-?zone|timestamp|date|timeout|currency|country|region|platform|type|` +
		`format|encoding|(client|operation|app)-name)$`)
	harmlessHeaderValue = lazyPattern(`^(v?\d{1,4}(\.\d{1,4}){1,3}(-[a-z]+\.?\d*)?|v\d+|[a-z]{2}[-_][A-Za-z]{2}|` +
		`(application|text|image)/[a-z.+-]+|[A-Za-z][a-z-]*/\d+(\.\d+)+|(?i:XMLHttpRequest|fetch|web|browser|mobile|` +
		`desktop|android|json|html|gzip|utf-8|default|public|test|beta|staging|production|sandbox|dark|light))$`)
	harmlessValue = lazyPattern(`^(?i:true|false|null|none|yes|no|on|off|✓|-?\d{1,3}(\.\d{1,2})?|` +
		`\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?)$`)
	linkPattern  = lazyPattern(`^(https?://|/[a-z_][a-z0-9_.-]*([/?]|$)|/$)\S*$`)
	emailPattern = lazyPattern(`^[\w.+-]+@[\w-]+(\.[\w-]+)*\.[a-z]{2,}$`)

	userTerms = lazyVocabulary(`username userid loginid loginname email benutzer utilisateur identifiant usuario
		gebruiker użytkownik användar käyttäjä kullanıcı пользовател логин 用户 用戶 账号 帳號 ユーザー メール 아이디 사용자`,
		`user usr uname login account mail nutzer utente correo courriel uživatel bruker bruger`)
	userName = lazyPattern(`^(u|log|identifier|identity|phone|mobile|handle|nick(name)?)$`)
	// harmlessField matches the names of the non-secret fields in a login or a sign-up form.
	harmlessField = lazyPattern(`(^|_)(remember\w*|redirect\w*|return\w*|callback|next|continue|url|uri|scopes?|` +
		`audience|realm|domain|tenant|provider|connection|type|kind|method|mode|action|op|operation|format|prompt|` +
		`display|submit|commit|button|state|nonce|locale|lang|language|timezone|tz|country|currency|(first|last|full|` +
		`given|family|sur|nick)?name|title|subject|message|comment|text|body|description|notes?|address|street|city|` +
		`zip|company|phone|gender|roles?|status|plan|theme|source|platform|device|version|time|timestamp|date|at|` +
		`expires_in|ttl|page|limit|sort|query|q|items?|product|sku|slug|category|colou?r|size|fields|filter|quantity|` +
		`amount|price|client_id|jsonrpc|xmlns\w*|encoding\w*|typename|sha\d+_hash|challenge)$`)

	loginTerms = lazyVocabulary(`signin signon signup authenticat oauth openid securitycheck anmeld einloggen registrier
		connexion iniciarsesión inloggen aanmelden logowanie zaloguj inloggning loggain kirjaudu přihlá авториз регистрац
		登录 登入 登錄 注册 ログイン 로그인`,
		`login logon auth authn authorize sso saml mfa otp entrar acceso acceder ingresar accedi accesso giriş masuk denglu
		вход войти логин`)
	// ambiguousLoginTerms have other meanings too, so in a path they only count in the last segment.
	ambiguousLoginTerms = lazyVocabulary(`register registration`,
		`token tokens session sessions sesión sessão sitzung registro registrar registreren inscription cadastro
		rejestracja verify unlock credentials`)
)

// IsHarmlessValue reports whether s cannot be a secret anywhere: a boolean, a small number or a date.
func IsHarmlessValue(s string) bool { return harmlessValue().MatchString(s) }

// HasLoginTerm reports whether name contains a word for logging in, in any known language.
func HasLoginTerm(name string) bool { return loginTerms().foundIn(name) }

// IsLoginName reports whether an operation, or the last segment of a path, is named like a login.
func IsLoginName(name string) bool {
	return HasLoginTerm(name) || ambiguousLoginTerms().foundIn(name) || HasPasswordTerm(name) ||
		strings.HasSuffix(ident.Snake(name), "log_in")
}

// IsLoginPath reports whether a path looks like that of a login.
func IsLoginPath(path string) bool {
	path = strings.TrimRight(httpmsg.PercentDecode(path), "/")
	return HasLoginTerm(path) || IsLoginName(path[strings.LastIndexByte(path, '/')+1:])
}

// IsSecretByName reports whether the name of this position makes the value s a secret.
func (at Position) IsSecretByName(s string) bool {
	if IsCredentialName(at.RawName) {
		return s != "true" && s != "false"
	}
	looksLikeKey := len(s) >= 16 && LooksLikeToken(s) || strings.HasSuffix(at.SnakeName, "key") && LooksLikePassword(s)
	return looksLikeKey && keyName().MatchString(at.SnakeName) && !harmlessKeyName().MatchString(at.SnakeName)
}

// IsSecretByContext reports whether the level of suspicion makes all of s a secret. It is false for links and JSON,
// which are searched inside instead.
func (at Position) IsSecretByContext(s string) bool {
	if at.Suspicion == Unsuspected || IsHarmlessValue(s) || isLink(s) || ast.IsJSON(s) {
		return false
	}
	if at.Suspicion == InUnknownHeader {
		return countAlphanumeric(s) > 3 && !harmlessHeaderValue().MatchString(s)
	}
	return !at.isHarmlessField(s) && (at.Suspicion == InLogin || LooksLikePassword(s))
}

// isLink reports whether s is a URL or a path, and not a password that starts with a slash.
func isLink(s string) bool {
	return linkPattern().MatchString(s) && (strings.Count(s, "/") > 1 || !LooksLikePassword(s[1:]))
}

func countAlphanumeric(s string) (n int) {
	for _, r := range s {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			n++
		}
	}
	return n
}

func (at Position) isHarmlessField(s string) bool {
	isID := at.Suspicion != InLogin && IsOpaqueName(at.SnakeName) ||
		strings.HasSuffix(at.SnakeName, "_id") && !LooksLikePassword(s)
	hasHarmlessName := harmlessField().MatchString(at.SnakeName) &&
		(!isStrongPassword(s) || operationField().MatchString(at.SnakeName))
	return isID || hasHarmlessName || at.isUserField() || IsHarmlessValue(s) || emailPattern().MatchString(s)
}

// isUserField reports whether the field holds a user name. Only the last word counts: user[secretword] does not.
func (at Position) isUserField() bool {
	words := ident.FoldedWords(at.RawName)
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	if last == "name" || last == "id" {
		last = strings.Join(words[max(0, len(words)-2):], " ")
	}
	return (userTerms().foundIn(last) || userName().MatchString(at.SnakeName)) && !IsCredentialName(at.RawName)
}

// countCharacterClasses counts which of lower case, upper case, digits and symbols occur in s. It returns 0 for short
// text, text with spaces, and UUIDs.
func countCharacterClasses(s string) (classes int) {
	if len(s) < 6 || strings.ContainsFunc(s, unicode.IsSpace) || uuidPattern().MatchString(s) {
		return 0
	}
	isSymbol := func(r rune) bool { return strings.ContainsRune("!#$%&*?@^~", r) }
	for _, is := range []func(rune) bool{unicode.IsLower, unicode.IsUpper, unicode.IsDigit, isSymbol} {
		if strings.ContainsFunc(s, is) {
			classes++
		}
	}
	return classes
}

// isStrongPassword is false for long text. That is left to isRandomKey, which recognises ids and hashes.
func isStrongPassword(s string) bool {
	return len(s) < minRandomLength && countCharacterClasses(s) >= 3 && !strings.Contains(s, "/")
}

// LooksLikePassword reports whether s mixes enough character classes to be a password.
func LooksLikePassword(s string) bool {
	classes := countCharacterClasses(s)
	return classes >= 3 || classes == 2 && !strings.ContainsAny(s, "-_./:") && strings.ContainsFunc(s, unicode.IsDigit)
}

// maxLoginFields is the most fields of unknown meaning in a login. More suggest other data that merely includes a user.
const maxLoginFields = 3

var operationField = lazyPattern(`^(method|action|op|operation(_name)?|cmd|command|do)$`)

// FieldSuspicion returns how likely the fields of one form or object are to be secrets, judging by all of them.
func FieldSuspicion(fields []httpmsg.Pair) Suspicion {
	hasUser, hasEmail := false, false
	for _, f := range fields {
		switch at := (Position{RawName: f.Name, SnakeName: ident.Snake(f.Name)}); {
		case at.SnakeName == "grant_type", operationField().MatchString(at.SnakeName) && IsLoginName(f.Value):
			return InLogin
		case at.isUserField():
			hasUser = hasUser || f.Value != "" && !IsHarmlessValue(f.Value) && !uuidPattern().MatchString(f.Value)
		case emailPattern().MatchString(f.Value):
			hasEmail = true
		}
	}
	switch {
	case hasUser && countUnknownFields(fields) <= maxLoginFields:
		return InLogin
	case hasUser || hasEmail:
		return NextToUsername
	}
	return Unsuspected
}

func countUnknownFields(fields []httpmsg.Pair) (n int) {
	for _, f := range fields {
		if !FieldPosition(f.Name, Unsuspected).isHarmlessField(f.Value) {
			n++
		}
	}
	return n
}

// QuerySuspicion is FieldSuspicion for a query. It is lower, since a query with a user in it is usually a search.
func QuerySuspicion(path string, fields []httpmsg.Pair) Suspicion {
	if IsLoginPath(path) {
		return InLogin
	}
	return min(FieldSuspicion(fields), NextToUsername)
}
