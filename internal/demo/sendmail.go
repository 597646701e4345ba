package demo

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"os"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

const (
	certificateFile = "mail-sink.pem"
	// sendmailScript replaces the example's, so that the demo needs no program installed.
	sendmailScript = `# Sends the mail on standard input to $1. examples/weekly-digest does it with curl.
exec sluice demo --sendmail "$1"
`
)

// Sendmail is the mail client of the demo's job. It trusts only the demo's own server.
func Sendmail(getenv func(string) string, to string, mail io.Reader) error {
	certificate, err := os.ReadFile(certificateFile)
	if err != nil {
		return err
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(certificate)
	client, err := smtp.DialStartTLS(getenv("SMTP_HOST"), trust)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Auth(sasl.NewPlainClient("", getenv("MAIL_FROM"), getenv("SMTP_PASSWORD"))); err != nil {
		return err
	}
	return client.SendMail(getenv("MAIL_FROM"), []string{to}, mail)
}
