package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestOnlyAllowedDestinationsAreReached(t *testing.T) {
	s, z := startWithZone(t)
	const unlisted, unknown, private = "add ADDRESS to the effect", "add ADDRESS:PORT to the effect", "internal: true"
	for name, c := range map[string]struct {
		allow    Destination // PORT is that of the test's server
		host     string
		hint     string // if it is refused
		resolves bool   // whether the name is looked up outside
	}{
		"a listed address":                 {Destination{Address: "127.0.0.1:PORT"}, "127.0.0.1", "", false},
		"localhost":                        {Destination{Address: "localhost:PORT"}, "localhost", "", false},
		"an internal name":                 {Destination{Address: "DB.test:PORT", Internal: true}, "db.TEST", "", true},
		"a stand-in":                       {Destination{Address: "api.test:PORT", StandIn: "127.0.0.1:PORT"}, "api.test", "", false},
		"a subdomain":                      {Destination{Address: "*.api.test:PORT", StandIn: "127.0.0.1:PORT"}, "a.b.api.test", "", false},
		"any name":                         {Destination{Address: "*:PORT", StandIn: "127.0.0.1:PORT"}, "any.test", "", false},
		"a private name":                   {Destination{Address: "db.test:PORT"}, "db.test", private, true},
		"a private name by wildcard":       {Destination{Address: "*.db.test:PORT", Internal: true}, "a.db.test", private, true},
		"a private name by star":           {Destination{Address: "*:PORT", Internal: true}, "db.test", private, true},
		"localhost by star":                {Destination{Address: "*:PORT"}, "localhost", unlisted, false},
		"a host absent from the effect":    {Destination{Address: "db.test:PORT", Internal: true}, "other.test", unknown, false},
		"a subdomain of an exact name":     {Destination{Address: "db.test:PORT", Internal: true}, "a.db.test", unknown, false},
		"the parent of a wildcard":         {Destination{Address: "*.api.test:PORT", StandIn: "127.0.0.1:PORT"}, "api.test", unknown, false},
		"a name that only ends alike":      {Destination{Address: "*.api.test:PORT", StandIn: "127.0.0.1:PORT"}, "myapi.test", unknown, false},
		"another port":                     {Destination{Address: "db.test:1", Internal: true}, "db.test", unlisted, false},
		"the address of an allowed name":   {Destination{Address: "db.test:PORT", Internal: true}, "localhost", unlisted, false},
		"an address that is not the given": {Destination{Address: "127.0.0.2:PORT"}, "localhost", unlisted, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, asked := serve(t, greet), len(z.asked())
			c.allow.Address = strings.Replace(c.allow.Address, "PORT", listener.port, 1)
			c.allow.StandIn = strings.Replace(c.allow.StandIn, "PORT", listener.port, 1)
			address := strings.ToLower(c.host) + ":" + listener.port
			result := shell(t, s, fmt.Sprintf("cat </dev/tcp/%s/%s", c.host, listener.port), Spec{Allow: []Destination{c.allow}})
			equal(t, len(z.asked()) > asked, c.resolves)
			if c.hint == "" {
				equal(t, result.LogTail, "hello\n")
				equal(t, result.Reached, []Traffic{{address, 1, 0, 6}})
				equal(t, result.Refused, nil)
				return
			}
			if result.ExitCode == 0 || listener.heard.Load() > 0 || len(result.Reached) > 0 || len(result.Refused) != 1 {
				t.Fatalf("%+v", result)
			}
			if c.hint == unknown {
				address = c.host
				equal(t, shell(t, s, "getent hosts "+c.host, Spec{Allow: []Destination{c.allow}}).ExitCode, 2)
			}
			equal(t, result.Refused[0].Address, address)
			contains(t, result.Refused[0].Hint, strings.Replace(c.hint, "ADDRESS", address, 1))
		})
	}
}

func TestListedAddressesLeadToTheirStandIns(t *testing.T) {
	s, listener := start(t, Options{}), serve(t, greet)
	for _, host := range []string{"127.0.0.9", "::1"} {
		address := net.JoinHostPort(host, "25")
		result := succeeds(t, s, "cat </dev/tcp/"+host+"/25", Spec{Allow: []Destination{{Address: address, StandIn: listener.address}}})
		equal(t, result.Reached, []Traffic{{address, 1, 0, 6}})
	}
}

func TestWithoutDestinationsNoNameResolves(t *testing.T) {
	s, z := startWithZone(t)
	equal(t, shell(t, s, "getent hosts a.test", Spec{}).ExitCode, 2)
	equal(t, z.asked(), nil)
}

