package keys

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/text"
)

// A Runner is the private key that signs the ledger's commits, and nothing else.
type Runner struct {
	private crypto.PrivateKey
	signer  ssh.Signer
	public  Public
}

// ParseRunner reads an unencrypted OpenSSH private key, as pasted into a CI secret.
func ParseRunner(private string) (*Runner, error) {
	data, err := text.Decode([]byte(private))
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParseRawPrivateKey(bytes.TrimSpace(data))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New(`the runner key has a passphrase, which nobody can type in CI: make one with ssh-keygen -t ed25519 -N ""`)
	}
	if err != nil {
		if _, notPublic := Parse(private); notPublic == nil {
			return nil, errors.New("the runner key is a public key: use the text of the file without .pub")
		}
		return nil, errors.New("the runner key is not an OpenSSH private key: use the whole file, from its BEGIN line to its END line, with its line breaks")
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, fmt.Errorf("the runner key cannot sign: %w", err)
	}
	public, err := Parse(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	if err != nil {
		return nil, fmt.Errorf("the runner key is unfit: %w", err)
	}
	return &Runner{private: key, signer: signer, public: public}, nil
}

// GenerateRunner makes an Ed25519 key: the text for the CI secret, and the line
// for the policy.
func GenerateRunner() (private, public string, err error) {
	pub, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "sluice-runner")
	if err != nil {
		return "", "", err
	}
	line, err := ssh.NewPublicKey(pub)
	if err != nil {
		return "", "", err
	}
	return string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(line))), nil
}

// Public returns the half that the policy lists.
func (r *Runner) Public() Public { return r.public }

// SignCommit returns the armored signature for a commit's gpgsig header.
func (r *Runner) SignCommit(payload []byte) ([]byte, error) {
	sig, err := sshsig.Sign(bytes.NewReader(payload), r.signer, sshsig.HashSHA512, CommitNamespace)
	if err != nil {
		return nil, fmt.Errorf("sign with the runner key: %w", err)
	}
	return sshsig.Armor(sig), nil
}

// Unseal decrypts what was sealed to the runner.
func (r *Runner) Unseal(ciphertext []byte) ([]byte, error) {
	return Unseal(r.private, ciphertext)
}
