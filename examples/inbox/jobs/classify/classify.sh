# Lists each message as "ID ADDRESS" in its category's file. The rest are left to people.
set -eu
: >"$SLUICE_OUT/thanks.txt"
: >"$SLUICE_OUT/complaints.txt"
for message in ../../inbox/*.txt; do
	[ -f "$message" ] || continue
	id=$(basename "$message" .txt | tr -c 'A-Za-z0-9\n' -)
	from=$(tr -d '\r' <"$message" | sed -n '/^$/q; /^From:/p' | grep -Eo '[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+' | tail -n 1)
	if [ -z "$from" ]; then
		continue
	elif grep -Eiq 'refund|broken|complain' "$message"; then
		echo "$id $from" >>"$SLUICE_OUT/complaints.txt"
	elif grep -iq 'thank' "$message"; then
		echo "$id $from" >>"$SLUICE_OUT/thanks.txt"
	fi
done