func TestAFailedDialIsNotReached(t *testing.T) {
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	closed.Close()
	result := shell(t, start(t, Options{}), "cat </dev/tcp/a.test/25", Spec{Allow: []Destination{{Address: "a.test:25", StandIn: closed.Addr().String()}}})
	equal(t, result.ExitCode, 1)
	equal(t, result.Reached, nil)
	equal(t, result.Refused, []Refusal{{"a.test:25", "it is allowed, but connecting failed: connection refused"}})
}

func TestWhatAJobSentAsItEndedArrivesAndCounts(t *testing.T) {
	s, got := start(t, Options{}), make(chan string)
	listener := serve(t, func(conn net.Conn) {
		data, _ := io.ReadAll(conn)
		conn.Close()
		got <- string(data)
	})
	for range 30 {
		result := succeeds(t, s, "printf bye >/dev/tcp/127.0.0.1/"+listener.port, Spec{Allow: []Destination{{Address: listener.address}}})
		equal(t, result.Reached, []Traffic{{listener.address, 1, 3, 0}})
		equal(t, <-got, "bye")
	}
}

func TestAKilledJobsOpenConnectionCounts(t *testing.T) {
	silent := serve(t, func(conn net.Conn) {
		greet(conn)
		<-t.Context().Done()
	})
	result := shell(t, start(t, Options{}), "exec 3</dev/tcp/127.0.0.1/"+silent.port+"; read <&3; kill -9 $$", Spec{Allow: []Destination{{Address: silent.address}}})
	equal(t, result.Reached, []Traffic{{silent.address, 1, 0, 6}})
}

func TestAnAnswerFollowsAHalfClose(t *testing.T) {
	testenv.Need(t, "node")
	s, _ := startWithZone(t)
	counter := serve(t, func(conn net.Conn) {
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n)
	})
	result := succeeds(t, s, `node -e 'require("net").connect(80, "count.test").end(Buffer.alloc(5e6)).pipe(process.stdout)'`,
		Spec{Allow: []Destination{{Address: "count.test:80", StandIn: counter.address}}})
	equal(t, result.LogTail, "5000000\n")
	equal(t, result.Reached, []Traffic{{"count.test:80", 1, 5e6, 7}})
}

func TestRefusalsHoldNoSecret(t *testing.T) {
	s, listener := start(t, Options{}), serve(t, greet)
	result := succeeds(t, s, `: </dev/tcp/$S.other.test/80; getent hosts unused.test; cat </dev/tcp/$S.api.test/80`,
		Spec{Secrets: map[string]string{"S": "MixedCase"}, Allow: []Destination{{Address: "*.api.test:80", StandIn: listener.address}}})
	equal(t, result.Reached, []Traffic{{"***:80", 1, 0, 6}})
	equal(t, result.Refused, []Refusal{{"***", "add ***:PORT to the effect"}, {"unused.test", "add unused.test:PORT to the effect"}})
}

func TestAddressRules(t *testing.T) {
	permits := func(d Destination, addr string) bool {
		rules, err := parseRules([]Destination{d}, false)
		must(t, err)
		return rules[0].permits(netip.MustParseAddr(addr))
	}
	for kind, addresses := range map[string]string{
		"public": "203.0.113.7 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::203.0.113.7 172.32.0.1",
		"inner": `127.0.0.1 127.9.9.9 ::1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16 198.18.0.1 192.0.0.192
			fd00:ec2::254 fe80::1%eth0 fec0::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::1 0.1.2.3 240.0.0.1`,
		"never": "0.0.0.0 :: 224.0.0.1 ff02::1 255.255.255.255",
	} {
		for addr := range strings.FieldsSeq(addresses) {
			for d, want := range map[Destination]bool{
				{Address: "a.test:1"}:                   kind == "public",
				{Address: "*.a.test:1", Internal: true}: kind == "public",
				{Address: "*:1", Internal: true}:        kind == "public",
				{Address: "a.test:1", Internal: true}:   kind != "never",
				{Address: "localhost:1"}:                netip.MustParseAddr(addr).IsLoopback(),
				{Address: "10.0.0.1:1"}:                 strings.TrimPrefix(addr, "::ffff:") == "10.0.0.1",
			} {
				if permits(d, addr) != want {
					t.Errorf("%+v at %s: want %v", d, addr, want)
				}
			}
		}
	}
	rules, err := parseRules([]Destination{{Address: "*:1"}, {Address: "a.test:1"}, {Address: "a.test:1", Internal: true}}, false)
	must(t, err)
	equal(t, rules[0].internal && rules[2].wildcard(), true)
}
