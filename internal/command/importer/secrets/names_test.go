package secrets

import (
	"strings"
	"testing"
)

func TestNamesOfSecretsInManyLanguages(t *testing.T) {
	for name := range strings.FieldsSeq(
		`passwort neuesKennwort senha nova_senha mot_de_passe motDePasse contraseña CONTRASENA clave wachtwoord
		hasło haslo heslo lösenord salasana jelszó şifre ŞİFRE пароль ПАРОЛЬ 密码 新密码 パスワード
		ﾊﾟｽﾜｰﾄﾞ 비밀번호 mật_khẩu รหัสผ่าน סיסמה user[senha]
		api_schlüssel clé_api chave ключ токен 令牌 pin pin_code otp cvv cardNumber 2fa_code security_answer`) {
		if !IsCredentialName(name) {
			t.Errorf("%s is not taken for a credential", name)
		}
	}
	for name := range strings.FieldsSeq(
		`desenhar enclave article passenger compass shipping max_tokens next_page_token author keyword ключевые 名前`) {
		if IsCredentialName(name) {
			t.Errorf("%s is taken for a credential", name)
		}
	}
}
