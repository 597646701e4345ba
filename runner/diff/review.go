package diff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-ci/sluice/internal/git"
	"github.com/sluice-ci/sluice/internal/text"
	"github.com/sluice-ci/sluice/policy"
	"github.com/sluice-ci/sluice/runner"
)

// approvals says who must still approve d, under the policies on both sides.
func (c *comparison) approvals(ctx context.Context, d *runner.Decision) []string {
	merge, err := c.reviews(ctx, d)
	said := []string{stillNeeded(policy.PanelOf(c.head.Policy), d.Signed, merge)}
	if before := stillNeeded(c.before, d.Signed, merge); before != said[0] {
		said = append(said, "Under the policy before this change, which counts too: "+before)
	}
	if err != nil {
		said = append(said, "The reviews so far could not be read: "+text.Clip(err.Error(), 300))
	}
	return said
}

// reviews returns the pull request as if someone who is no approver merged it now.
func (c *comparison) reviews(ctx context.Context, d *runner.Decision) (policy.Merge, error) {
	// The forge's clock may be ahead of ours.
	none := policy.Merge{MergedAt: c.world.Clock.Now().Add(time.Hour)}
	if c.world.Forge == nil {
		return none, nil
	}
	var err error
	merge := none
	if merge.Pull, err = c.Pull(); err != nil || merge.Pull == 0 {
		return none, err
	}
	if merge.Reviews, err = c.world.Forge.Reviews(ctx, merge.Pull); err != nil || len(merge.Reviews) == 0 {
		return none, err
	}
	if merge.ForcePushedAt, err = c.world.Forge.LastForcePush(ctx, merge.Pull); err != nil {
		return none, err
	}
	for i, r := range merge.Reviews {
		// A force-push may have taken the commit away, and then the review shows nothing.
		if tree, err := c.world.TreeAt(ctx, r.Commit); err == nil {
			blob, _ := tree.Hash(d.Paths[0])
			merge.Reviews[i].SameBytes = blob == git.BlobHash(d.Bytes)
		}
	}
	return merge, nil
}

func stillNeeded(panel policy.Panel, s *policy.Signed, merge policy.Merge) string {
	signer, _ := s.SignedBy(panel)
	behind, err := panel.Tally(signer, merge)
	if err != nil && len(behind) == 0 {
		return err.Error() + ", which voids it while the objection stands."
	}
	said := "Signed by " + s.Signer
	if others := without(behind, []string{s.Signer}); len(others) > 0 {
		said += ", approved by " + strings.Join(others, ", ")
	}
	everyone := slices.Sorted(maps.Keys(panel.Approvers))
	switch missing := panel.Quorum - len(behind); {
	case err == nil:
		return said + ". It has its quorum, and may be merged."
	case missing > 0:
		return fmt.Sprintf("%s. Still needs %d of %s to approve or merge it.", said, missing, strings.Join(without(everyone, behind), ", "))
	}
	return fmt.Sprintf("%s. Still needs 1 of %s to approve or merge it.", said, strings.Join(everyone, ", "))
}
