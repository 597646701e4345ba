# This starts in a copy of its directory, with no network and no secrets.
set -eu
echo "$SLUICE_JOB ran for $SLUICE_SLOT" | tee "$SLUICE_OUT/result.txt"
