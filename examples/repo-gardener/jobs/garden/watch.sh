set -eu
sh broken.sh >"$TMPDIR/broken"
echo "{\"broken\": $(wc -l <"$TMPDIR/broken")}" >"$SLUICE_OUT/signals.json"
