set -eu
{
	echo "From: $MAIL_FROM"
	echo "To: $MAIL_TO"
	echo "Message-ID: <$SLUICE_EFFECT_ID@example.com>"
	cat "$SLUICE_IN/needs/write-digest/mail.txt"
} >message.txt
curl --silent --show-error --ssl-reqd --crlf --url "smtp://$SMTP_HOST" \
	--user "$MAIL_FROM:$SMTP_PASSWORD" --mail-from "$MAIL_FROM" --mail-rcpt "$MAIL_TO" \
	--upload-file message.txt
echo '{"status": "success", "summary": "sent one mail"}' >"$SLUICE_RESULT"
