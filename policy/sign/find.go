package sign

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/keys"
)

// Options says where to look for a key, and which will do.
type Options struct {
	// File is a private SSH or cosign key, or a .pub whose key ssh-agent holds.
	File string
	// Accept reports whether a key is an approver's. Nil accepts every key.
	Accept func(keys.Public) bool
	Getenv func(string) string
	// Passphrase asks the user. It may be nil where nobody can answer.
	Passphrase func(prompt string) ([]byte, error)
}

// Find returns the key in o.File, or else the first accepted key in ssh-agent,
// ~/.ssh/id_* and ./cosign.key. It leaves a locked key locked until it is used.
func Find(o Options) (*Key, error) {
	s := search{Options: o, socket: o.Getenv("SSH_AUTH_SOCK")}
	agentErr := eachAgentKey(s.socket, func(public keys.Public, _ ssh.Signer) { s.held = append(s.held, public) })
	if o.File != "" {
		k, err := s.file(o.File, true)
		if err != nil {
			return nil, fmt.Errorf("cannot use the key %s: %w", o.File, err)
		}
		return k, nil
	}

	var tried []string
	note := func(where string, err error) { tried = append(tried, fmt.Sprintf("  %s: %v", where, err)) }
	files := identityFiles(o.Getenv)
	for _, public := range s.held {
		err := s.accept(public)
		if err == nil {
			return s.inAgent(public, files), nil
		}
		note("ssh-agent", err)
	}
	if len(s.held) == 0 {
		note("ssh-agent", cmp.Or(agentErr, errors.New("it holds no keys")))
	}
	if len(files) == 0 {
		note("~/.ssh/id_*", errors.New("no such files"))
	}
	for _, path := range append(files, cosignFile) {
		k, err := s.file(path, path == cosignFile)
		if err == nil {
			return k, nil
		}
		note(path, err)
	}
	return nil, fmt.Errorf("found no approver's key; tried:\n%s\nhint: name your key with --key FILE, or add its public half to the approvers in policy/", strings.Join(tried, "\n"))
}

const cosignFile = "cosign.key"

type search struct {
	Options
	socket string
	held   []keys.Public // by the agent
}

func (s search) accept(public keys.Public) error {
	if s.Accept != nil && !s.Accept(public) {
		return fmt.Errorf("%s is no approver's key in the policy", public.Fingerprint())
	}
	return nil
}

func (s search) file(path string, mayAsk bool) (*Key, error) {
	k, err := s.open(path, mayAsk)
	if err != nil {
		return nil, err
	}
	if err := s.accept(k.public); err != nil {
		return nil, err
	}
	same := func(p keys.Public) bool { return p.Fingerprint() == k.public.Fingerprint() }
	if !k.cosign && slices.ContainsFunc(s.held, same) {
		k.agent = s.socket // which spares the user a passphrase
	}
	if k.agent == "" && k.unlock == nil {
		return nil, errors.New("its private half is neither in ssh-agent nor in a file that Sluice can read; load it with ssh-add")
	}
	return k, nil
}

// inAgent pairs an agent's key with its file, if any: an agent cannot decrypt.
func (s search) inAgent(public keys.Public, files []string) *Key {
	for _, path := range files {
		if k, err := s.file(path, false); err == nil && k.public.Fingerprint() == public.Fingerprint() {
			return k
		}
	}
	return &Key{name: "key " + public.Fingerprint(), public: public, agent: s.socket}
}

func identityFiles(getenv func(string) string) []string {
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	if home == "" {
		return nil
	}
	dir := filepath.Join(home, ".ssh")
	entries, _ := os.ReadDir(dir) // reported as having no files
	var files []string
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "id_") && !strings.HasSuffix(e.Name(), ".pub") {
			files = append(files, filepath.Join(dir, e.Name()))
		}
	}
	return files
}
