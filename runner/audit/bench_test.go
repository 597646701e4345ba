package audit_test

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/ledgertest"
	"github.com/sluice-ci/sluice/internal/testenv"
	"github.com/sluice-ci/sluice/receipts"
	"github.com/sluice-ci/sluice/runner/audit"
)

var benchRuns = flag.Int("ledger-runs", 2000, "the length of the benchmark's ledger")

func generate(t testing.TB, runs int) (dir string, repo *ledgertest.Repo) {
	testenv.Need(t, "git")
	dir = filepath.Join(t.TempDir(), "ops.git")
	repo, err := ledgertest.Generate(t.Context(), dir, runs)
	check(t, err)
	return dir, repo
}

func verifyOnDisk(t testing.TB, dir string) *audit.Report {
	clone, err := git.Open(dir)
	check(t, err)
	req := audit.Request{Store: clone.Store()}
	req.Branch, err = clone.Resolve("main")
	check(t, err)
	req.Ledger, err = clone.Resolve(receipts.Branch)
	check(t, err)
	report, err := audit.Verify(t.Context(), req)
	check(t, err)
	return report
}

// It is longer than a batch, so the readers' seams are crossed too.
func TestAGeneratedLedgerPasses(t *testing.T) {
	dir, repo := generate(t, 200)
	if r := verifyOnDisk(t, dir); r.Runs != 200 || r.Commits != repo.Commits || len(r.Jobs) != repo.Effects || repo.Effects != 20 {
		t.Fatalf("%d runs, %d commits and %d starts, of %+v", r.Runs, r.Commits, len(r.Jobs), repo)
	}
}

func BenchmarkVerify(b *testing.B) {
	dir, repo := generate(b, *benchRuns)
	for b.Loop() {
		verifyOnDisk(b, dir)
	}
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*repo.Commits), "µs/commit")
}
