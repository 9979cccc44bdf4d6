package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// cast is a tenant with one person in each role, and a second tenant in which none of them has any.
type cast struct {
	team, other *harness.Team
	people      map[string]*harness.Identity
}

const (
	tenantMembers    = "owner creator admin edit view "
	workspaceMembers = "manager guest-admin guest-view "
	platform         = "platform-admin platform-viewer "
)

func newCast(t *testing.T) *cast {
	c := &cast{people: map[string]*harness.Identity{
		"platform-admin": holderOf(t, "tenantry:platform-admin"), "platform-viewer": holderOf(t, "tenantry:platform-viewer"),
	}}
	for _, role := range strings.Fields("creator admin edit view manager guest-admin guest-view stranger") {
		c.people[role] = harness.Person(role)
	}
	roomy := func(spec *v1alpha1.TenantSpec) {
		spec.MaxWorkspaces = new(int32(1000))
		spec.Quotas = []v1alpha1.TenantQuota{{Name: "compute", Hard: v1alpha1.Amounts{"pods": resource.MustParse("10")}}}
	}
	c.team = harness.NewTeam(t, roomy, harness.With(
		c.people["creator"].Member("creator"), c.people["admin"].Member("admin"), c.people["edit"].Member("edit"), c.people["view"].Member("view")))
	c.other = harness.NewTeam(t, roomy)
	c.people["owner"] = c.team.Owner
	return c
}

func (c *cast) staff(spec *v1alpha1.WorkspaceSpec) {
	spec.Manager = new(c.people["manager"].Member("").Subject())
	spec.Members = []v1alpha1.Member{c.people["guest-admin"].Member("admin"), c.people["guest-view"].Member("view")}
}

func among(roles, role string) bool { return slices.Contains(strings.Fields(roles), role) }

func expectedCode(role, may, see string) int {
	switch {
	case among(may, role):
		return http.StatusOK
	case among(see, role):
		return http.StatusForbidden
	default:
		return http.StatusNotFound
	}
}

func codeOf(err error) int {
	if refusal := apierrors.APIStatus(nil); errors.As(err, &refusal) {
		return int(refusal.Status().Code)
	} else if err != nil {
		return 0
	}
	return http.StatusOK
}

// writePaths each turn a stored object into a changed one.
var writePaths = map[string]func(ctx context.Context, client dynamic.ResourceInterface, changed *unstructured.Unstructured, patch string, dryRun []string) error{
	"update": func(ctx context.Context, client dynamic.ResourceInterface, changed *unstructured.Unstructured, _ string, dryRun []string) error {
		return errOf(client.Update(ctx, changed, metav1.UpdateOptions{DryRun: dryRun}))
	},
	"merge patch": func(ctx context.Context, client dynamic.ResourceInterface, changed *unstructured.Unstructured, patch string, dryRun []string) error {
		return errOf(client.Patch(ctx, changed.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun}))
	},
	"JSON patch": func(ctx context.Context, client dynamic.ResourceInterface, changed *unstructured.Unstructured, _ string, dryRun []string) error {
		spec, _ := json.Marshal(changed.Object["spec"])
		metadata, _ := json.Marshal(changed.Object["metadata"])
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec","value":%s},{"op":"replace","path":"/metadata","value":%s}]`, spec, metadata)
		return errOf(client.Patch(ctx, changed.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{DryRun: dryRun}))
	},
	"apply": func(ctx context.Context, client dynamic.ResourceInterface, changed *unstructured.Unstructured, _ string, dryRun []string) error {
		return errOf(client.Apply(ctx, changed.GetName(), changed, metav1.ApplyOptions{FieldManager: "test", Force: true, DryRun: dryRun}))
	},
}

// change is a merge patch, and the roles that may make it.
type change struct{ patch, may string }

func client(who *harness.Identity, resourceName string) dynamic.ResourceInterface {
	return who.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(resourceName))
}

func read(t *testing.T, resourceName, name string) *unstructured.Unstructured {
	obj, err := client(harness.Admin(), resourceName).Get(t.Context(), name, get)
	require.NoError(t, err)
	obj.SetResourceVersion("")
	obj.SetManagedFields(nil)
	obj.SetGeneration(0)
	delete(obj.Object, "status")
	return obj
}

