package sign_test

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/policy/sign"
)

const (
	message    = "{\"kind\": \"grant\"}\n"
	passphrase = "open sesame"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A desk is a user's home and working directory, with a count of what they were asked.
type desk struct {
	*testing.T
	env   map[string]string
	asked int
}

func newDesk(t *testing.T) *desk {
	home := t.TempDir()
	t.Chdir(home)
	if err := os.Mkdir(".ssh", 0o700); err != nil {
		t.Fatal(err)
	}
	d := &desk{T: t, env: map[string]string{"HOME": home}}
	d.write("grant.json", []byte(message))
	return d
}

func (d *desk) write(name string, data []byte) {
	if err := os.WriteFile(name, data, 0o600); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) run(program string, args ...string) {
	d.Helper()
	cmd := exec.Command(testenv.Need(d, program), args...)
	cmd.Stdin, cmd.Env = strings.NewReader(message), []string{"HOME=" + d.env["HOME"], "COSIGN_PASSWORD=" + d.env["COSIGN_PASSWORD"]}
	if out, err := cmd.CombinedOutput(); err != nil {
		d.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}

// cosign runs with no network at all, since some versions fetch trust roots whatever the flags say.
func (d *desk) cosign(args ...string) {
	d.Helper()
	if exec.Command(testenv.Need(d, "unshare"), "-rn", "true").Run() != nil {
		testenv.Skip(d, "cosign needs a network namespace of its own, and this machine gives none")
	}
	d.run("unshare", append([]string{"-rn", testenv.Need(d, "cosign")}, args...)...)
}

func (d *desk) keygen(path, passphrase string, args ...string) keys.Public {
	d.run("ssh-keygen", append([]string{"-q", "-a", "1", "-t", "ed25519", "-N", passphrase, "-f", path}, args...)...)
	return public(path + ".pub")
}

func public(path string) keys.Public { return must(keys.Parse(string(must(os.ReadFile(path))))) }

// agent serves the keys in those files, which have the test's passphrase.
func (d *desk) agent(files ...string) {
	ring := agent.NewKeyring()
	for _, file := range files {
		key := must(ssh.ParseRawPrivateKeyWithPassphrase(must(os.ReadFile(file)), []byte(passphrase)))
		if err := ring.Add(agent.AddedKey{PrivateKey: key}); err != nil {
			d.Fatal(err)
		}
	}
	listener := must(net.Listen("unix", "agent")) // relative, since a socket's path must be short
	d.Cleanup(func() { listener.Close() })
	d.env["SSH_AUTH_SOCK"] = "agent"
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(ring, conn)
			conn.Close()
		}
	}()
}

func (d *desk) find(file string, approver keys.Public) (*sign.Key, error) {
	return sign.Find(sign.Options{
		File:       file,
		Accept:     func(p keys.Public) bool { return p.Fingerprint() == approver.Fingerprint() },
		Getenv:     func(name string) string { return d.env[name] },
		Passphrase: func(string) ([]byte, error) { d.asked++; return []byte(passphrase), nil },
	})
}

func (d *desk) wantAsked(n int) {
	d.Helper()
	if d.asked != n {
		d.Errorf("asked for a passphrase %d times, want %d", d.asked, n)
	}
}

func (d *desk) wantError(err error, parts ...string) {
	d.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			d.Errorf("got %v, want it to say %q", err, part)
		}
	}
}

func (d *desk) sshKeygenVerifies(key *sign.Key, pubFile string) {
	d.Helper()
	d.write("grant.json.sig", must(key.Sign([]byte(message))))
	d.write("allowed", append([]byte("ada "), must(os.ReadFile(pubFile))...))
	d.run("ssh-keygen", "-Y", "verify", "-n", "sluice-grant", "-f", "allowed", "-I", "ada", "-s", "grant.json.sig")
}

func TestSSHKeygenAcceptsEachKindOfKey(t *testing.T) {
	for _, kind := range []string{"-t ed25519", "-t ecdsa", "-t rsa -b 2048", "-t rsa -b 2048 -m PEM"} {
		t.Run(kind, func(t *testing.T) {
			d := newDesk(t)
			ada := d.keygen("key", passphrase, strings.Fields(kind)...)
			key := must(d.find("key", ada))
			d.wantAsked(0)
			d.sshKeygenVerifies(key, "key.pub")
			d.sshKeygenVerifies(key, "key.pub")
			d.wantAsked(1)

			d.agent("key")
			d.sshKeygenVerifies(must(d.find("key", ada)), "key.pub")
			d.wantAsked(1)
		})
	}
}

