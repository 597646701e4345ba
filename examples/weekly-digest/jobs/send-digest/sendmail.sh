# Sends the mail on standard input to $1.
exec curl --silent --show-error --ssl-reqd --crlf --url "smtp://$SMTP_HOST" \
	--user "$MAIL_FROM:$SMTP_PASSWORD" --mail-from "$MAIL_FROM" --mail-rcpt "$1" --upload-file -
