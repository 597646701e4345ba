set -eu
{
	echo "From: $MAIL_FROM"
	echo "To: $MAIL_TO"
	echo "Message-ID: <$SLUICE_EFFECT_ID@example.com>"
	cat "$SLUICE_IN/needs/write-digest/mail.txt"
} >message.txt
sh sendmail.sh "$MAIL_TO" <message.txt
echo '{"status": "success", "summary": "sent one mail"}' >"$SLUICE_RESULT"
