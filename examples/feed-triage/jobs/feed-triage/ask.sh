set -eu
cp "$SLUICE_IN/needs/fetch-feed/items.json" "$SLUICE_OUT/items.json"
if [ "$(jq length "$SLUICE_OUT/items.json")" = 0 ]; then
	echo '{"status": "skipped", "summary": "the feed is empty"}' >"$SLUICE_RESULT"
	exit
fi
sluice handoff --task "Pick up to five items that a small software team should read" --context items.json
