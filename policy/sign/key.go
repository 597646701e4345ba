// Package sign finds an approver's private key and signs decisions with it.
// Only the command line imports it: a run spends approval and never issues it.
package sign

import (
	"bytes"
	"crypto"
	"encoding/base64"
	"fmt"

	"github.com/hiddeco/sshsig"
	"github.com/sigstore/sigstore/pkg/signature"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/keys"
)

// A Key is an approver's private key, in a file, in ssh-agent or in both.
type Key struct {
	public keys.Public
	name   string // where it was found
	cosign bool
	// agent is the socket of an agent that holds the key, or empty.
	agent string
	// unlock reads the key's file, asking for its passphrase at most once. It
	// is nil where there is no file that Sluice can use.
	unlock func() (crypto.PrivateKey, error)
}

// Public returns the half that the policy lists.
func (k *Key) Public() keys.Public { return k.public }

// Sign returns the contents of the .sig file for a decision's bytes.
func (k *Key) Sign(message []byte) ([]byte, error) {
	sig, err := k.sign(message)
	if err != nil {
		return nil, fmt.Errorf("sign with %s: %w", k.name, err)
	}
	// Better now than after people have reviewed and merged it.
	if err := k.public.Verify(keys.GrantNamespace, message, sig); err != nil {
		return nil, fmt.Errorf("%s made a signature that its public key does not verify (does the .pub file belong to another key?): %w", k.name, err)
	}
	return sig, nil
}

func (k *Key) sign(message []byte) ([]byte, error) {
	if k.agent != "" {
		return signInAgent(k.agent, k.public, message)
	}
	private, err := k.unlock()
	if err != nil {
		return nil, err
	}
	if k.cosign {
		return signCosign(private, message)
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, err
	}
	return signSSH(signer, message)
}

func signSSH(signer ssh.Signer, message []byte) ([]byte, error) {
	sig, err := sshsig.Sign(bytes.NewReader(message), signer, sshsig.HashSHA512, keys.GrantNamespace)
	if err != nil {
		return nil, err
	}
	return sshsig.Armor(sig), nil
}

func signCosign(private crypto.PrivateKey, message []byte) ([]byte, error) {
	signer, err := signature.LoadSigner(private, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	sig, err := signer.SignMessage(bytes.NewReader(message))
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, sig), nil
}

// Unseal decrypts a private output.
func (k *Key) Unseal(ciphertext []byte) ([]byte, error) {
	if !k.public.CanSeal() {
		return nil, fmt.Errorf("%s cannot decrypt: %w\nhint: list such a key in the policy, and name its file with --key", k.name, keys.ErrCannotSeal)
	}
	if k.unlock == nil {
		return nil, fmt.Errorf("key %s is only in ssh-agent, which signs but cannot decrypt\nhint: name its private file with --key", k.public.Fingerprint())
	}
	private, err := k.unlock()
	if err != nil {
		return nil, fmt.Errorf("unlock %s: %w", k.name, err)
	}
	return keys.Unseal(private, ciphertext)
}
