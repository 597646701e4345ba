//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/keys"
	"github.com/sluice-ci/sluice/internal/ledgertest"
	"github.com/sluice-ci/sluice/internal/loopforge"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/code"
)

const manyGrants = 1000

// timeAge prints what an old repository's runs cost beside a new one's, and what its audit does.
func (b *bench) timeAge(runs, history int) {
	header("Repository", "Jobs", "Command", "Time", "Peak", "A new repository's", "Ratio", "Ratio of CPU", "Requests (API)")
	beside := func(what string, jobs int, command string, s *site, old, fresh process) {
		times := b.compare(old, fresh)
		row(what, fmt.Sprint(jobs), command, times[0].time(), times[0].memory(), times[1].time(), times[0].over(times[1]),
			fmt.Sprintf("%.2f", times[0].cpu.Seconds()/times[1].cpu.Seconds()), s.requests(old))
	}
	young, youngDir := b.aged(10, 0)
	old, oldDir := b.aged(runs, 0)
	beside(fmt.Sprintf("%d past runs", runs), 10, "run-idle", old, old.idle(oldDir), young.idle(youngDir))
	beside(fmt.Sprintf("%d past runs", runs), 10, "run one job", old, old.command(oldDir, old.runner, "Receipt", "run", "job-0"), young.command(youngDir, young.runner, "Receipt", "run", "job-0"))
	large, largeDir := b.aged(10, history)
	beside(fmt.Sprintf("%d MiB of history", history), 10, "run-idle", large, large.idle(largeDir), young.idle(youngDir))

	for _, jobs := range []int{10, 1000} {
		fresh, freshDir := b.granted(jobs, 0, 0)
		for _, c := range []struct {
			what string
			age  time.Duration
		}{{"expired", 60 * 24 * time.Hour}, {"live", 0}} {
			s, dir := b.granted(jobs, manyGrants, c.age)
			beside(fmt.Sprintf("%d %s grants", manyGrants, c.what), jobs, "run-idle", s, s.idle(dir), fresh.idle(freshDir))
		}
	}
	old.timeVerify()
}

