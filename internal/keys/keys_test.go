package keys_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hiddeco/sshsig"
	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/testenv"
)

const message = "{\"kind\": \"grant\"}\n"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func run(t *testing.T, stdin []byte, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(testenv.Need(t, program), args...)
	cmd.Stdin, cmd.Stderr, cmd.Env = bytes.NewReader(stdin), &stderr, []string{}
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
	}
	return out
}

func keygen(t *testing.T, args ...string) (path, private, public string) {
	path = filepath.Join(t.TempDir(), "key")
	run(t, nil, "ssh-keygen", append([]string{"-q", "-N", "", "-f", path}, args...)...)
	return path, string(must(os.ReadFile(path))), string(must(os.ReadFile(path + ".pub")))
}

func line(key any) string { return string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key)))) }

func asOnWindows(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }

func TestVerifiesWhatSSHKeygenSigns(t *testing.T) {
	_, _, stranger := keygen(t, "-t", "ed25519")
	for _, kind := range []string{"-t ed25519", "-t ecdsa", "-t ecdsa -b 384", "-t ecdsa -b 521", "-t rsa -b 2048"} {
		t.Run(kind, func(t *testing.T) {
			path, _, public := keygen(t, strings.Fields(kind)...)
			sig := run(t, []byte(message), "ssh-keygen", "-Y", "sign", "-n", keys.GrantNamespace, "-f", path)
			key := must(keys.Parse(asOnWindows(public)))
			if listed := run(t, nil, "ssh-keygen", "-l", "-f", path); strings.Fields(string(listed))[1] != key.Fingerprint() {
				t.Errorf("fingerprint %s, but ssh-keygen says %s", key.Fingerprint(), listed)
			}
			for _, saved := range []string{string(sig), asOnWindows(string(sig)), strings.TrimSpace(string(sig))} {
				if err := key.Verify(keys.GrantNamespace, []byte(message), []byte(saved)); err != nil {
					t.Errorf("%q: %v", saved, err)
				}
			}
			for name, err := range map[string]error{
				"another namespace": key.Verify(keys.CommitNamespace, []byte(message), sig),
				"another message":   key.Verify(keys.GrantNamespace, []byte(message+" "), sig),
				"another key":       must(keys.Parse(stranger)).Verify(keys.GrantNamespace, []byte(message), sig),
				"no key":            keys.Public{}.Verify(keys.GrantNamespace, []byte(message), sig),
				"no signature":      key.Verify(keys.GrantNamespace, []byte(message), nil),
			} {
				if err == nil {
					t.Errorf("verified with %s", name)
				}
			}
		})
	}
}

// The signature is put together as a security key would, and ssh-keygen confirms that.
func TestVerifiesASecurityKey(t *testing.T) {
	pub, private, _ := ed25519.GenerateKey(nil)
	wire := ssh.Marshal(struct{ Type, Key, Application string }{ssh.KeyAlgoSKED25519, string(pub), "ssh:"})
	public := ssh.KeyAlgoSKED25519 + " " + base64.StdEncoding.EncodeToString(wire)
	digest := sha512.Sum512([]byte(message))
	signed := sha256.Sum256(append([]byte("SSHSIG"), ssh.Marshal(struct{ Namespace, Reserved, Hash, Digest string }{keys.GrantNamespace, "", "sha512", string(digest[:])})...))
	application := sha256.Sum256([]byte("ssh:"))
	touchedOnce := []byte{1, 0, 0, 0, 1}
	sig := sshsig.Armor(&sshsig.Signature{
		Version: 1, PublicKey: must(ssh.ParsePublicKey(wire)), Namespace: keys.GrantNamespace, HashAlgorithm: sshsig.HashSHA512,
		Signature: &ssh.Signature{
			Format: ssh.KeyAlgoSKED25519, Rest: touchedOnce,
			Blob: ed25519.Sign(private, bytes.Join([][]byte{application[:], touchedOnce, signed[:]}, nil)),
		},
	})
	key := must(keys.Parse(public))
	if err := key.Verify(keys.GrantNamespace, []byte(message), sig); err != nil || key.CanSeal() {
		t.Errorf("verify: %v; can seal: %v", err, key.CanSeal())
	}
	sshKeygenVerifies(t, public, keys.GrantNamespace, sig)
}

func sshKeygenVerifies(t *testing.T, public, namespace string, sig []byte) {
	t.Helper()
	allowed, file := filepath.Join(t.TempDir(), "allowed"), filepath.Join(t.TempDir(), "sig")
	if err := errors.Join(os.WriteFile(allowed, []byte("signer "+public+"\n"), 0o600), os.WriteFile(file, sig, 0o600)); err != nil {
		t.Fatal(err)
	}
	run(t, []byte(message), "ssh-keygen", "-Y", "verify", "-n", namespace, "-f", allowed, "-I", "signer", "-s", file)
}

