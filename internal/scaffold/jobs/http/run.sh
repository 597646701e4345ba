set -eu
body="{\"text\": \"$SLUICE_JOB ran for $SLUICE_SLOT\"}"
echo "POST $URL $body"

case $URL in https://api.example.com/*)
	echo '{"status": "skipped", "summary": "set URL in job.cue, and its host in the policy"}' >"$SLUICE_RESULT"
	exit
	;;
esac

curl --fail --silent --show-error --globoff --max-time 60 \
	--header "Content-Type: application/json" \
	--header "Idempotency-Key: $SLUICE_EFFECT_ID" \
	${API_TOKEN:+--header "Authorization: Bearer $API_TOKEN"} \
	--data "$body" --url "$URL"
