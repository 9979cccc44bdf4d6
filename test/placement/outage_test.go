package placement

import (
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

// relay passes connections on to a member. While it is locked it accepts them, and no byte moves.
type relay struct {
	sync.RWMutex
	address string
}

type relayed struct {
	*relay
	io.Writer
}

func (r relayed) Write(data []byte) (int, error) {
	r.RLock()
	defer r.RUnlock()
	return r.Writer.Write(data)
}

func startRelay(t *testing.T, target string) *relay {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String()}
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(relayed{r, to}, from)
		_ = to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := new(net.Dialer).DialContext(t.Context(), "tcp", target); err == nil {
				go pump(near, far)
				go pump(far, near)
			}
		}
	}()
	return r
}

func hungMemberDelaysNothingElse(t *testing.T) {
	config, err := edge2.plane.PrepareMember(t.Context())
	require.NoError(t, err)
	direct := kubeconfigOf(t, config)
	relay := startRelay(t, strings.TrimPrefix(config.Host, "https://"))
	config.Host = "https://" + relay.address
	// Passing through a refusal shows that the relay is in use.
	putSecret(t, edge2.name, nil)
	waitCluster(t, edge2.name, "InvalidKubeconfig")
	putSecret(t, edge2.name, kubeconfigOf(t, config))
	team := harness.NewTeam(t, bothAllowed)
	placed(t, team, "before", on(edge2.name))

	relay.Lock()
	thaw := sync.OnceFunc(relay.Unlock)
	defer thaw()
	var names []string
	// More than the workers that a cluster has.
	for i := range 20 {
		created, err := team.Owner.Workspaces().Create(t.Context(), team.Draft(strconv.Itoa(i), on(edge1.name, edge2.name)), create)
		require.NoError(t, err)
		assert.Equal(t, "Ready", harness.Condition(created.Status.Conditions, v1alpha1.ConditionReady).Reason)
		names = append(names, created.Name)
	}
	for _, name := range names {
		waitRow(t, name, edge1.name, "Ready")
	}
	waitRow(t, names[0], edge2.name, "Unreachable")
	thaw()
	for _, name := range names {
		waitPlaced(t, name, "Ready")
	}
	putSecret(t, edge2.name, direct)
}

func stoppedMemberCatchesUpRevocationsFirst(t *testing.T) {
	leaver := harness.Person("leaver")
	team, other := harness.NewTeam(t, bothAllowed, harness.With(leaver.Member(v1alpha1.RoleEdit))), harness.NewTeam(t, bothAllowed, withSite(t, "central"))
	revoked := []string{placed(t, team, "a", on(edge1.name, edge2.name)), placed(t, team, "b", on(edge2.name)), placed(t, other, "left", on(edge2.name))}
	changed := placed(t, other, "changed", on(edge2.name))

	edge2.plane.Stop()
	waitCluster(t, edge2.name, "Unreachable")
	before := len(edge2.writes(t))
	added := other.Workspace(t, "added", on(edge1.name, edge2.name))
	other.Change(t, withSite(t, "south"))
	require.NoError(t, edit(t, other.Owner, revoked[2], on()))
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Members = spec.Members[:1] })
	edge1.waitAccess(t, leaver, revoked[0], false)
	waitRow(t, added, edge1.name, "Ready")
	waitRow(t, added, edge2.name, "Unreachable")
	waitPlaced(t, revoked[2], "Unreachable")

	require.NoError(t, edge2.plane.Start(t.Context()))
	waitPlaced(t, added, "Ready")
	waitRegion(t, edge2.admin, changed, "south")
	waitRow(t, revoked[2], edge2.name, "Kept")
	edge2.waitAccess(t, leaver, revoked[1], false)
	edge2.waitAccess(t, team.Owner, revoked[1], true)

	writes := edge2.writes(t)[before:]
	firstOther := slices.IndexFunc(writes, func(write auditv1.Event) bool {
		return slices.Contains([]string{added, changed}, write.ObjectRef.Namespace)
	})
	require.Positive(t, firstOther)
	var revokedFirst []string
	for _, write := range writes[:firstOther] {
		if write.ObjectRef.Resource == "rolebindings" {
			revokedFirst = append(revokedFirst, write.ObjectRef.Namespace)
		}
	}
	// A write may be tried twice while the cluster is starting.
	assert.ElementsMatch(t, revoked, sets.List(sets.New(revokedFirst...)))
}

func lostStoreTakesItsNamespacesBack(t *testing.T) {
	team := harness.NewTeam(t, bothAllowed)
	name := placed(t, team, "web", on(edge1.name, edge2.name))
	namespaceUID := edge1.namespace(t, name).UID
	tenant, err := harness.Admin().Tenants().Get(t.Context(), team.Name, get)
	require.NoError(t, err)

	require.NoError(t, harness.Server().Stop())
	require.NoError(t, os.RemoveAll(harness.Server().DataDir()))
	require.NoError(t, harness.Server().Start(t.Context()))
	require.NoError(t, register(t, edge1.name))
	require.NoError(t, register(t, edge2.name))
	harness.Eventually(t, func(c *assert.CollectT) {
		cluster, err := clusters().Get(t.Context(), edge2.name, get)
		require.NoError(c, err)
		assert.Contains(c, cluster.Status.Orphans, name)
	})
	assert.True(t, edge2.as(t, team.Owner).Can(t, "list", "pods", name), "an orphan is left alone")

	_, err = harness.Admin().Tenants().Create(t.Context(), &v1alpha1.Tenant{ObjectMeta: named(team.Name), Spec: tenant.Spec}, create)
	require.NoError(t, err)
	harness.Admin().MustCreate(t, team.Draft("web", on(edge1.name)))
	assert.Equal(t, namespaceUID, waitRow(t, name, edge1.name, "Ready").NamespaceUID)
	waitRow(t, name, edge2.name, "Kept")
	edge2.waitAccess(t, team.Owner, name, false)
}
