package audit

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice-ci/sluice/internal/git"
)

func TestTheLineIsNotReadAfterAnInterrupt(t *testing.T) {
	store := git.NewStore()
	tip, err := store.Write(git.NewCommit{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := openBranch(ctx, store, tip, nil); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
