package secrets

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/ident"
)

// lazyPattern compiles a pattern on first use, so that other commands do not pay for it at start-up.
func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// vocabulary is a set of terms to look for in a name, ignoring case, accents and separators.
type vocabulary struct {
	// stems match anywhere in a name. words are short enough to occur by chance, so they must be a whole word.
	stems, words []string
}

func lazyVocabulary(stems, words string) func() vocabulary {
	return sync.OnceValue(func() vocabulary { return vocabulary{ident.FoldedWords(stems), ident.FoldedWords(words)} })
}

func (v vocabulary) foundIn(name string) bool {
	words := ident.FoldedWords(name)
	joined := strings.Join(words, "")
	return slices.ContainsFunc(v.stems, func(stem string) bool { return strings.Contains(joined, stem) }) ||
		slices.ContainsFunc(words, func(word string) bool { return slices.Contains(v.words, word) })
}

var (
	passwordTerms = lazyVocabulary(`password passwd passphrase passwort kennwort motdepasse contraseña contrasenya
		palavrapasse wachtwoord paswoord lösenord loesenord passord adgangskode kodeord salasana lykilorð jelszó lozinka
		slaptažodis katasandi katalaluan mậtkhẩu nenosiri парол лозинка κωδικόςπρόσβασης συνθηματικό סיסמ كلمةالمرور
		كلمةالسر رمزعبور گذرواژه पासवर्ड পাসওয়ার্ড รหัสผ่าน 密码 密碼 口令 パスワード 暗証番号 合言葉 비밀번호 패스워드 암호`,
		`senha clave mdp hasło hasła heslo geslo parola parol parool parole şifre şifresi sandi mima pswd psw pword κωδικός
		رمز`)
	secretTerms = lazyVocabulary(`geheim schlüssel schluessel zugangscode sicherheitscode prüfziffer kartennummer
		kreditkarte codesecret numérodecarte numérocarte cryptogramme númerodetarjeta númerotarjeta númerodocartão
		númerocartão códigodeseguridad códigodesegurança códigodeacceso toegangscode pincode pinkod otpcode smscode mfacode
		securitycode accesscode verificationcode recoverycode backupcode onetimecode securityanswer secretanswer seedphrase
		recoveryphrase mnemonic samlresponse cardnum ccnum токен секрет пинкод номеркарты 密钥 密鑰 秘钥 金鑰 私钥 令牌 验证码 驗證碼 卡号 トークン
		シークレット 秘密 apiキー 認証コード カード番号 토큰 비밀키 인증번호 카드번호`,
		`secreto secreta segredo segreto sekret hemlighet jeton clé clef chave chiave llave sleutel klucz nyckel nøkkel
		nøgle anahtar anahtarı ключ пин cardno ccno`)

	credentialName = lazyPattern(`(^|_)(pass(code|key)?|pwd?|pin|[th]?otp|mfa|2_?fa(_?code)?|cv[vcn]|csc|` +
		`sig(nature)?|jwt|bearer|auth(orization|entication)?|cred(ential)?s?|sid|session(_key)?|assertion|[cx]srf|` +
		`credit_card)_?\d?$|(secret|token|pwd|sess(ion)?_?id|(api|access|secret|private|subscription|auth|app|license|` +
		`functions|master|signing|encryption|account)_?key)_?\d?$`)
	// keyName matches names that are often harmless, so it only counts if the value looks like a key.
	keyName         = lazyPattern(`key$|(^|_)(secrets?|tokens|auth|signature|hmac|verifier)(_|$)|^(code|app_?id)$`)
	harmlessKeyName = lazyPattern(`(^|_)(idempotency|cache|sort|partition|row|object|public|start)_?key$`)
	pagingName      = lazyPattern(`(page|next|continuation)_?token$`)
	// opaqueName matches the names of values that look random but are not secret.
	opaqueName = lazyPattern(`(^|_)(ids?|uuid|guid|ref|slug|sku|sha\d*|md5|checksum|digest|integrity|etag|match|` +
		`commit|rev|revision|version|v|build|cursor|after|before|challenge|filename|boundary|traceparent|trace|gclid|` +
		`fbclid)$|(sha\d+|content|file|commit|block|tx|query)_hash$`)
)

// IsCredentialName reports whether a field or a header is named like a credential. The name may be in any script.
func IsCredentialName(name string) bool {
	ascii := ident.Snake(name)
	if pagingName().MatchString(ascii) {
		return false
	}
	return credentialName().MatchString(ascii) || HasPasswordTerm(name) || secretTerms().foundIn(name)
}

// HasPasswordTerm reports whether name contains a word for a password, in any known language.
func HasPasswordTerm(name string) bool { return passwordTerms().foundIn(name) }

