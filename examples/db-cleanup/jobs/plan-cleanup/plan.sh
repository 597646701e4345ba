set -eu
. ../../lib/db.sh
sql reader "$DB_READER_PASSWORD" --field-separator ' ' >"$SLUICE_OUT/sessions.txt" <<'SQL'
select id, last_seen::date from sessions where last_seen < now() - interval '90 days' order by id;
SQL
[ -s "$SLUICE_OUT/sessions.txt" ] || echo '{"status": "skipped", "summary": "no session is old enough"}' >"$SLUICE_RESULT"
