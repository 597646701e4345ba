set -eu
broken=$(sh broken.sh)
[ -z "$broken" ] || { echo "still broken:" $broken; exit 1; }