// IsOpaqueName reports whether a snake_case name is that of a random but harmless value, such as an id or a hash.
func IsOpaqueName(name string) bool {
	return opaqueName().MatchString(name) || harmlessKeyName().MatchString(name) || pagingName().MatchString(name)
}

// VariableName returns an ASCII name for the variable that replaces the value of this field.
func VariableName(label string) string {
	if strings.ContainsFunc(label, func(r rune) bool { return r > unicode.MaxASCII }) {
		if HasPasswordTerm(label) {
			return "password"
		}
		label = strings.Join(ident.FoldedWords(label), " ")
	}
	return cmp.Or(ident.Snake(Replace(label, " ")), "secret")
}

var (
	sessionCookie = lazyPattern(`(?i)sess|auth|token|login|logged|identity|jwt|sid$|remember`)
	forgeryToken  = lazyPattern(`(?i)[cx]srf|forgery|authenticity|verification`)
	tokenName     = lazyPattern(`(token|jwt|session(_id|_key)?|sessionid|^sid|api_key|authorization)$`)
)

// IsSessionTokenName reports whether a field or a header of a response is named like the token that a login returns.
func IsSessionTokenName(name string) bool {
	name = ident.Snake(name)
	return tokenName().MatchString(name) && IsCredentialName(name) && !forgeryToken().MatchString(name)
}

// IsSessionCookieName reports whether a cookie is named like one that a login sets.
func IsSessionCookieName(name string) bool {
	return sessionCookie().MatchString(name) && !forgeryToken().MatchString(name)
}

var (
	// capabilityPath matches a path prefix after which a random segment grants access, even if it looks like an id.
	capabilityPath = lazyPattern(`(?i)(hooks?\w{0,2}|/(reset|invit|verif|confirm|activat|magic|unsubscribe|` +
		`callback)[\w-]*|token|keys?|secrets?)/`)
	slackPath = lazyPattern(`/(services|workflows|triggers)/[TE][A-Z0-9]+/[A-Z0-9]+/(\d+/)?$`)
	// segmentBeforeID matches a segment that is usually followed by an id: a plural, or a word such as "commit".
	segmentBeforeID = lazyPattern(`^([a-z_-]{2,}[^s]s|commit|blob|tree|raw|order|product|item|user|post|id|sha\d*)$`)
)

// maxPathIDLength is the length of the longest common ids that are not hexadecimal.
const maxPathIDLength = 28

// maxPathContext limits how many bytes before a segment are examined.
const maxPathContext = 256

// SecretSegmentName returns a variable name if the segment at offset from in path is a secret as a whole, or else "".
func SecretSegmentName(path string, from int, segment string) string {
	if len(segment) < 6 {
		return ""
	}
	before := path[max(0, from-maxPathContext):from]
	previous := strings.TrimSuffix(before, "/")
	previous = httpmsg.PercentDecode(previous[strings.LastIndexByte(previous, '/')+1:])
	random := slices.ContainsFunc(randomRun().FindAllString(segment, -1), isRandomKey)
	switch {
	case slackPath().MatchString(before):
		return "webhook_token"
	case capabilityPath().MatchString(before) &&
		(random || uuidPattern().MatchString(segment) || LooksLikePassword(segment)):
		return "path_token"
	case IsCredentialName(previous) && !HasLoginTerm(previous) && (LooksLikeToken(segment) || LooksLikePassword(segment)):
		return VariableName(previous)
	case isStrongPassword(segment) && HasLoginTerm(before) && !IsLoginName(segment):
		return "password"
	case !random || httpmsg.StaticPath.MatchString(path[max(0, len(path)-16):]):
		return ""
	case segmentBeforeID().MatchString(previous) && (len(segment) <= maxPathIDLength || hexPattern().MatchString(segment)):
		return ""
	}
	return cmp.Or(KnownFormat(segment), "path_token")
}

// pathInText captures the path of a URL, or a path alone.
var pathInText = lazyPattern(`://[^/\s"'<>]+(/[^\s"'<>?#\\]*)|(?:^|[\s"'=>(])(/[a-z_][a-z0-9_.-]*/[^\s"'<>?#&\\]*)`)

// findPaths returns the start and end of each URL path in s.
func findPaths(s string) (paths [][2]int) {
	if !strings.Contains(s, "/") {
		return nil
	}
	for _, at := range pathInText().FindAllStringSubmatchIndex(s, -1) {
		paths = append(paths, [2]int{max(at[2], at[4]), at[1]})
	}
	return paths
}

func findInPaths(s string) (found []Finding) {
	for _, at := range findPaths(s) {
		path, from := s[at[0]:at[1]], 0
		for segment := range strings.SplitSeq(path, "/") {
			if name := SecretSegmentName(path, from, segment); name != "" {
				found = append(found, Finding{at[0] + from, at[0] + from + len(segment), name})
			}
			from += len(segment) + 1
		}
	}
	return found
}
