set -eu
echo "Hello from $SLUICE_JOB, at $SLUICE_SLOT" | tee "$SLUICE_OUT/hello.txt"
