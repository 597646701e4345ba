// Package keys verifies signatures, seals secrets and holds the runner's key.
// Nothing here can sign a grant.
package keys

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/hiddeco/sshsig"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/text"
)

// Namespaces keep a signature made for one purpose from serving another.
const (
	GrantNamespace  = "sluice-grant"
	CommitNamespace = "git"
)

const minRSABits = 2048

// A Public is an SSH or a cosign public key. The zero Public verifies nothing.
type Public struct {
	key    ssh.PublicKey // a cosign key is held in this form too
	cosign bool
}

// Parse reads one line of an SSH .pub file, or the PEM text of a cosign.pub.
// Its errors never quote s, which may be a private key pasted by mistake.
func Parse(s string) (Public, error) {
	data, err := text.Decode([]byte(s))
	if err != nil {
		return Public{}, err
	}
	s = strings.TrimSpace(string(data))
	var p Public
	switch {
	case strings.Contains(s, "PRIVATE KEY-----"):
		return Public{}, errors.New("this is a private key: use the text of its .pub file, and replace the key if others have seen it")
	case strings.HasPrefix(s, "-----BEGIN"):
		p.key, err = parsePEM(s)
		p.cosign = true
	default:
		p.key, err = parseLine(s)
	}
	if err != nil {
		return Public{}, err
	}
	switch p.key.Type() {
	case ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoSKED25519, ssh.KeyAlgoSKECDSA256:
	case ssh.KeyAlgoRSA:
		if bits := material(p.key).(*rsa.PublicKey).N.BitLen(); bits < minRSABits {
			return Public{}, fmt.Errorf("an RSA key needs at least %d bits, and this one has %d", minRSABits, bits)
		}
	default:
		return Public{}, fmt.Errorf("%s keys are not supported: use a plain Ed25519, ECDSA or RSA key", p.key.Type())
	}
	return p, nil
}

func parsePEM(s string) (ssh.PublicKey, error) {
	if strings.Count(s, "-----BEGIN") > 1 {
		return nil, errors.New("this holds several keys: list each by itself")
	}
	key, err := cryptoutils.UnmarshalPEMToPublicKey([]byte(s))
	if err != nil {
		return nil, errors.New("not a cosign public key: use the whole text of cosign.pub, with its line breaks")
	}
	return ssh.NewPublicKey(key)
}

func parseLine(s string) (ssh.PublicKey, error) {
	// The library would pass over every line but the first that it can read.
	if strings.ContainsAny(s, "\r\n") {
		return nil, errors.New("an SSH public key is one line: list each key by itself")
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(s))
	if err != nil {
		return nil, errors.New(`not a public key: use the line in an SSH .pub file ("ssh-ed25519 AAAA…") or the text of cosign.pub`)
	}
	if len(options) > 0 {
		return nil, errors.New("text before the key's type would have no effect here: remove it")
	}
	return key, nil
}

func material(key ssh.PublicKey) crypto.PublicKey {
	return key.(ssh.CryptoPublicKey).CryptoPublicKey()
}

// Fingerprint is what ssh-keygen -l prints. It is the same for the SSH and the
// cosign form of one key.
func (p Public) Fingerprint() string {
	if p.key == nil {
		return ""
	}
	return ssh.FingerprintSHA256(p.key)
}

// Text is the key as a policy lists it.
func (p Public) Text() (string, error) {
	if p.cosign {
		pem, err := cryptoutils.MarshalPublicKeyToPEM(material(p.key))
		return string(pem), err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(p.key))), nil
}

// Verify checks the contents of a detached signature file against message.
func (p Public) Verify(namespace string, message, sig []byte) error {
	sig, err := text.Decode(sig)
	if err != nil {
		return err
	}
	var verifier signature.Verifier
	switch {
	case p.key == nil:
		return errors.New("there is no key to verify with")
	case !p.cosign:
		verifier = sshVerifier{p.key, namespace}
	case namespace != GrantNamespace:
		// Its signatures name no purpose, so it may have only one.
		return errors.New("a cosign key can sign only decisions")
	default:
		if sig, err = base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(sig)); err != nil {
			return errors.New("not a cosign signature")
		}
		if verifier, err = signature.LoadVerifier(material(p.key), crypto.SHA256); err != nil {
			return err
		}
	}
	return verifier.VerifySignature(bytes.NewReader(sig), bytes.NewReader(message))
}

// sshVerifier is a signature.Verifier for armored SSHSIG signatures.
type sshVerifier struct {
	key       ssh.PublicKey
	namespace string
}

func (v sshVerifier) PublicKey(...signature.PublicKeyOption) (crypto.PublicKey, error) {
	return material(v.key), nil
}

func (v sshVerifier) VerifySignature(armored, message io.Reader, _ ...signature.VerifyOption) error {
	data, err := io.ReadAll(armored)
	if err != nil {
		return err
	}
	sig, err := sshsig.Unarmor(data)
	if err != nil {
		return fmt.Errorf("not an SSH signature: %w", err)
	}
	return sshsig.Verify(message, sig, v.key, sig.HashAlgorithm, v.namespace)
}
