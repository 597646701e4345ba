set -eu
curl -sS --ssl-reqd --crlf "smtp://$SERVER" --user "digest:$SMTP_PASSWORD" \
	--mail-from digest@example.com --mail-rcpt team@example.com \
	--upload-file "$SLUICE_IN/needs/write-digest/mail.txt"