func patched(t *testing.T, obj *unstructured.Unstructured, patch string) *unstructured.Unstructured {
	original, err := obj.MarshalJSON()
	require.NoError(t, err)
	merged, err := jsonpatch.MergePatch(original, []byte(patch))
	require.NoError(t, err)
	changed := &unstructured.Unstructured{}
	require.NoError(t, changed.UnmarshalJSON(merged))
	return changed
}

// tryChanges has everyone make each change on each path, as a dry run and for real.
func (c *cast) tryChanges(t *testing.T, resourceName, name, see string, changes []change) {
	original := read(t, resourceName, name)
	for _, change := range changes {
		changed := patched(t, original, change.patch)
		for role, who := range c.people {
			for path, write := range writePaths {
				want := expectedCode(role, change.may+" platform-admin", see)
				if want == http.StatusNotFound && path == "apply" {
					// As for a name that does not exist, the apply goes on as a create.
					assert.Error(t, write(t.Context(), client(who, resourceName), changed, change.patch, nil), "%s: %s", role, change.patch)
					continue
				}
				for _, dryRun := range [][]string{{"All"}, nil} {
					err := write(t.Context(), client(who, resourceName), changed, change.patch, dryRun)
					require.Equal(t, want, codeOf(err), "%s by %s, dry run %v: %s: %v", path, role, dryRun, change.patch, err)
				}
				if want == http.StatusOK {
					require.Equal(t, changed, read(t, resourceName, name))
					require.NoError(t, errOf(client(harness.Admin(), resourceName).Update(t.Context(), original, metav1.UpdateOptions{})))
				}
			}
		}
		require.Equal(t, original, read(t, resourceName, name), "a refused write or a dry run was stored: %s", change.patch)
	}
}

