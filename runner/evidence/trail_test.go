package evidence

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-ci/sluice/internal/forge/forgetest"
	"github.com/sluice-ci/sluice/internal/git"
)

func TestBetweenAgreesWithGit(t *testing.T) {
	t.Parallel()
	w, _, _ := forgetest.GitHub(t)
	random := rand.New(rand.NewPCG(1, 2))
	commits := []string{w.Main()}
	recent := func() string { return commits[max(len(commits)-1-random.IntN(6), 0)] }
	all := []string{"commit-tree", "HEAD^{tree}", "-m", "All"}
	for i := range 40 {
		if random.IntN(4) > 0 {
			w.Backdate(time.Second) // most share their second with the one before
		}
		args := []string{"commit-tree", "HEAD^{tree}", "-m", fmt.Sprint(i), "-p", recent()}
		if other := recent(); i%2 == 0 && !slices.Contains(args, other) {
			args = append(args, "-p", other)
		}
		commits = append(commits, w.Git(args...))
		all = append(all, "-p", commits[i+1])
	}
	w.Git("checkout", "-q", w.Git(all...))
	w.Push("all")
	transport, err := git.Dial(w.GitURL, w.Tokens[forgetest.Ada])
	if err != nil {
		t.Fatal(err)
	}
	history := &trail{Source: Source{Git: git.NewRemote(transport, git.NewStore())}}
	for range 60 {
		base, head := commits[random.IntN(len(commits))], commits[random.IntN(len(commits))]
		own, err := history.between(t.Context(), base, head)
		want := slices.Sorted(strings.FieldsSeq(w.Git("rev-list", base+".."+head)))
		if got := slices.Sorted(maps.Keys(own)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s..%s: %v, %v; want %v", base, head, got, err, want)
		}
	}
}
