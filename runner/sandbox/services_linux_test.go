package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"testing"
	"time"

	"github.com/emersion/go-smtp"

	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/internal/testenv/postgres"
)

// A mailbox takes mail only over TLS.
type mailbox struct {
	conn *smtp.Conn
	mail chan string
}

func (m mailbox) Mail(string, *smtp.MailOptions) error {
	if _, ok := m.conn.TLSConnectionState(); !ok {
		return smtp.ErrAuthRequired
	}
	return nil
}
func (mailbox) Rcpt(string, *smtp.RcptOptions) error { return nil }
func (mailbox) Reset()                               {}
func (mailbox) Logout() error                        { return nil }
func (m mailbox) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	m.mail <- string(data)
	return err
}

func TestMailGoesOutWithSTARTTLS(t *testing.T) {
	testenv.Need(t, "curl")
	s, _ := startWithZone(t)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"smtp.test"}, NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour)}
	template.Subject.CommonName = "smtp.test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	mail := make(chan string, 2)
	mailServer := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return mailbox{c, mail}, nil }))
	mailServer.TLSConfig = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = mailServer.Serve(listener) }()
	defer mailServer.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	second := serve(t, greet)

	spec := Spec{
		Work:  Files{"ca.pem": {Data: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})}, "mail": {Data: []byte("Subject: hi\r\n")}},
		Allow: []Destination{{Address: "smtp.test:" + port, Internal: true}, {Address: "alias.test:" + port, Internal: true}},
	}
	const send = "curl -sS --ssl-reqd --cacert ca.pem --mail-from a@a.test --mail-rcpt b@b.test -T mail smtp://"
	result := succeeds(t, s, send+"smtp.test:"+port, spec)
	contains(t, <-mail, "Subject: hi")
	if len(result.Reached) != 1 || result.Reached[0].Connections != 1 || result.Reached[0].Received < int64(len(cert)) {
		t.Errorf("reached %+v", result.Reached)
	}

	const badCertificate, couldNotConnect = 60, 7
	equal(t, shell(t, s, send+"alias.test:"+port, spec).ExitCode, badCertificate)
	result = shell(t, s, send+"smtp.test:"+second.port, spec)
	equal(t, result.ExitCode, couldNotConnect)
	equal(t, result.Refused, []Refusal{{"smtp.test:" + second.port, "add smtp.test:" + second.port + " to the effect"}})
	equal(t, second.heard.Load(), 0)
}

func TestPsqlWritesToPostgreSQL(t *testing.T) {
	s, _ := startWithZone(t)
	db, second := postgres.Start(t), serve(t, greet)
	spec := Spec{
		Env:     map[string]string{"PGHOST": "db.test", "PGUSER": postgres.User, "PGDATABASE": postgres.Database},
		Secrets: map[string]string{"PGPASSWORD": db.Password},
		Allow:   []Destination{{Address: "db.test:" + db.Port, Internal: true}},
	}
	result := succeeds(t, s, `psql -p `+db.Port+` -c "create table sent as select 'by a job'" && ! psql -p `+second.port+` -c "select 1"`, spec)
	equal(t, db.Query(t, "select * from sent"), "by a job")
	equal(t, len(result.Reached), 1)
	equal(t, result.Refused, []Refusal{{"db.test:" + second.port, "add db.test:" + second.port + " to the effect"}})
	equal(t, second.heard.Load(), 0)
}
