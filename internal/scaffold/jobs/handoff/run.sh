set -eu
echo '{"items": ["first", "second"]}' >"$SLUICE_OUT/context.json"
cat >"$SLUICE_RESULT" <<EOF
{"status": "skipped", "needs_llm": {"task": "Choose the items to keep", "context_path": "context.json"}}
EOF
