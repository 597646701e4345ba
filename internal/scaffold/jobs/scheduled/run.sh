# A job remembers through its outputs: the last ones are in $SLUICE_IN/previous.
set -eu
count=0
if [ -f "$SLUICE_IN/previous/count.txt" ]; then
	count=$(cat "$SLUICE_IN/previous/count.txt")
fi
echo $((count + 1)) | tee "$SLUICE_OUT/count.txt"
