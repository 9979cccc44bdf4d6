package quota

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// racePods runs 200 creates over 10 workspaces against a total of 20: spread, skewed, and spread again.
func racePods(t *testing.T, runs int) {
	t.Helper()
	for run := range runs {
		// A fresh tenant, since the recounts after a deletion miss pods in flight, as they do with any ResourceQuota.
		team := harness.NewTeam(t, total("pods=20"))
		names := workspaces(t, team, 10)
		if run%4 >= 2 {
			waitForHeadroom(t, names...)
		}
		admitted := race(200, func(i int) error {
			if run%2 == 1 && i%4 != 0 {
				return createPod(t.Context(), team.Owner, names[0])
			}
			return createPod(t.Context(), team.Owner, names[i/4%10])
		})
		assert.Equal(t, 20, admitted, "run %d", run)
		assert.Len(t, pods(t, names...), 20, "run %d", run)
	}
}

func raceCPU(t *testing.T) {
	t.Helper()
	team := harness.NewTeam(t, total("requests.cpu=10"))
	names := workspaces(t, team, 10)
	race(200, func(i int) error {
		return createPod(t.Context(), team.Owner, names[i%10], requesting(fmt.Sprintf("cpu=%dm", 50+i*37%900)))
	})
	used := func() (milli int64) {
		for _, pod := range pods(t, names...) {
			milli += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
		return milli
	}
	left := 10_000 - used()
	require.GreaterOrEqual(t, left, int64(0))
	if left > 0 {
		eventuallyAdmitted(t, team, names[0], requesting(fmt.Sprintf("cpu=%dm", left)))
	}
	assertFull(t, team, names[1], requesting("cpu=1m"))
	assert.EqualValues(t, 10_000, used())
}

func TestRacingCreatesFillTheTotalExactly(t *testing.T) { racePods(t, 20) }

func TestRacingPodsOfMixedSizesNeverPassTheTotal(t *testing.T) { raceCPU(t) }

func TestQuotaBindsAsSoonAsEachOfABurstOfWorkspacesIsUsable(t *testing.T) {
	team := harness.NewTeam(t, total("pods=5"))
	const clients, each = 10, 10
	admitted := make([]int, clients)
	assert.Equal(t, clients, race(clients, func(client int) error {
		for i := range each {
			workspace, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(client*each+i)), metav1.CreateOptions{})
			if !assert.NoError(t, err) {
				return err
			}
			if !meta.IsStatusConditionTrue(workspace.Status.Conditions, v1alpha1.ConditionReady) {
				harness.WaitForReason(t, workspace.Name, "Ready")
			}
			if createPod(t.Context(), team.Owner, workspace.Name) == nil {
				admitted[client]++
			}
		}
		return nil
	}))
	var sum int
	for _, count := range admitted {
		sum += count
	}
	assert.Equal(t, 5, sum)
}
