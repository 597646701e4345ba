set -eu
{
	echo "Subject: This week's digest"
	echo
	cat ../../news/*.md
} >"$SLUICE_OUT/mail.txt"
