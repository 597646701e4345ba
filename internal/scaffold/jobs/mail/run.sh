set -eu
tee "$TMPDIR/mail.txt" <<EOF
From: $MAIL_FROM
To: $MAIL_TO
Date: $(date -R)
Subject: News from $SLUICE_JOB

This is the mail for $SLUICE_SLOT.
EOF

# "sluice try" gives no secrets, so it only shows the mail.
if [ -z "${SMTP_PASSWORD:-}" ]; then
	echo '{"status": "skipped", "summary": "not sent, for lack of SMTP_PASSWORD"}' >"$SLUICE_RESULT"
	exit
fi

curl --silent --show-error --max-time 60 --ssl-reqd --crlf \
	--user "$MAIL_FROM:$SMTP_PASSWORD" --mail-from "$MAIL_FROM" --mail-rcpt "$MAIL_TO" \
	--upload-file "$TMPDIR/mail.txt" --url "smtp://$SMTP_SERVER"
