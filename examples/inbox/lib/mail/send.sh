set -eu
draft=$SLUICE_IN/needs/draft-$CATEGORY/replies.txt
answered=$SLUICE_OUT/answered.txt
cat "$SLUICE_IN/previous/answered.txt" >"$answered" 2>/dev/null || true

grep '^--- ' "$draft" | while read -r _ id address; do
	if grep -qxF -e "$id" "$answered"; then
		continue
	fi
	{
		echo "From: $MAIL_FROM"
		echo "To: $address"
		echo "Message-ID: <$id.$SLUICE_EFFECT_ID@example.com>"
		awk -v id="$id" '/^--- / { ours = ($2 "" == id ""); next } ours' "$draft"
	} >message.txt
	curl --silent --show-error --ssl-reqd --crlf --url "smtp://$SMTP_HOST" \
		--user "$MAIL_FROM:$SMTP_PASSWORD" --mail-from "$MAIL_FROM" --mail-rcpt "$address" \
		--upload-file message.txt
	echo "$id" >>"$answered"
done