func TestOneKeyInBothForms(t *testing.T) {
	pub, private, _ := ed25519.GenerateKey(nil)
	asSSH, asPEM := must(keys.Parse(line(pub))), must(keys.Parse(asOnWindows(string(must(cryptoutils.MarshalPublicKeyToPEM(pub))))))
	if asSSH.Fingerprint() != asPEM.Fingerprint() {
		t.Errorf("fingerprints %s and %s", asSSH.Fingerprint(), asPEM.Fingerprint())
	}
	sig := []byte(asOnWindows(base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte(message))) + "\n"))
	if err := asPEM.Verify(keys.GrantNamespace, []byte(message), sig); err != nil {
		t.Error(err)
	}
	if asPEM.Verify(keys.CommitNamespace, []byte(message), sig) == nil || asSSH.Verify(keys.GrantNamespace, []byte(message), sig) == nil {
		t.Error("a signature that names no namespace stood for one that must")
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	private, public, _ := keys.GenerateRunner()
	signer := must(ssh.ParsePrivateKey([]byte(private)))
	certificate := &ssh.Certificate{Key: signer.PublicKey(), CertType: ssh.UserCert, ValidPrincipals: []string{"ada"}}
	if err := certificate.SignCert(rand.Reader, signer); err != nil {
		t.Fatal(err)
	}
	weak := &must(rsa.GenerateKey(rand.Reader, 1024)).PublicKey
	weakPEM := string(must(cryptoutils.MarshalPublicKeyToPEM(weak)))
	for input, want := range map[string]string{
		"":                                    "not a public key",
		public[:40]:                           "not a public key",
		private:                               "private key",
		public + "\n" + public:                "one line",
		"cert-authority " + public:            "no effect",
		line(weak):                            "2048 bits",
		weakPEM:                               "2048 bits",
		weakPEM + weakPEM:                     "several keys",
		strings.ReplaceAll(weakPEM, "\n", ""): "line breaks",
		string(ssh.MarshalAuthorizedKey(certificate)): "not supported",
	} {
		if _, err := keys.Parse(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %q", input, err, want)
		}
	}
}

func TestRunnerSignsOnlyCommits(t *testing.T) {
	private, public, _ := keys.GenerateRunner()
	for _, pasted := range []string{private, asOnWindows(private), " " + strings.TrimSpace(private)} {
		runner := must(keys.ParseRunner(pasted))
		sig := must(runner.SignCommit([]byte(message)))
		sshKeygenVerifies(t, public, keys.CommitNamespace, sig)
		if runner.Public().Verify(keys.CommitNamespace, []byte(message), sig) != nil || runner.Public().Verify(keys.GrantNamespace, []byte(message), sig) == nil {
			t.Error("the signature should be good for a commit and not for a grant")
		}
	}
}

func TestParseRunnerNamesTheMistake(t *testing.T) {
	private, public, _ := keys.GenerateRunner()
	_, locked, _ := keygen(t, "-t", "ed25519", "-N", "open sesame", "-a", "1")
	_, weak, _ := keygen(t, "-t", "rsa", "-b", "1024")
	for input, want := range map[string]string{
		public: "is a public key", locked: "passphrase", weak: "2048 bits", strings.ReplaceAll(private, "\n", " "): "line breaks",
	} {
		if _, err := keys.ParseRunner(input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSealAgreesWithAge(t *testing.T) {
	_, _, curve := keygen(t, "-t", "ecdsa")
	unusable := must(keys.Parse(curve))
	if _, err := keys.Seal([]byte(message), []keys.Public{unusable, {}}); !errors.Is(err, keys.ErrCannotSeal) {
		t.Errorf("sealed to nobody: %v", err)
	}
	other, _, _ := keys.GenerateRunner()
	for _, kind := range []string{"-t ed25519", "-t rsa -b 2048"} {
		path, private, public := keygen(t, strings.Fields(kind)...)
		runner := must(keys.ParseRunner(private))
		ours := must(keys.Seal([]byte(message), []keys.Public{unusable, must(keys.Parse(public))}))
		if got := run(t, ours, "age", "-d", "-i", path); string(got) != message {
			t.Errorf("age read %q", got)
		}
		if got, err := runner.Unseal(run(t, []byte(message), "age", "-R", path+".pub")); string(got) != message {
			t.Errorf("read %q from age: %v", got, err)
		}
		if _, err := must(keys.ParseRunner(other)).Unseal(ours); err == nil {
			t.Error("another key read it")
		}
		if got, err := runner.Unseal(ours[:len(ours)-1]); err == nil || got != nil {
			t.Errorf("read %q from a cut file", got)
		}
	}
}

func FuzzParse(f *testing.F) {
	_, public, _ := keys.GenerateRunner()
	f.Add(public, []byte("-----BEGIN SSH SIGNATURE-----\nU1NIU0lH\n-----END SSH SIGNATURE-----\n"))
	f.Fuzz(func(t *testing.T, public string, sig []byte) {
		key, err := keys.Parse(public)
		if (err == nil) != (key.Fingerprint() != "") || key.Verify(keys.GrantNamespace, []byte(message), sig) == nil {
			t.Errorf("Parse(%q): %v, or it verified %q", public, err, sig)
		}
	})
}
