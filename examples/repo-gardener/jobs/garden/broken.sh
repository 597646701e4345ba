# Prints each page that a link in docs/ names and that does not exist.
set -eu
cd ../../docs
grep -oh ']([a-z0-9-]*\.md)' ./*.md | tr -d ']()' | sort -u | while read -r page; do
	[ -e "$page" ] || echo "$page"
done
