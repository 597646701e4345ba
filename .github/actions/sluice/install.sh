# The two halves of action.yml, before and after it asks the cache.
set -euo pipefail

fail() {
	echo "::error::$1"
	exit 1
}

# locate names what to install by its content, which is the cache's key.
locate() {
	local source="" digest=${SHA256,,} go=""
	if [[ -n $URL$SHA256 ]]; then
		[[ -n $URL && $digest =~ ^[0-9a-f]{64}$ && -z $SOURCE ]] ||
			fail "A binary takes url and a sha256 of 64 hex digits, and no source."
	else
		source=${SOURCE:-$GITHUB_ACTION_PATH/../../..}
		if [[ ! -d $source ]]; then
			[[ $SOURCE =~ ^(.+)@([0-9a-fA-F]{40})$ ]] ||
				fail "source is neither a directory nor a git URL followed by @ and a commit's 40 hex digits."
			source=$(mktemp -d "$RUNNER_TEMP/sluice-source.XXXXXX")
			git init -q "$source"
			git -C "$source" fetch -q --depth 1 -- "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
			git -C "$source" checkout -q --detach FETCH_HEAD
		fi
		source=$(cd "$source" && pwd)
		[[ -d $source/cmd/sluice ]] || fail "The source holds no cmd/sluice."
		digest=$(cd "$source" && find . -name .git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c -64)
		go=$(sed -nE 's/^go ([0-9]+\.[0-9]+).*/\1.x/p' "$source/go.mod")
	fi
	cat >>"$GITHUB_OUTPUT" <<-EOF
		key=sluice-$RUNNER_OS-$RUNNER_ARCH-$digest
		bin=$RUNNER_TEMP/sluice-${digest:0:12}
		version=source-${digest:0:12}
		source=$source
		go=$go
	EOF
}

matches() { [[ -f $1 && $(sha256sum <"$1" | cut -c -64) == "${SHA256,,}" ]]; }

install() {
	mkdir -p "$BIN"
	if [[ -z $URL ]]; then
		[[ -x $BIN/sluice ]] ||
			CGO_ENABLED=0 go build -C "$SOURCE" -trimpath -buildvcs=false -ldflags "-s -w -X main.release=$VERSION" -o "$BIN/sluice" ./cmd/sluice
	elif ! matches "$BIN/sluice"; then # What the cache gave is checked too.
		rm -f "$BIN/sluice"
		curl --fail --silent --show-error --location --retry 3 --output "$BIN/download" --url "$URL"
		matches "$BIN/download" || fail "The download does not have the pinned sha256, so it was not installed."
		mv "$BIN/download" "$BIN/sluice"
	fi
	chmod +x "$BIN/sluice"
	"$BIN/sluice" version || fail "This binary does not run on $RUNNER_OS $RUNNER_ARCH. Pin the one that does, or remove url and sha256 to build from source."
	echo "$BIN" >>"$GITHUB_PATH"
}

"$1"
