package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

func TestTreeShowsOnlyWhatIsMine(t *testing.T) {
	t.Parallel()
	guest := harness.Person("guest")
	team, other := harness.NewTeam(t), harness.NewTeam(t)
	db, web := team.Workspace(t, "db"), team.Workspace(t, "web", withMember(guest, v1alpha1.RoleView))

	harness.Eventually(t, func(c *assert.CollectT) {
		assertLine(c, succeeds(c, team.Owner, "tree").stdout, "NAME ROLE READY NOTE\n%s owner True\n├─ %s owner True\n└─ %s owner True", team.Name, db, web)
	})
	own := succeeds(t, guest, "tree").stdout
	assertLine(t, own, "%s - -\n└─ %s view True", team.Name, web)
	assert.Equal(t, own, succeeds(t, harness.Admin(), "tree", "--as", guest.Name).stdout)
	assert.Equal(t, own, succeeds(t, harness.Admin(), "tree", "--kubeconfig", guest.Kubeconfig).stdout)
	assertLine(t, succeeds(t, guest, "tree", "-o", "yaml").stdout, "- name: %s\nready: \"True\"", web)

	fails(t, team.Owner, "not found", "tree", other.Name)
	assert.JSONEq(t, "[]", succeeds(t, harness.Person("stranger"), "tree", "-o", "json").stdout)
}

func TestQuotaShowsEachTotalAndWhoUsesIt(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t, withPodQuota("10"))
	web := team.Workspace(t, "web")
	db := team.Workspace(t, "db", func(spec *v1alpha1.WorkspaceSpec) {
		spec.Quotas = []v1alpha1.WorkspaceQuota{{Name: "compute", Hard: v1alpha1.Amounts(pods("2")), Reserved: v1alpha1.Amounts(pods("1"))}}
	})
	addPod(t, team.Owner, web, harness.Pod("a"))
	addPod(t, team.Owner, web, harness.Pod("b"))
	addPod(t, team.Owner, db, harness.Pod("a"))

	type usage struct{ Resource, Used, Hard string }
	harness.Eventually(t, func(c *assert.CollectT) {
		assertLine(c, succeeds(c, team.Owner, "quota", team.Name).stdout, `compute pods 3 10 ██████░░░░░░░░░░░░░░ 30%%
			%s 2 10 ████░░░░░░░░░░░░░░░░ 20%%
			%s 1 2 ██████████░░░░░░░░░░ 50%% capped, 1 reserved`, web, db)
	})
	assert.Equal(t, []usage{{"pods", "3", "10"}}, decoded[[]usage](t, succeeds(t, team.Owner, "quota", "-o", "json")))
	fails(t, harness.Person("stranger"), "not found", "quota", team.Name)
}

func TestGetListsOverTheWorkspacesThatISee(t *testing.T) {
	t.Parallel()
	guest, viewer := harness.Person("guest"), harness.Person("viewer")
	team, other := harness.NewTeam(t, harness.With(viewer.Member(v1alpha1.RoleView))), harness.NewTeam(t)
	db := team.Workspace(t, "db", withMember(viewer, v1alpha1.RoleEdit))
	web := team.Workspace(t, "web", withMember(guest, v1alpha1.RoleView))
	labelled := harness.Pod("front")
	labelled.Labels = map[string]string{"app": "shop"}
	addPod(t, team.Owner, web, labelled)
	addPod(t, team.Owner, db, harness.Pod("store"))
	addPod(t, other.Owner, other.Workspace(t, "web"), harness.Pod("foreign"))

	table := succeeds(t, team.Owner, "get", "po", "--tenant", team.Name).stdout
	assertLine(t, table, "NAMESPACE NAME READY STATUS RESTARTS AGE\n%s store 0/1 Pending 0 ...\n%s front 0/1 Pending 0 ...", db, web)
	assert.NotContains(t, table, "foreign")
	table = succeeds(t, team.Owner, "get", "all,sa", "-o", "wide").stdout
	assertLine(t, table, "%s pod/front ... <none>", web)
	assertLine(t, table, "%s serviceaccount/default ...", db)

	for _, r := range []result{
		succeeds(t, guest, "get", "pods", "--tenant", team.Name, "-o", "json"),
		succeeds(t, team.Owner, "get", "pods", "-l", "app=shop", "-o", "json"),
	} {
		list := decoded[corev1.PodList](t, r)
		require.Len(t, list.Items, 1)
		assert.Equal(t, "Pod/front", list.Items[0].Kind+"/"+list.Items[0].Name)
	}
	assertLine(t, succeeds(t, viewer, "get", "secrets").stderr, "Warning: you may not list secrets in: %s", web)
	fails(t, guest, "forbidden", "get", "secrets", "--tenant", team.Name)
	fails(t, guest, "not found", "get", "pods", "--tenant", other.Name)
	fails(t, guest, "nodes are not in namespaces", "get", "nodes", "--tenant", team.Name)
	fails(t, guest, `no resource type "pdos"`, "get", "pdos", "--tenant", team.Name)
}

