set -eu
curl -fsS -o feed.json "$FEED" || exit 75
jq '[.items[] | select(.title and .url) | {title, url, summary: (.summary // "")}][:50]' feed.json >"$SLUICE_OUT/items.json"
