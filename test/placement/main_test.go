// Package placement tests workspaces on a host and two real member clusters.
package placement

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{}) }

// member is a registered member cluster.
type member struct {
	name  string
	plane *localcluster.ControlPlane
	admin *harness.Identity
}

var edge1, edge2 = &member{name: "edge-1"}, &member{name: "edge-2"}

// TestPlacement holds all tests, so that they share the member clusters and these end with it.
func TestPlacement(t *testing.T) {
	var starting errgroup.Group
	for _, m := range []*member{edge1, edge2} {
		options := localcluster.Options{Dir: t.TempDir(), NoFsync: true, AuditWrites: true}
		starting.Go(func() (err error) {
			if m.plane, err = localcluster.StartControlPlane(t.Context(), options); err != nil {
				return err
			}
			t.Cleanup(m.plane.Close)
			return harness.Plane().RegisterMember(t.Context(), m.name, m.plane)
		})
	}
	require.NoError(t, starting.Wait())
	for _, m := range []*member{edge1, edge2} {
		m.admin = harness.For(t, localcluster.AdminUser, m.plane.AdminConfig())
		waitCluster(t, m.name, "Ready")
	}

	t.Run("Together", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"ExampleIsPlacedWithItsOverride":              exampleIsPlacedWithItsOverride,
			"MembersGetTheHostsContentsGuardsFirst":       membersGetTheHostsContentsGuardsFirst,
			"OnlyOwnersPlaceAndOnlyOnAllowedClusters":     onlyOwnersPlaceAndOnlyOnAllowedClusters,
			"SelectorFollowsLabelsAndAListWins":           selectorFollowsLabelsAndAListWins,
			"OverridesAreCheckedWhenWritten":              overridesAreCheckedWhenWritten,
			"TotalHoldsOverAllClusters":                   totalHoldsOverAllClusters,
			"RacingPlacementsStayWithinTheTotal":          racingPlacementsStayWithinTheTotal,
			"UnnamedResourcesAreZeroOnMembers":            unnamedResourcesAreZeroOnMembers,
			"ExistingNamespaceNeedsAdopt":                 existingNamespaceNeedsAdopt,
			"NamespaceThatOthersTrustNeedsAdopt":          namespaceThatOthersTrustNeedsAdopt,
			"DeletingTheWorkspaceWaitsForEachCluster":     deletingTheWorkspaceWaitsForEachCluster,
			"RetainKeepsTheMembersNamespace":              retainKeepsTheMembersNamespace,
			"KubeconfigMustBeSelfContained":               kubeconfigMustBeSelfContained,
			"HostAndRegisteredClustersCannotBeNewMembers": hostAndRegisteredClustersCannotBeNewMembers,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	t.Run("RestartWritesNothing", restartWritesNothing)
	t.Run("RotatedSecretTakesEffect", rotatedSecretTakesEffect)
	t.Run("HungMemberDelaysNothingElse", hungMemberDelaysNothingElse)
	t.Run("StoppedMemberCatchesUpRevocationsFirst", stoppedMemberCatchesUpRevocationsFirst)
	t.Run("LostStoreTakesItsNamespacesBack", lostStoreTakesItsNamespacesBack)
	t.Run("DeletedMemberLosesBindingsAndDeadOneIsGivenUp", deletedMemberLosesBindingsAndDeadOneIsGivenUp)
}
