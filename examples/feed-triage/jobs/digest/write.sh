set -eu
answer="$SLUICE_IN/needs/feed-triage/answer"
if [ "$(jq '.picks | length' "$answer")" = 0 ]; then
	echo '{"status": "skipped", "summary": "nothing was picked"}' >"$SLUICE_RESULT"
	exit
fi
{
	printf 'From: digest@example.com\nTo: team@example.com\nSubject: Worth reading\nContent-Type: text/plain; charset=utf-8\n'
	jq -r '.picks[] | "\n\(.title)\n\(.url)\n\(.why)"' "$answer"
} >"$SLUICE_OUT/mail.txt"
