# sql ROLE PASSWORD [ARG...] runs the SQL on standard input.
sql() {
	role=$1 password=$2
	shift 2
	PGPASSWORD=$password psql "postgresql://$role@db.example.com:5432/app" --no-psqlrc --quiet --no-align --tuples-only --set ON_ERROR_STOP=1 "$@"
}
