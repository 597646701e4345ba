package sandbox

// Matches reports whether an effect's host:port pattern covers address.
func Matches(pattern, address string) bool {
	r, valid := parseAddress(pattern)
	to, known := parseAddress(address)
	return valid && known && r.port == to.port && r.names(to.host)
}