// aged returns a site whose git is stock git's server, over a ledger of that many
// runs and that many MiB of history, and a checkout in which nothing is due.
func (b *bench) aged(runs, history int) (*site, string) {
	s := b.host(project{})
	s.repo.ID = ledgertest.RepositoryID
	bare := s.bare()
	generated := must(ledgertest.Generate(context.Background(), bare, runs))
	s.runner[0] = "SLUICE_RUNNER_KEY=" + generated.RunnerKey
	stock := &cgi.Handler{Path: must(exec.LookPath("git")), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=bench"}}
	s.serveGit.Store(stock)

	work := filepath.Join(s.dir, "work")
	stockGit := func(dir string, args ...string) {
		process{dir: dir, argv: append([]string{"git", "-c", "user.name=ada", "-c", "user.email=ada@example.com", "-c", "core.compression=0"}, args...)}.run()
	}
	// As the forges' servers are set.
	stockGit(bare, "config", "uploadpack.allowFilter", "true")
	stockGit(bare, "config", "uploadpack.allowAnySHA1InWant", "true")
	stockGit(s.dir, "clone", "-q", "--single-branch", bare, work)
	const step = 8
	for range history / step {
		noise := make([]byte, step<<20)
		must(rand.Read(noise))
		check(os.WriteFile(filepath.Join(work, "data.bin"), noise, 0o644))
		stockGit(work, "add", "-A")
		stockGit(work, "commit", "-qm", "Add data")
	}
	check(os.RemoveAll(filepath.Join(work, "data.bin")))
	for _, manifest := range must(filepath.Glob(filepath.Join(work, "jobs/*/job.cue"))) {
		check(os.WriteFile(manifest, bytes.Replace(must(os.ReadFile(manifest)), []byte(`, schedule: "* * * * *"`), nil, 1), 0o644))
	}
	stockGit(work, "commit", "-qam", "Run only when named")
	stockGit(work, "-c", "pack.window=0", "push", "-q")
	check(os.RemoveAll(work))

	dir := s.clone()
	s.command(dir, s.runner, "Receipt", "run").run()
	return s, dir
}

// granted returns a site with that many grants of that age, merged in one pull
// request and seen by a run, and a checkout in which nothing is due.
func (b *bench) granted(jobs, grants int, age time.Duration) (*site, string) {
	s := b.host(generate("dirs", jobs))
	s.command(s.clone(), s.runner, "Receipt", "run").run()
	store := s.repo.Git().Store()
	set := must(code.Load(context.Background(), must(store.Tree(s.repo.Git().Branch("main")))))
	signer := must(ssh.ParsePrivateKey(must(os.ReadFile(s.approverKey))))
	job, files := set.Job(gatedJob), map[string]git.Change{}
	for i := range grants {
		issued := time.Now().UTC().Truncate(time.Second).Add(-age)
		d := policy.Decision{Version: policy.Version, Kind: policy.Grant, Signer: "ada", Reason: fmt.Sprint(i), Long: true,
			Repository: policy.Repository{Name: s.repo.Name, ID: s.repo.ID}, Ledger: policy.Position{First: s.repo.Git().Branch(receipts.Branch), Sequence: 1},
			IssuedAt: issued, ExpiresAt: issued.Add(30 * 24 * time.Hour),
			Jobs: []policy.Scope{policy.Subject{Job: job, Digest: set.Digest(job.Name)}.Describe(true)}}
		data := must(d.Encode())
		path := policy.Path(policy.Hash(data))
		files[path] = git.Change{Data: data}
		files[path+policy.SignatureSuffix] = git.Change{Data: sshsig.Armor(must(sshsig.Sign(bytes.NewReader(data), signer, sshsig.HashSHA512, keys.GrantNamespace)))}
	}
	if grants > 0 {
		must(s.repo.Commit("ada", "grants", "Grant", files))
		must(s.repo.Merge(must(s.repo.OpenPull("ada", "grants", "Grant")), "ada", loopforge.Squash))
	}
	dir, want := s.clone(), "job-0"
	if grants > 0 && age == 0 {
		want = "allowed by ada"
	}
	s.command(dir, s.runner, want, "run", "job-0", gatedJob).run()
	s.command(dir, s.runner, "", "run").run()
	return s, dir
}

// timeVerify prints what an audit costs for each commit, beside stock git's check of the signatures alone.
func (s *site) timeVerify() {
	const gitCommits = 300
	bare, once := s.bare(), bench{runs: 1}
	var commits int
	must(fmt.Sscan(string(must(exec.Command("git", "-C", bare, "rev-list", "--count", receipts.Branch).Output())), &commits))
	_, key, _ := strings.Cut(s.runner[0], "=")
	public := ssh.MarshalAuthorizedKey(must(ssh.ParsePrivateKey([]byte(key))).PublicKey())
	check(os.WriteFile(filepath.Join(bare, "signers"), append([]byte("runner "), public...), 0o644))
	times := once.compare(
		process{dir: bare, argv: []string{s.sluice, "verify"}},
		process{dir: bare, argv: strings.Fields(fmt.Sprintf("git -c gpg.ssh.allowedSignersFile=signers log --show-signature -%d %s", gitCommits, receipts.Branch)), want: "Good"},
	)
	ours, theirs := times[0].wall.Seconds()/float64(commits), times[1].wall.Seconds()/float64(min(gitCommits, commits))
	header("Commits", "`verify`, each", "Peak", "`git log --show-signature`, each", "Times as fast")
	row(fmt.Sprint(commits), fmt.Sprintf("%.2f ms", ours*1000), times[0].memory(), fmt.Sprintf("%.1f ms", theirs*1000), fmt.Sprintf("%.0f", theirs/ours))
}

func (s *site) bare() string { return filepath.Join(s.dir, s.repo.Name+".git") }

// isGit tells git's requests from the API's.
func isGit(r *http.Request) bool { return strings.Contains(r.URL.Path, ".git/") }
