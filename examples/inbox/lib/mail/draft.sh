# Writes one mail for each message, after a line "--- ID ADDRESS".
set -eu
draft=$SLUICE_OUT/replies.txt
while read -r id address; do
	echo "--- $id $address"
	cat reply.txt
done <"$SLUICE_IN/needs/classify/$CATEGORY.txt" >"$draft"

# With nothing new, nobody is asked to approve anything.
if [ ! -s "$draft" ] || cmp -s "$draft" "$SLUICE_IN/previous/replies.txt"; then
	echo '{"status": "skipped"}' >"$SLUICE_RESULT"
fi
