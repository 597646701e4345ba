package keys

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"
)

// ErrCannotSeal says that a key is of a kind that age does not take.
var ErrCannotSeal = errors.New("age can use only Ed25519 and RSA SSH keys, and none that stays on a security key")

// CanSeal reports whether age can encrypt to p.
func (p Public) CanSeal() bool { return p.recipient() != nil }

func (p Public) recipient() age.Recipient {
	if p.key == nil || p.cosign {
		return nil
	}
	r, err := agessh.ParseRecipient(string(ssh.MarshalAuthorizedKey(p.key)))
	if err != nil {
		return nil
	}
	return r
}

// Seal encrypts plain, in age's format, to each of the keys that age can use.
func Seal(plain []byte, to []Public) ([]byte, error) {
	var recipients []age.Recipient
	for _, p := range to {
		if r := p.recipient(); r != nil {
			recipients = append(recipients, r)
		}
	}
	if len(recipients) == 0 {
		return nil, fmt.Errorf("there is no key to encrypt to: %w", ErrCannotSeal)
	}
	sealed, err := age.EncryptReader(bytes.NewReader(plain), recipients...)
	if err != nil {
		return nil, fmt.Errorf("encrypt: %w", err)
	}
	return io.ReadAll(sealed)
}

// Unseal decrypts with a private key as ssh.ParseRawPrivateKey returns it.
func Unseal(private crypto.PrivateKey, ciphertext []byte) ([]byte, error) {
	var identity age.Identity
	err := ErrCannotSeal
	switch key := private.(type) {
	case *ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(*key)
	case ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(key)
	case *rsa.PrivateKey:
		identity, err = agessh.NewRSAIdentity(key)
	}
	if err != nil {
		return nil, err
	}
	r, err := age.Decrypt(bytes.NewReader(ciphertext), identity)
	if _, other := errors.AsType[*age.NoIdentityMatchError](err); other {
		return nil, errors.New("it was not encrypted to this key")
	}
	if err != nil {
		return nil, fmt.Errorf("decrypt: %w", err)
	}
	plain, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("decrypt: %w", err)
	}
	return plain, nil
}
