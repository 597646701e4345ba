package sign

import (
	"bytes"
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/text"
)

// maxKeyFile is several times the size of the largest RSA key.
const maxKeyFile = 64 << 10

func readKeyFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxKeyFile+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(data) > maxKeyFile {
		return nil, errors.New("it is too large to be a key")
	}
	data, err = text.Decode(data)
	return bytes.TrimSpace(data), err
}

func readPublic(path string) (keys.Public, error) {
	data, err := readKeyFile(path)
	if err != nil {
		return keys.Public{}, err
	}
	return keys.Parse(string(data))
}

// open reads a private key's file, or a .pub file and the private one beside it.
// It asks for a passphrase only if mayAsk, and only to learn the public key.
func (o Options) open(path string, mayAsk bool) (*Key, error) {
	data, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(data)
	switch {
	case block == nil || !strings.HasSuffix(block.Type, "PRIVATE KEY"):
		return o.openPublic(path, data)
	case strings.Contains(block.Type, "SIGSTORE") || strings.Contains(block.Type, "COSIGN"):
		return o.openCosign(path, data, mayAsk)
	}
	return o.openSSH(path, data, mayAsk)
}

func (o Options) openPublic(path string, data []byte) (*Key, error) {
	public, err := keys.Parse(string(data))
	if err != nil {
		return nil, fmt.Errorf("it is no SSH or cosign private key, and %w", err)
	}
	if stem, ok := strings.CutSuffix(path, ".pub"); ok {
		for _, private := range []string{stem, stem + ".key"} {
			if k, err := o.open(private, false); err == nil && k.public.Fingerprint() == public.Fingerprint() {
				return k, nil
			}
		}
	}
	return &Key{name: path, public: public}, nil
}

func (o Options) openSSH(path string, data []byte, mayAsk bool) (*Key, error) {
	k := &Key{name: path}
	private, err := ssh.ParseRawPrivateKey(data)
	if err == nil {
		k.unlock = func() (crypto.PrivateKey, error) { return private, nil }
		return k, k.derivePublic()
	}
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if !isLocked {
		// The file may be the handle of a security key, which only an agent can use.
		if public, pubErr := readPublic(path + ".pub"); pubErr == nil {
			k.public = public
			return k, nil
		}
		return nil, fmt.Errorf("it cannot be read as an SSH private key: %w", err)
	}
	k.unlock = sync.OnceValues(func() (crypto.PrivateKey, error) {
		passphrase, err := o.ask(path)
		if err != nil {
			return nil, err
		}
		return ssh.ParseRawPrivateKeyWithPassphrase(data, passphrase)
	})
	if locked.PublicKey == nil {
		return k, k.learnPublic(path+".pub", mayAsk)
	}
	if strings.HasPrefix(locked.PublicKey.Type(), "sk-") {
		k.unlock = nil
	}
	k.public, err = keys.Parse(string(ssh.MarshalAuthorizedKey(locked.PublicKey)))
	return k, err
}

func (o Options) openCosign(path string, data []byte, mayAsk bool) (*Key, error) {
	decrypt := func(password string) (crypto.PrivateKey, error) {
		// A nil password would mean "not encrypted"; cosign encrypts with an empty one.
		return cryptoutils.UnmarshalPEMToPrivateKey(data, cryptoutils.StaticPasswordFunc(append([]byte{}, password...)))
	}
	k := &Key{name: path, cosign: true}
	k.unlock = sync.OnceValues(func() (crypto.PrivateKey, error) {
		password := o.Getenv("COSIGN_PASSWORD")
		private, err := decrypt(password)
		if err == nil {
			return private, nil
		}
		if password != "" {
			return nil, fmt.Errorf("COSIGN_PASSWORD does not unlock it: %w", err)
		}
		typed, err := o.ask(path)
		if err != nil {
			return nil, fmt.Errorf("%w\nhint: set COSIGN_PASSWORD", err)
		}
		if private, err = decrypt(string(typed)); err != nil {
			return nil, fmt.Errorf("that password does not unlock it: %w", err)
		}
		return private, nil
	})
	return k, k.learnPublic(strings.TrimSuffix(path, ".key")+".pub", mayAsk)
}

func (o Options) ask(path string) ([]byte, error) {
	if o.Passphrase == nil {
		return nil, errors.New("it needs a passphrase, and there is no terminal to ask on")
	}
	return o.Passphrase("Passphrase for " + path + ": ")
}

// learnPublic finds the public half of a key whose file hides it.
func (k *Key) learnPublic(beside string, mayAsk bool) (err error) {
	if k.public, err = readPublic(beside); err == nil {
		return nil
	}
	if !mayAsk {
		return fmt.Errorf("it is locked, and %s does not say whose it is; name it with --key", beside)
	}
	return k.derivePublic()
}

func (k *Key) derivePublic() error {
	private, err := k.unlock()
	if err != nil {
		return err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return err
	}
	encoded := ssh.MarshalAuthorizedKey(signer.PublicKey())
	if k.cosign {
		if encoded, err = cryptoutils.MarshalPublicKeyToPEM(signer.PublicKey().(ssh.CryptoPublicKey).CryptoPublicKey()); err != nil {
			return err
		}
	}
	k.public, err = keys.Parse(string(encoded))
	return err
}
