package policy

_db: {hosts: ["db.example.com:5432"], internal: true}

effects: "read-sessions": _db & {
	kind: "external_api"
	secrets: ["DB_READER_PASSWORD"]
	reversible: true
	outbound:   false
}

effects: "delete-sessions": _db & {
	kind: "deletes_data"
	secrets: ["DB_CLEANER_PASSWORD"]
	outbound: false
}