func TestEveryRoleAgainstEveryVerbPathAndField(t *testing.T) {
	t.Parallel()
	c := newCast(t)
	own, foreign := c.team.Workspace(t, "own", c.staff), c.other.Workspace(t, "foreign")
	protected := c.team.Workspace(t, "protected", c.staff, func(spec *v1alpha1.WorkspaceSpec) { spec.DeletionPolicy = "Refuse" })
	seeTenant, seeWorkspace := tenantMembers+platform, "owner admin edit view "+workspaceMembers+platform
	// The garbage collector must not find the owner missing, and so it is one that exists.
	ownerReference := fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"default","uid":%q}]}}`, getNamespace(t, "default").UID)

	t.Run("read", func(t *testing.T) {
		for _, target := range []struct{ resource, name, see string }{
			{"tenants", c.team.Name, seeTenant}, {"tenants", c.other.Name, platform},
			{"workspaces", own, seeWorkspace}, {"workspaces", foreign, platform},
		} {
			for role, who := range c.people {
				objects := client(who, target.resource)
				assert.Equal(t, expectedCode(role, target.see, ""), codeOf(errOf(objects.Get(t.Context(), target.name, get))), "%s gets %s", role, target.name)
				assert.Equal(t, expectedCode(role, platform, role), codeOf(errOf(objects.Get(t.Context(), target.name, get, "status"))), "%s gets status", role)
				list, err := objects.List(t.Context(), metav1.ListOptions{})
				require.NoError(t, err)
				assert.Equal(t, among(target.see, role), slices.ContainsFunc(list.Items, func(obj unstructured.Unstructured) bool { return obj.GetName() == target.name }),
					"%s lists %s", role, target.name)

				events, err := objects.Watch(t.Context(), metav1.ListOptions{
					FieldSelector: "metadata.name=" + target.name, SendInitialEvents: new(true), ResourceVersionMatch: "NotOlderThan", AllowWatchBookmarks: true,
				})
				require.NoError(t, err)
				assert.Equal(t, among(target.see, role), (<-events.ResultChan()).Type == watch.Added, "%s watches %s", role, target.name)
				events.Stop()
			}
		}
	})

	t.Run("change a tenant", func(t *testing.T) {
		members, err := json.Marshal(getTenant(t, c.team.Name).Spec.Members)
		require.NoError(t, err)
		add := func(member string) string {
			return `{"spec":{"members":` + strings.TrimSuffix(string(members), "]") + "," + member + "]}}"
		}
		c.tryChanges(t, "tenants", c.team.Name, seeTenant, []change{
			{`{"spec":{"displayName":"new"}}`, "owner"},
			{add(`{"kind":"Group","name":"new","role":"view"}`), "owner"},
			{add(`{"kind":"Group","name":"system:nodes","role":"view"}`), ""},
			{add(`{"kind":"User","name":"system:anonymous","role":"view"}`), ""},
			{`{"spec":{"maxWorkspaces":2000}}`, ""},
			{`{"spec":{"allowAnyWorkspaceName":true}}`, ""},
			{`{"spec":{"allowedClusters":["edge"]}}`, ""},
			{`{"spec":{"secrets":["theirs"]}}`, ""},
			{`{"spec":{"policy":{"podSecurity":"privileged"}}}`, ""},
			{`{"spec":{"quotas":[{"name":"compute","hard":{"pods":"99"}}]}}`, ""},
			{`{"metadata":{"labels":{"tier":"gold"}}}`, ""},
			{`{"metadata":{"finalizers":["tenancy.tenantry.dev/workspaces","example.com/hold"]}}`, ""},
			{ownerReference, ""},
		})
		c.tryChanges(t, "tenants", c.other.Name, platform, []change{{`{"spec":{"displayName":"new"}}`, ""}})
	})

	t.Run("change a workspace", func(t *testing.T) {
		members, err := json.Marshal(getWorkspace(t, own).Spec.Members)
		require.NoError(t, err)
		add := func(member string) string {
			return `{"spec":{"members":` + strings.TrimSuffix(string(members), "]") + "," + member + "]}}"
		}
		c.tryChanges(t, "workspaces", own, seeWorkspace, []change{
			{add(`{"kind":"Group","name":"new","role":"view"}`), "owner manager"},
			{`{"metadata":{"labels":{"tier":"gold"}}}`, "owner manager"},
			{`{"spec":{"deletionPolicy":"Refuse"}}`, "owner manager"},
			{`{"spec":{"quotas":[{"name":"compute","hard":{"pods":"5"}}]}}`, "owner"},
			{`{"spec":{"placement":{"clusterSelector":{"matchLabels":{"no":"cluster"}},"quotas":[{"name":"compute","hard":{"pods":"1"}}]}}}`, "owner"},
			{add(`{"kind":"Group","name":"system:nodes","role":"view"}`), ""},
			{`{"spec":{"manager":{"kind":"Group","name":"system:nodes"}}}`, ""},
			{`{"spec":{"adopt":true}}`, ""},
			{`{"spec":{"deletionPolicy":"Retain"}}`, ""},
			{`{"metadata":{"finalizers":["tenancy.tenantry.dev/namespace","example.com/hold"]}}`, ""},
			{ownerReference, ""},
		})
		c.tryChanges(t, "workspaces", protected, seeWorkspace, []change{{`{"spec":{"deletionPolicy":"Delete"}}`, "owner"}})
		c.tryChanges(t, "workspaces", foreign, platform, []change{{`{"metadata":{"labels":{"tier":"gold"}}}`, ""}})
	})

	t.Run("create", func(t *testing.T) {
		for _, attempt := range []struct{ resource, kind, prefix, spec, may string }{
			{"tenants", "Tenant", "", `{}`, ""},
			{"workspaces", "Workspace", c.team.Name + "-", `{}`, "owner creator"},
			{"workspaces", "Workspace", c.other.Name + "-", `{}`, ""},
			{"workspaces", "Workspace", c.team.Name + "-", `{tenant: ` + c.other.Name + `}`, ""},
			{"workspaces", "Workspace", c.team.Name + "-", `{manager: {kind: User, name: someone}}`, "owner"},
			{"workspaces", "Workspace", c.team.Name + "-", `{quotas: [{name: compute, hard: {pods: "5"}}]}`, "owner"},
			{"workspaces", "Workspace", c.team.Name + "-", `{members: [{kind: Group, name: "system:nodes", role: view}]}`, ""},
			{"workspaces", "Workspace", c.team.Name + "-", `{adopt: true}`, ""},
			{"workspaces", "Workspace", c.team.Name + "-", `{deletionPolicy: Retain}`, ""},
		} {
			for role, who := range c.people {
				for _, way := range []struct {
					apply  bool
					dryRun []string
				}{{false, []string{"All"}}, {true, []string{"All"}}, {false, nil}, {true, nil}} {
					obj := &unstructured.Unstructured{}
					require.NoError(t, yaml.Unmarshal([]byte(manifest(attempt.kind, harness.Name(attempt.prefix+"n"), attempt.spec)), obj))
					var err error
					if way.apply {
						err = writePaths["apply"](t.Context(), client(who, attempt.resource), obj, "", way.dryRun)
					} else {
						_, err = client(who, attempt.resource).Create(t.Context(), obj, metav1.CreateOptions{DryRun: way.dryRun})
					}
					require.Equal(t, expectedCode(role, attempt.may+" platform-admin", role), codeOf(err), "%s creates %s: %v", role, attempt.spec, err)
					stored := errOf(client(harness.Admin(), attempt.resource).Get(t.Context(), obj.GetName(), get)) == nil
					require.Equal(t, err == nil && way.dryRun == nil, stored)
				}
			}
		}
	})

	t.Run("delete", func(t *testing.T) {
		dryRun := metav1.DeleteOptions{DryRun: []string{"All"}}
		orphan := metav1.DeleteOptions{DryRun: dryRun.DryRun, PropagationPolicy: new(metav1.DeletePropagationOrphan)}
		empty := harness.NewTeam(t, harness.With(c.team.Owner.Member("owner")))
		for role, who := range c.people {
			workspaces := who.Workspaces()
			assert.Equal(t, expectedCode(role, "platform-admin", role), codeOf(who.Tenants().Delete(t.Context(), empty.Name, dryRun)), role)
			assert.Equal(t, expectedCode(role, "platform-admin", platform), codeOf(workspaces.Delete(t.Context(), foreign, dryRun)), role)
			assert.Equal(t, expectedCode(role, "platform-admin", seeWorkspace), codeOf(workspaces.Delete(t.Context(), own, orphan)), role)
			want := expectedCode(role, "owner manager platform-admin", seeWorkspace)
			assert.Equal(t, want, codeOf(workspaces.Delete(t.Context(), own, dryRun)), role)
			victim := own
			if want == http.StatusOK {
				victim = c.team.Workspace(t, "for-"+role, c.staff)
			}
			assert.Equal(t, want, codeOf(workspaces.Delete(t.Context(), victim, remove)), role)
			assert.Error(t, client(who, "workspaces").DeleteCollection(t.Context(), dryRun, metav1.ListOptions{}), role)
		}
		assert.Equal(t, http.StatusMethodNotAllowed, codeOf(client(harness.Admin(), "workspaces").DeleteCollection(t.Context(), dryRun, metav1.ListOptions{})))
		assert.Nil(t, getWorkspace(t, own).DeletionTimestamp)
		assert.Equal(t, v1alpha1.DeletionDelete, getWorkspace(t, own).Spec.DeletionPolicy)
	})

	t.Run("status and templates", func(t *testing.T) {
		for role, who := range c.people {
			_, err := who.Workspaces().Patch(t.Context(), own, types.MergePatchType, []byte(`{"status":{"handMadeBindings":7}}`), metav1.PatchOptions{DryRun: []string{"All"}}, "status")
			assert.Equal(t, expectedCode(role, "platform-admin", role), codeOf(err), role)
			assert.Equal(t, expectedCode(role, platform, role), codeOf(errOf(client(who, "workspacetemplates").List(t.Context(), metav1.ListOptions{}))), role)
		}
		forged, err := c.team.Owner.Workspaces().Patch(t.Context(), own, types.MergePatchType, []byte(`{"status":{"predecessorUID":"x"}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		assert.Empty(t, forged.Status.PredecessorUID)
	})

	t.Run("in the namespace", func(t *testing.T) {
		harness.Eventually(t, func(t *assert.CollectT) {
			for role, who := range c.people {
				assert.Equal(t, among("owner admin edit view "+workspaceMembers, role), who.Can(t, "list", "pods", own), role)
				assert.Equal(t, among("owner admin edit manager guest-admin", role), who.Can(t, "create", "pods", own), role)
				assert.False(t, who.Can(t, "list", "pods", foreign), role)
				assert.False(t, who.Can(t, "patch", "namespaces", own), role)
			}
		})
	})
}
