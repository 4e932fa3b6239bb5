package keyring

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"filippo.io/age"
)

// keyPrefix begins the text of every age key.
const keyPrefix = "AGE-SECRET-KEY-"

var errNoMatch = errors.New("no key fits")

// Keys are one or more keys of the age encryption format. Data sealed with all of them can be opened with any one.
type Keys []*age.X25519Identity

// Generate returns the text of a new key.
func Generate() (string, error) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return "", err
	}
	return key.String(), nil
}

// Parse parses keys separated by commas or white space. A # begins a comment. Errors never quote the text.
func Parse(text string) (keys Keys, err error) {
	isSeparator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	endsLine := func(r rune) bool { return r == '\n' || r == '\r' }
	for line := range strings.FieldsFuncSeq(text, endsLine) {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsFuncSeq(line, isSeparator) {
			key, err := age.ParseX25519Identity(word)
			if err != nil {
				return nil, fmt.Errorf("its key number %d is cut short or is not a key; "+
					"a key begins with %s1, and `simload keygen` makes one", len(keys)+1, keyPrefix)
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key; `simload keygen` makes one")
	}
	return distinct(keys), nil
}

func distinct(keys Keys) (kept Keys) {
	for _, key := range keys {
		if !slices.ContainsFunc(kept, func(other *age.X25519Identity) bool { return other.String() == key.String() }) {
			kept = append(kept, key)
		}
	}
	return kept
}

// Text returns the secret keys in the form that Parse reads.
func (ks Keys) Text() string {
	texts := make([]string, len(ks))
	for i, key := range ks {
		texts[i] = key.String()
	}
	return strings.Join(texts, ",")
}

// IDs returns a sorted fingerprint for each key. Fingerprints are not secret, and cannot be used to seal.
func (ks Keys) IDs() []string {
	ids := make([]string, len(ks))
	for i, key := range ks {
		sum := sha256.Sum256([]byte(key.Recipient().String()))
		ids[i] = hex.EncodeToString(sum[:8])
	}
	slices.Sort(ids)
	return ids
}

// Digest returns an HMAC of data in hexadecimal. Without the first key, nobody can test a guess against it.
func (ks Keys) Digest(data []byte) string {
	mac := hmac.New(sha256.New, []byte("simload digest "+ks[0].String()))
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil))
}

// Seal encrypts data as an age file.
func (ks Keys) Seal(data []byte) ([]byte, error) {
	recipients := make([]age.Recipient, len(ks))
	for i, key := range ks {
		recipients[i] = key.Recipient()
	}
	var sealed bytes.Buffer
	w, err := age.Encrypt(&sealed, recipients...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return sealed.Bytes(), nil
}

func (ks Keys) open(sealed []byte) ([]byte, error) {
	if len(ks) == 0 {
		return nil, errNoMatch
	}
	identities := make([]age.Identity, len(ks))
	for i, key := range ks {
		identities[i] = key
	}
	r, err := age.Decrypt(bytes.NewReader(sealed), identities...)
	if _, unmatched := errors.AsType[*age.NoIdentityMatchError](err); unmatched {
		return nil, errNoMatch
	} else if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
