package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-ci/sluice/internal/testenv"
)

func TestLanguages(t *testing.T) {
	home, _ := os.UserHomeDir()
	s := start(t, Options{Path: os.Getenv("PATH"), Hidden: []string{home}})
	for program, job := range map[string]struct{ command, file, source string }{
		"sh":      {"sh job.sh", "job.sh", `printf done >$SLUICE_OUT/x`},
		"python3": {"python3 job.py", "job.py", "import multiprocessing, os, ssl\nmultiprocessing.Lock()\nopen(os.environ['SLUICE_OUT'] + '/x', 'w').write('done')"},
		"node":    {"node job.js", "job.js", `new WebAssembly.Memory({initial: 1}); require("os").userInfo(); require("fs").writeFileSync(process.env.SLUICE_OUT + "/x", "done")`},
		// No imports, since a job's build cache starts empty.
		"go": {"go run job.go 2>$SLUICE_OUT/x", "job.go", `package main; func main() { print("done") }`},
	} {
		t.Run(program, func(t *testing.T) {
			testenv.Need(t, program)
			result := succeeds(t, s, job.command, Spec{Work: Files{job.file: {Data: []byte(job.source)}}, Limits: Limits{Memory: 1 << 30}})
			equal(t, string(result.Out["x"].Data), "done")
		})
	}
}

func TestAVirtualenvInTheCheckoutWorks(t *testing.T) {
	checkout := openDir(t)
	home, _ := os.UserHomeDir()
	if out, err := exec.Command(testenv.Need(t, "python3"), "-m", "venv", "--without-pip", checkout+"/.venv").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	site, err := exec.Command(checkout+"/.venv/bin/python", "-c", "import site; print(site.getsitepackages()[0], end='')").Output()
	must(t, err)
	plant(t, string(site), "print('imported')", "installed.py")
	plant(t, checkout, "", "private")
	s := start(t, Options{Path: checkout + "/.venv/bin:" + systemPath, Hidden: []string{checkout, home}})
	equal(t, succeeds(t, s, "python -c 'import installed'; ls -A "+checkout, Spec{}).LogTail, "imported\n.venv\n")
}

func TestToolchainsComeWithoutTheirNeighbours(t *testing.T) {
	d := openDir(t)
	plant(t, d, "#!/bin/sh\necho $0\n", "home/node/bin/node", "home/node/lib/node_modules/npm", "home/node/etc/npmrc",
		"home/.local/bin/python3", "home/.local/lib/python3.12/site-packages/x", "home/.local/share/keyring", "home/links/other")
	must(t, os.Symlink("../node/bin/node", d+"/home/links/node"))
	s := start(t, Options{Path: d + "/home/links:" + d + "/home/.local/bin:.:/tmp:/", Hidden: []string{d + "/home"}})
	got := succeeds(t, s, "node; find "+d+"/home -type f | sort; echo $PATH", Spec{}).LogTail
	equal(t, strings.ReplaceAll(got, d, ""), "/home/links/node\n/home/node/bin/node\n/home/node/lib/node_modules/npm\n"+ownBin+":/home/links:"+systemPath+"\n")

	for _, tool := range []string{"/", "/etc", "relative", d + "/home"} {
		if _, err := Start(Options{ToolPaths: []string{tool}, Hidden: []string{d + "/home"}}); err == nil || !strings.Contains(err.Error(), "toolPaths") {
			t.Errorf("showing %s: %v", tool, err)
		}
	}
}

func TestASocketStaysClosedInAToolWithMountsBelowIt(t *testing.T) {
	start(t, Options{})
	d := openDir(t)
	plant(t, d, "", "below/x")
	agent := serveAt(t, "unix", d+"/agent.sock", greet)
	must(t, os.Chmod(agent.address, 0o777))
	self, err := os.Executable()
	must(t, err)
	unshare := []string{"-Urm"}
	if os.Geteuid() == 0 {
		unshare = []string{"-m"}
	}
	cmd := exec.Command(testenv.Need(t, "unshare"), append(unshare, "sh", "-c", `mount -t tmpfs none $1/below && touch $1/below/mounted && exec $0 probe mounted $1`, self, d)...)
	cmd.Env = append(os.Environ(), "SCRIPT=cd "+d+"; ls below; touch below/new; sluice probe unix agent.sock")
	out, _ := cmd.CombinedOutput()
	contains(t, string(out), "mounted\n", "Read-only", syscall.ECONNREFUSED.Error())
	equal(t, agent.heard.Load(), 0)
}
