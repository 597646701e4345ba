set -eu
broken=$(sh broken.sh)
for page in $broken; do
	sed -i "s/\[\([^]]*\)](${page%.md}\.md)/\1/g" ../../docs/*.md
done
