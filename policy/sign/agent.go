package sign

import (
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/sluice-ci/sluice/internal/keys"
)

// agentTimeout leaves time to unlock a password manager or touch a security key.
const agentTimeout = 2 * time.Minute

// eachAgentKey calls visit for each key in the agent that Sluice can verify.
func eachAgentKey(socket string, visit func(keys.Public, ssh.Signer)) error {
	if socket == "" {
		return errors.New("SSH_AUTH_SOCK is not set")
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(agentTimeout)); err != nil {
		return err
	}
	signers, err := agent.NewClient(conn).Signers()
	if err != nil {
		return err
	}
	for _, signer := range signers {
		if public, err := keys.Parse(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))); err == nil {
			visit(public, signer)
		}
	}
	return nil
}

func signInAgent(socket string, want keys.Public, message []byte) ([]byte, error) {
	var sig []byte
	signErr := errors.New("it no longer holds the key")
	err := eachAgentKey(socket, func(public keys.Public, signer ssh.Signer) {
		if public.Fingerprint() == want.Fingerprint() {
			sig, signErr = signSSH(signer, message)
		}
	})
	if err == nil {
		err = signErr
	}
	if err != nil {
		return nil, fmt.Errorf("ssh-agent: %w", err)
	}
	return sig, nil
}
