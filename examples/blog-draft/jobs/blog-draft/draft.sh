set -eu
cd ../.. # the root of this job's copy of the repository

set -- notes/*.md
if [ ! -e "$1" ]; then
	echo '{"status": "skipped", "summary": "there are no notes"}' >"$SLUICE_RESULT"
	exit
fi

mkdir -p posts
{
	printf -- '---\ntitle: What is new\ndraft: true\n---\n'
	for note; do
		echo
		sed 's/^#/##/' "$note"
	done
} >posts/whats-new.md

echo "{\"summary\": \"drafted from $# notes\"}" >"$SLUICE_RESULT"
