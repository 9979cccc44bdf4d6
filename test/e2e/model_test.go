package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// model says who sees which workspace, in the plainest possible way.
type model struct {
	tenantRoles map[string]map[string]v1alpha1.Role
	workspaces  map[string]*modelWorkspace
}

type modelWorkspace struct {
	tenant, manager string
	guests          map[string]bool
}

func (m *model) sees(person string) []string {
	names := []string{}
	for name, workspace := range m.workspaces {
		role := m.tenantRoles[workspace.tenant][person]
		if role != "" && role != "creator" || workspace.manager == person || workspace.guests[person] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (m *model) mayChange(person, name string) bool {
	workspace := m.workspaces[name]
	return m.tenantRoles[workspace.tenant][person] == "owner" || workspace.manager == person
}

// follower is a client-go informer whose connection can be cut.
type follower struct {
	informer cache.SharedIndexInformer
	cut      atomic.Pointer[func()]
}

// listThenWatch keeps an informer from using WatchList.
type listThenWatch struct{ *cache.ListWatch }

func (listThenWatch) IsWatchListSemanticsUnSupported() bool { return true }

func follow(t *testing.T, who *harness.Identity, watchList bool) *follower {
	f := &follower{}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.Limit = 2
			return who.Workspaces().List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := who.Workspaces().Watch(ctx, options)
			if err == nil {
				f.cut.Store(new(events.Stop))
			}
			return events, err
		},
	}
	var lister cache.ListerWatcher = source
	if !watchList {
		lister = listThenWatch{source}
	}
	f.informer = cache.NewSharedIndexInformer(lister, &v1alpha1.Workspace{}, 0, nil)
	go f.informer.RunWithContext(t.Context())
	return f
}

func versions(workspaces []v1alpha1.Workspace) map[string]string {
	found := map[string]string{}
	for _, workspace := range workspaces {
		found[workspace.Name] = workspace.ResourceVersion
	}
	return found
}

func TestAnswersAndInformersMatchAModelUnderRandomChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(2027, 1))
	admin := harness.Admin()
	m := &model{tenantRoles: map[string]map[string]v1alpha1.Role{}, workspaces: map[string]*modelWorkspace{}}
	var teams []string
	for range 3 {
		name := harness.NewTeam(t).Name
		teams, m.tenantRoles[name] = append(teams, name), map[string]v1alpha1.Role{}
	}
	var people []*harness.Identity
	followers := map[*harness.Identity][]*follower{}
	for range 4 {
		who := harness.Person("person")
		people, followers[who] = append(people, who), []*follower{follow(t, who, true), follow(t, who, false)}
	}

	for step := range 160 {
		who, tenant := people[random.IntN(len(people))], teams[random.IntN(len(teams))]
		var name string
		if names := slices.Sorted(maps.Keys(m.workspaces)); len(names) > 0 {
			name = names[random.IntN(len(names))]
		}
		switch action := random.IntN(10); {
		case step == 80:
			harness.Server().Kill()
			require.NoError(t, harness.Server().Start(t.Context()))
		case action < 3:
			role := []v1alpha1.Role{"owner", "creator", "creator", "view", "", ""}[random.IntN(6)]
			require.NoError(t, harness.Edit(t.Context(), admin.Tenants(), tenant, func(stored *v1alpha1.Tenant) {
				stored.Spec.Members = slices.DeleteFunc(stored.Spec.Members, func(member v1alpha1.Member) bool { return member.Name == who.Name })
				if role != "" {
					stored.Spec.Members = append(stored.Spec.Members, who.Member(role))
				}
			}))
			for _, workspace := range m.workspaces {
				if workspace.tenant == tenant && role == "" && m.tenantRoles[tenant][who.Name] != "" {
					delete(workspace.guests, who.Name)
					if workspace.manager == who.Name {
						workspace.manager = ""
					}
				}
			}
			m.tenantRoles[tenant][who.Name] = role
		case action < 6 || name == "":
			name, role := fmt.Sprintf("%s-%d", tenant, step), m.tenantRoles[tenant][who.Name]
			_, err := who.Workspaces().Create(t.Context(), &v1alpha1.Workspace{ObjectMeta: named(name)}, create)
			require.Equal(t, role == "owner" || role == "creator", err == nil, "step %d: %v", step, err)
			if err == nil {
				m.workspaces[name] = &modelWorkspace{tenant: tenant, guests: map[string]bool{}}
				if role == "creator" {
					m.workspaces[name].manager = who.Name
				}
			}
		case action < 8:
			guest, guests := people[random.IntN(len(people))], m.workspaces[name].guests
			err := harness.Edit(t.Context(), who.Workspaces(), name, func(stored *v1alpha1.Workspace) {
				stored.Spec.Members = slices.DeleteFunc(stored.Spec.Members, func(member v1alpha1.Member) bool { return member.Name == guest.Name })
				if !guests[guest.Name] {
					stored.Spec.Members = append(stored.Spec.Members, guest.Member("view"))
				}
			})
			require.Equal(t, m.mayChange(who.Name, name), err == nil, "step %d: %v", step, err)
			guests[guest.Name] = guests[guest.Name] != (err == nil)
		case action < 9:
			// Keeping the namespace makes the deletion quick.
			require.NoError(t, errOf(admin.Workspaces().Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec":{"deletionPolicy":"Retain"}}`), metav1.PatchOptions{})))
			err := who.Workspaces().Delete(t.Context(), name, remove)
			require.Equal(t, m.mayChange(who.Name, name), err == nil, "step %d: %v", step, err)
			if err == nil {
				waitWorkspaceGone(t, name)
				delete(m.workspaces, name)
			}
		default:
			if cut := followers[who][random.IntN(2)].cut.Load(); cut != nil {
				(*cut)()
			}
		}
		for _, person := range people {
			require.Equal(t, m.sees(person.Name), visibleWorkspaces(t, person), "step %d", step)
		}
	}

	require.NotEmpty(t, m.workspaces)
	harness.Eventually(t, func(c *assert.CollectT) {
		for _, who := range people {
			fresh, err := who.Workspaces().List(t.Context(), metav1.ListOptions{})
			require.NoError(c, err)
			for _, f := range followers[who] {
				var cached []v1alpha1.Workspace
				for _, obj := range f.informer.GetStore().List() {
					cached = append(cached, *obj.(*v1alpha1.Workspace))
				}
				assert.Equal(c, versions(fresh.Items), versions(cached))
			}
			for name := range m.workspaces {
				assert.Equal(c, slices.Contains(m.sees(who.Name), name), who.Can(c, "list", "pods", name))
			}
		}
	})
}
