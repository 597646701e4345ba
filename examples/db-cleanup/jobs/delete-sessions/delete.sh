set -eu
. ../../lib/db.sh
ids=$(cut -d ' ' -f 1 "$SLUICE_IN/needs/plan-cleanup/sessions.txt" | paste -s -d , -)
# A session that was used since the plan is no longer old, and stays.
deleted=$(sql cleaner "$DB_CLEANER_PASSWORD" --set "ids={$ids}" <<'SQL'
with gone as (
	delete from sessions where id = any (:'ids'::bigint[]) and last_seen < now() - interval '90 days' returning id
) select count(*) from gone;
SQL
)
echo "{\"summary\": \"deleted $deleted sessions\"}" >"$SLUICE_RESULT"