func TestAccessNamesTheSourceOfEachGrant(t *testing.T) {
	t.Parallel()
	bob, viewer := harness.Person("bob"), harness.Person("viewer")
	team := harness.NewTeam(t, harness.With(viewer.Member(v1alpha1.RoleView), v1alpha1.Member{Kind: v1alpha1.GroupKind, Name: "devs", Role: v1alpha1.RoleCreator}),
		func(spec *v1alpha1.TenantSpec) {
			spec.Resources = harness.Resources(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: support},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: Group, name: support}]}`)
		})
	web := team.Workspace(t, "web", withMember(bob, v1alpha1.RoleView))
	bind(t, team.Owner, web, "favour", user(bob))

	table := succeeds(t, team.Owner, "access", team.Name).stdout
	assertLine(t, table, "User:%s owner (all) tenant", team.Owner.Name)
	assertLine(t, table, "Group:devs creator (own) tenant")
	assertLine(t, table, "Group:support ClusterRole/view %s resources support", web)
	assertLine(t, table, "User:%s view %s workspace\nUser:%[1]s ClusterRole/edit %s hand-made favour", bob.Name, web)

	type grant struct{ Role, Source string }
	r := succeeds(t, team.Owner, "access", team.Name, "--user", bob.Name, "-o", "json")
	assert.Equal(t, []grant{{"view", "workspace"}, {"ClusterRole/edit", "hand-made"}}, decoded[[]grant](t, r))
	assert.Contains(t, r.stderr, "may also be in these groups, which have access: devs, support")

	assert.Contains(t, succeeds(t, viewer, "access").stderr, "hand-made grants are missing")
	assertLine(t, succeeds(t, harness.Admin(), "access", team.Name, "--cluster-wide").stdout, "Group:system:masters ClusterRole/cluster-admin (all) cluster-wide cluster-admin")
	fails(t, bob, "not found", "access", team.Name)
}

func TestKubectlCompletesThroughThePlugin(t *testing.T) {
	t.Parallel()
	team := harness.NewTeam(t)
	web := team.Workspace(t, "web")
	folder := t.TempDir()
	require.NoError(t, os.Symlink(harness.Path("bin/kubectl-tenantry"), filepath.Join(folder, "kubectl_complete-tenantry")))
	complete := func(words ...string) []string {
		cmd := team.Owner.Command(t.Context(), harness.Path("bin/kubectl"), append([]string{"__complete", "tenantry"}, words...)...)
		cmd.Env = append(cmd.Env, "PATH="+folder+":"+harness.Path("bin"))
		return strings.Fields(finish(t, cmd).stdout)
	}
	// ":4" tells the shell not to offer files.
	assert.Equal(t, []string{web, ":4"}, complete("use", ""))
	assert.Equal(t, []string{team.Name, ":4"}, complete("get", "pods", "--tenant", ""))
	assert.Equal(t, []string{"configmaps", ":4"}, complete("get", "config"))
	assert.Contains(t, complete("mem"), "member")
}