func TestFindTakesTheFirstApproversKey(t *testing.T) {
	d := newDesk(t)
	d.keygen(".ssh/id_a", passphrase)
	ada := d.keygen(".ssh/id_b", "")
	d.write(".ssh/id_b", append([]byte("\ufeff"), bytes.ReplaceAll(must(os.ReadFile(".ssh/id_b")), []byte("\n"), []byte("\r\n"))...))
	d.agent(".ssh/id_a")
	d.sshKeygenVerifies(must(d.find("", ada)), ".ssh/id_b.pub")
	d.sshKeygenVerifies(must(d.find(".ssh/id_b.pub", ada)), ".ssh/id_b.pub")

	_, err := d.find("", d.keygen("elsewhere", ""))
	d.wantError(err, "ssh-agent: SHA256:", filepath.Join(".ssh", "id_b")+": "+ada.Fingerprint(), "cosign.key: ", "--key")
	d.wantAsked(0)
}

func TestANamedKeyIsNeverSwappedForAnother(t *testing.T) {
	d := newDesk(t)
	ada := d.keygen(".ssh/id_ed25519", "")
	d.keygen("stranger", "")
	d.write("lone.pub", must(os.ReadFile(".ssh/id_ed25519.pub")))
	d.write("huge", make([]byte, 1<<20))
	for file, want := range map[string]string{
		"stranger": "no approver's key", "lone.pub": "ssh-add", "huge": "too large", "grant.json": "no SSH or cosign private key", "absent": "absent",
	} {
		_, err := d.find(file, ada)
		d.wantError(err, want)
	}
}

func TestAWrongPassphraseOrPubFileSignsNothing(t *testing.T) {
	d := newDesk(t)
	_, err := must(d.find("other", d.keygen("other", "another one"))).Sign([]byte(message))
	d.wantError(err, "other", "incorrect")

	d.keygen("old", passphrase, "-t", "ecdsa", "-m", "PEM")
	d.write("old.pub", must(os.ReadFile("other.pub")))
	_, err = must(d.find("old", public("other.pub"))).Sign([]byte(message))
	d.wantError(err, "another key")
}

func TestUnsealNeedsTheFile(t *testing.T) {
	d := newDesk(t)
	ada, curve := d.keygen(".ssh/id_ed25519", passphrase), d.keygen("curve", "", "-t", "ecdsa")
	d.agent(".ssh/id_ed25519")
	sealed := must(keys.Seal([]byte(message), []keys.Public{ada}))
	if plain, err := must(d.find("", ada)).Unseal(sealed); string(plain) != message {
		t.Errorf("read %q: %v", plain, err)
	}
	if _, err := must(d.find("curve", curve)).Unseal(sealed); !errors.Is(err, keys.ErrCannotSeal) {
		t.Errorf("an ECDSA key: %v", err)
	}

	if err := os.Remove(".ssh/id_ed25519"); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{"", ".ssh/id_ed25519.pub"} {
		key := must(d.find(file, ada))
		d.sshKeygenVerifies(key, ".ssh/id_ed25519.pub")
		_, err := key.Unseal(sealed)
		d.wantError(err, "only in ssh-agent", "--key")
	}
}

func TestCosignAgrees(t *testing.T) {
	d := newDesk(t)
	d.env["COSIGN_PASSWORD"] = passphrase
	d.cosign("generate-key-pair")
	ada := public("cosign.pub")

	d.write("ours.sig", must(must(d.find("", ada)).Sign([]byte(message))))
	d.wantAsked(0)
	d.cosign("verify-blob", "--key", "cosign.pub", "--signature", "ours.sig", "--insecure-ignore-tlog", "grant.json")

	d.cosign("sign-blob", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--new-bundle-format=false",
		"--tlog-upload=false", "--output-signature", "theirs.sig", "grant.json")
	theirs := must(os.ReadFile("theirs.sig"))
	if err := ada.Verify(keys.GrantNamespace, []byte(message), theirs); err != nil {
		t.Error(err)
	}
	if ada.Verify(keys.GrantNamespace, []byte(message+" "), theirs) == nil {
		t.Error("verified another message")
	}

	d.env["COSIGN_PASSWORD"] = "a wrong one"
	_, err := must(d.find("cosign.pub", ada)).Sign([]byte(message))
	d.wantError(err, "COSIGN_PASSWORD")

	delete(d.env, "COSIGN_PASSWORD")
	if err := os.Remove("cosign.pub"); err != nil {
		t.Fatal(err)
	}
	must(must(d.find("cosign.key", ada)).Sign([]byte(message)))
	d.wantAsked(1)

	d.cosign("generate-key-pair", "--output-key-prefix", "open")
	must(must(d.find("open.key", public("open.pub"))).Sign([]byte(message)))
	d.wantAsked(1)
}
