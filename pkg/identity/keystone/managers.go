package keystone

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/worker"
)

// Managers tells which Keystone user each workspace's manager is, whoever created that user.
// It asks in the background, so that no write to a workspace waits for Keystone.
type Managers struct {
	// Client is nil while Keystone is not configured, and then every manager stays as it is.
	Client  *Client
	Catalog *catalog.Catalog
	Resync  time.Duration
	// Changed is told of each manager that was looked up.
	Changed func(v1alpha1.Subject)

	Loop worker.Loop
	// ids holds the leader's latest answer for each user name: a types.UID, which is empty if there is no such user.
	ids sync.Map
}

// keystoneManager returns the user name of a manager who is from Keystone and not revoked, or "". The workspace may be nil.
func keystoneManager(workspace *v1alpha1.Workspace) string {
	if workspace == nil || workspace.Spec.Manager == nil || workspace.Spec.Manager.Kind != v1alpha1.UserKind {
		return ""
	}
	name := workspace.Spec.Manager.Name
	if _, _, ok := splitUsername(name); !ok || meta.IsStatusConditionTrue(workspace.Status.Conditions, v1alpha1.ConditionManagerRevoked) {
		return ""
	}
	return name
}

// Connect subscribes the loop to everything that its work depends on.
func (m *Managers) Connect() {
	m.Loop.Name, m.Loop.Workers, m.Loop.All, m.Loop.Reconcile = "keystone-managers", 1, m.all, m.lookUp
	m.Catalog.Workspaces.OnChange(func(old, current *v1alpha1.Workspace) {
		if name := keystoneManager(current); name != "" && name != keystoneManager(old) {
			// An earlier answer may be about an earlier user of the name.
			m.ids.Delete(name)
			m.Loop.Add(name)
		}
	})
	m.Catalog.Tenants.OnChange(func(old, current *v1alpha1.Tenant) {
		if old == nil || old.Status.Keystone == nil {
			return
		}
		for _, user := range old.Status.Keystone.Users {
			if user.ID != "" && (current == nil || current.Status.Keystone.User(user.Name) != user) {
				m.Loop.Add(user.Username)
			}
		}
	})
}

// Run is the loop's Run. It forgets the answers when it ends, since nothing keeps them fresh from then on.
func (m *Managers) Run(ctx context.Context) error {
	defer m.ids.Clear()
	return m.Loop.Run(ctx)
}

// Account is a controller.Accounts.
func (m *Managers) Account(_ context.Context, subject v1alpha1.Subject, known types.UID) (types.UID, error) {
	if _, _, ok := splitUsername(subject.Name); !ok || subject.Kind != v1alpha1.UserKind {
		return "", nil
	}
	if id, found := m.ids.Load(subject.Name); found {
		return id.(types.UID), nil
	}
	return known, nil
}

func (m *Managers) all(ctx context.Context) ([]string, error) {
	workspaces, err := m.Catalog.Workspaces.Names(ctx)
	var names []string
	for _, workspace := range workspaces {
		if name := keystoneManager(m.Catalog.Workspaces.Get(workspace)); name != "" {
			names = append(names, name)
		}
	}
	return names, err
}

func (m *Managers) lookUp(ctx context.Context, username string) (time.Duration, error) {
	subject := v1alpha1.Subject{Kind: v1alpha1.UserKind, Name: username}
	if !slices.ContainsFunc(m.Catalog.WorkspacesNaming(subject.String()), func(w *v1alpha1.Workspace) bool { return keystoneManager(w) == username }) {
		m.ids.Delete(username)
		return 0, nil
	}
	id, err := m.Client.userID(ctx, username)
	if err != nil {
		klog.V(2).InfoS("Could not look up a manager in Keystone", "user", username, "reason", err)
	} else if previous, found := m.ids.Swap(username, id); !found || previous != id {
		m.Changed(subject)
	}
	return nextPass(m.Resync, err), nil
}

func (c *Client) userID(ctx context.Context, username string) (types.UID, error) {
	domainName, name, _ := splitUsername(username)
	domain, err := c.findDomain(ctx, "", domainName)
	if domain == nil || err != nil {
		return "", err
	}
	user, err := c.findUser(ctx, "", domain.ID, name)
	if user == nil || err != nil {
		return "", err
	}
	return types.UID(user.ID), nil
}
