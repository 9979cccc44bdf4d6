package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// declared is a tenant and a workspace that a platform admin keeps as manifests.
type declared struct {
	team              *harness.Team
	namespace         string
	tenant, workspace string
}

func declare(t *testing.T) declared {
	t.Helper()
	const manifest = "{apiVersion: tenancy.tenantry.dev/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}"
	team := &harness.Team{Name: harness.Name("t"), Owner: harness.Person("owner")}
	d := declared{team: team, namespace: team.Name + "-web"}
	d.tenant = fmt.Sprintf(manifest, "Tenant", team.Name,
		fmt.Sprintf(`members: [{kind: User, name: %q, role: owner}], quotas: [{name: compute, hard: {pods: "5"}}]`, team.Owner.Name))
	d.workspace = fmt.Sprintf(manifest, "Workspace", d.namespace, "")
	apply(t, d.tenant+"\n---\n"+d.workspace)
	harness.WaitForReason(t, d.namespace, "Ready")
	return d
}

func apply(t *testing.T, manifests string) {
	t.Helper()
	harness.Admin().MustKubectl(t, "---\n"+manifests, "apply", "--validate=false", "-f", "-")
}

// inventory lists a namespace and what Tenantry keeps in it, with the columns given as JSONPath.
func inventory(t *testing.T, namespace, columns string) string {
	t.Helper()
	return harness.Admin().MustKubectl(t, "", "get", "namespaces,rolebindings,resourcequotas,networkpolicies", "-n", namespace,
		"-l", v1alpha1.WorkspaceLabel+"="+namespace, "-o", `jsonpath={range .items[*]}{.kind} {.metadata.uid} `+columns+`{"\n"}{end}`)
}

func TestEmptyStoreLeavesOrphansThatAnAdminReattaches(t *testing.T) {
	reviveAfter(t)
	tenantFirst, workspaceFirst := declare(t), declare(t)
	const content = "{.metadata.annotations} {.subjects} {.spec}"
	before, identities := map[string]string{}, map[string]string{}
	for _, d := range []declared{tenantFirst, workspaceFirst} {
		before[d.namespace], identities[d.namespace] = inventory(t, d.namespace, content), inventory(t, d.namespace, "")
		require.Contains(t, before[d.namespace], "NetworkPolicy")
	}
	log := logFromNow(t, harness.Server())
	loseStore(t)

	claimed, err := harness.Admin().Kube.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.WorkspaceLabel, FieldSelector: "status.phase=Active"})
	require.NoError(t, err)
	waitGauge(t, "tenantry_orphaned_namespaces", len(claimed.Items))
	for _, d := range []declared{tenantFirst, workspaceFirst} {
		waitEvent(t, d.namespace, "Orphaned")
		assert.Regexp(t, "orphaned namespace.*"+d.namespace, log())
		assert.Equal(t, before[d.namespace], inventory(t, d.namespace, content))
		assert.True(t, d.team.Owner.Can(t, "create", "pods", d.namespace))
	}

	apply(t, tenantFirst.tenant)
	for _, adopt := range []bool{false, true} {
		_, err = tenantFirst.team.Owner.Workspaces().Create(t.Context(), tenantFirst.team.Draft("web", func(spec *v1alpha1.WorkspaceSpec) { spec.Adopt = adopt }), create)
		require.True(t, apierrors.IsConflict(err) || apierrors.IsForbidden(err), "the tenant's owner claimed an orphan: %v", err)
	}
	tenantFirst.team.Workspace(t, "new")
	apply(t, tenantFirst.workspace)

	apply(t, workspaceFirst.workspace)
	harness.WaitForReason(t, workspaceFirst.namespace, "TenantNotFound")
	apply(t, workspaceFirst.tenant)

	for _, d := range []declared{tenantFirst, workspaceFirst} {
		workspace := harness.WaitForReason(t, d.namespace, "Ready")
		assert.EqualValues(t, workspace.UID, getNamespace(t, d.namespace).Annotations[v1alpha1.WorkspaceUIDAnnotation])
		assert.Equal(t, identities[d.namespace], inventory(t, d.namespace, ""))
		_, err := d.team.Owner.Kube.CoreV1().Pods(d.namespace).Create(t.Context(), harness.Pod("again"), create)
		assert.NoError(t, err)
	}
	waitGauge(t, "tenantry_orphaned_namespaces", len(claimed.Items)-2)
}
