set -eu
sed -n '/^## Open/,/^## /s/^- \[ \] //p' ../../docs/chores.md >"$SLUICE_OUT/chores.txt"
wc -l <"$SLUICE_OUT/chores.txt" >"$SLUICE_OUT/count"
