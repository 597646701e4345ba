package git

import (
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"testing"
)

// No other test may use TLS: a process reads its trusted roots once.
func TestTrustsSSLCertFile(t *testing.T) {
	b := newBackend(t)
	tip := history(b.Dir, 1, 1)
	server := httptest.NewTLSServer(b.handler)
	defer server.Close()
	b.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	t.Setenv("SSL_CERT_FILE", filepath.Join(b.Path, "ca.pem"))
	equal(t, must(must(Dial(server.URL, "")).Refs(t.Context())).Branches["main"], tip)
}
