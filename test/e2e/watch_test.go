package e2e

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func next(t *testing.T, events watch.Interface) watch.Event {
	t.Helper()
	select {
	case event := <-events.ResultChan():
		return event
	case <-time.After(harness.Timeout):
		require.FailNow(t, "the watch is silent")
		return watch.Event{}
	}
}

func watchFromNow(t *testing.T, who *harness.Identity) (events watch.Interface, version string) {
	t.Helper()
	list, err := who.Workspaces().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	events, err = who.Workspaces().Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(t, err)
	t.Cleanup(events.Stop)
	return events, list.ResourceVersion
}

func annotate(t *testing.T, name, value string) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"note":%q}}}`, value)
	require.NoError(t, errOf(harness.Admin().Workspaces().Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})))
}

func TestRevokedWatchGetsNothingFurther(t *testing.T) {
	t.Parallel()
	member, guest := harness.Person("member"), harness.Person("guest")
	team := harness.NewTeam(t, harness.With(member.Member("view")))
	invite := func(spec *v1alpha1.WorkspaceSpec) { spec.Members = []v1alpha1.Member{guest.Member("view")} }
	name, kept := team.Workspace(t, "web", invite), team.Workspace(t, "kept", invite)
	memberEvents, version := watchFromNow(t, member)
	guestEvents, _ := watchFromNow(t, guest)
	annotate(t, name, "before")
	assert.Equal(t, watch.Modified, next(t, memberEvents).Type)
	assert.Equal(t, watch.Modified, next(t, guestEvents).Type)

	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Members = spec.Members[:1] })
	require.NoError(t, harness.Edit(t.Context(), team.Owner.Workspaces(), name, func(w *v1alpha1.Workspace) { w.Spec.Members = nil }))
	annotate(t, name, "secret")
	annotate(t, kept, "last")

	resumed, err := member.Workspaces().Watch(t.Context(), metav1.ListOptions{ResourceVersion: version})
	require.NoError(t, err)
	defer resumed.Stop()
	for _, events := range []watch.Interface{memberEvents, resumed} {
		assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(next(t, events).Object)))
	}

	var last watch.EventType
	for {
		event := next(t, guestEvents)
		workspace := event.Object.(*v1alpha1.Workspace)
		require.NotEqual(t, "secret", workspace.Annotations["note"])
		if workspace.Name == name {
			last = event.Type
		} else if workspace.Annotations["note"] == "last" {
			break
		}
	}
	assert.Equal(t, watch.Deleted, last)
}

// It is not parallel: its large writes push other tests' revisions out of the server's history.
func TestSlowWatcherDelaysNobodyElse(t *testing.T) {
	team := harness.NewTeam(t)
	name := team.Workspace(t, "web")
	// Over HTTP/1.1 an unread response fills only the sockets' buffers.
	config := direct(team.Owner.Config)
	config.NextProtos = []string{"http/1.1"}
	stalled, err := harness.For(t, team.Owner.Name, config).Tenantry.TenancyV1alpha1().RESTClient().Get().Resource("workspaces").Param("watch", "true").Stream(t.Context())
	require.NoError(t, err)
	defer stalled.Close()

	events, _ := watchFromNow(t, team.Owner)
	for i := range 120 {
		note := strconv.Itoa(i) + strings.Repeat("x", 200_000)
		annotate(t, name, note)
		for next(t, events).Object.(*v1alpha1.Workspace).Annotations["note"] != note {
			continue
		}
	}
	annotate(t, name, "")
	backlog, err := io.ReadAll(stalled)
	require.NoError(t, err)
	assert.Contains(t, string(backlog[len(backlog)-500:]), "too old resource version", "the watcher that fell behind is told so")
}

func TestOpenWatchesLeaveRoomForOtherRequests(t *testing.T) {
	team := harness.NewTeam(t)
	// This is more than the server has seats for requests.
	for range 700 {
		events, err := team.Owner.Tenants().Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		defer events.Stop()
	}
	team.Workspace(t, "web")
}
