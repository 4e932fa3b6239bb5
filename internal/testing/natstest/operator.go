//go:build unix

package natstest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"
)

// Operator is a NATS JWT operator with one JetStream account, whose users have credentials files.
type Operator struct {
	// Config is for Options.Config.
	Config string

	t       testing.TB
	account nkeys.KeyPair
}

// NewOperator creates an operator whose account has no limits. limit, if it is not nil, can then set some.
func NewOperator(t testing.TB, limit func(*jwt.OperatorLimits)) *Operator {
	t.Helper()
	operator, operatorID := newKey(t, nkeys.CreateOperator)
	account, accountID := newKey(t, nkeys.CreateAccount)
	_, systemID := newKey(t, nkeys.CreateAccount)
	claims := jwt.NewAccountClaims(accountID)
	const noLimit = jwt.NoLimit
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: noLimit, Streams: noLimit, Consumer: noLimit}
	if limit != nil {
		limit(&claims.Limits)
	}
	config := fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload { %s: %q, %s: %q }",
		sign(t, jwt.NewOperatorClaims(operatorID), operator), systemID,
		systemID, sign(t, jwt.NewAccountClaims(systemID), operator), accountID, sign(t, claims, operator))
	return &Operator{Config: config, t: t, account: account}
}

// User writes the credentials file of a new user, and returns its name and the seed in it. edit may be nil.
func (o *Operator) User(edit func(*jwt.UserClaims)) (file, seed string) {
	o.t.Helper()
	key, id := newKey(o.t, nkeys.CreateUser)
	claims := jwt.NewUserClaims(id)
	if edit != nil {
		edit(claims)
	}
	rawSeed, err := key.Seed()
	must(o.t, err)
	text, err := jwt.FormatUserConfig(sign(o.t, claims, o.account), rawSeed)
	must(o.t, err)
	file = filepath.Join(o.t.TempDir(), "user.creds")
	must(o.t, os.WriteFile(file, text, 0o600))
	return file, string(rawSeed)
}

// Options returns the options for servers that trust the operator.
func (o *Operator) Options() Options {
	file, _ := o.User(nil)
	return Options{Config: o.Config, CredentialsFile: file}
}

func newKey(t testing.TB, create func() (nkeys.KeyPair, error)) (key nkeys.KeyPair, public string) {
	t.Helper()
	key, err := create()
	must(t, err)
	public, err = key.PublicKey()
	must(t, err)
	return key, public
}

func sign(t testing.TB, claims jwt.Claims, key nkeys.KeyPair) string {
	t.Helper()
	token, err := claims.Encode(key)
	must(t, err)
	return token
}
