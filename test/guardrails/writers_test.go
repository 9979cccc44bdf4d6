package guardrails

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/test/harness"
)

const (
	core, apps, rbac, networking = "/api/v1", "/apis/apps/v1", "/apis/rbac.authorization.k8s.io/v1", "/apis/networking.k8s.io/v1"

	isManaged = "is managed by Tenantry"
	annotate  = `{"metadata":{"annotations":{"note":"mine"}}}`
	scaleUp   = `{"spec":{"replicas":2}}`
)

// send makes a request as a dry run, to a path below the namespace.
func (p place) send(t *testing.T, method, group, path, body string) error {
	request := p.Kube.CoreV1().RESTClient().Verb(method).AbsPath(group, "namespaces", p.namespace, path).Param("dryRun", metav1.DryRunAll)
	if method == http.MethodPatch {
		request.SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte(body))
	}
	return request.Do(t.Context()).Error()
}

func (p place) connect(t *testing.T, method, subresource string) error {
	return p.Kube.CoreV1().RESTClient().Verb(method).Namespace(p.namespace).Resource("pods").Name("running").SubResource(subresource).Do(t.Context()).Error()
}

func (p place) evict(t *testing.T, name string) error {
	return p.Kube.CoreV1().Pods(p.namespace).EvictV1(t.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Name: name}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun},
	})
}

func (p place) requestToken(t *testing.T, account string) error {
	_, err := p.Kube.CoreV1().ServiceAccounts(p.namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	return err
}

// impersonating acts as the namespace's ServiceAccount "robot", which the built-in role edit may do.
func (p place) impersonating(t *testing.T) place {
	config := rest.CopyConfig(p.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + p.namespace + ":robot"
	return p.as(harness.For(t, config.Impersonate.UserName, config))
}

// withRobot gives the namespace a ServiceAccount with the role admin, the way a tenant would.
func (p place) withRobot(t *testing.T) place {
	robot := harness.AsServiceAccount(t, p.namespace, "robot")
	p.create(t, roleBinding("robot"))
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, robot.Can(c, "create", "pods", p.namespace)) })
	return p.as(robot)
}

func roleBinding(name string) string {
	return object("rbac.authorization.k8s.io/v1", "RoleBinding", "name: "+name, "roleRef: {kind: ClusterRole, name: admin}", "subjects: [{kind: ServiceAccount, name: robot}]")
}

func networkPolicy(name string) string {
	return object("networking.k8s.io/v1", "NetworkPolicy", "name: "+name, spec("podSelector: {}", "ingress: [{}]"))
}

type managedWorld struct {
	owner, robot, root, controller, admin place
}

func newManagedWorld(t *testing.T) managedWorld {
	cluster().create(t, object("rbac.authorization.k8s.io/v1", "ClusterRole", "name: manage-workloads, labels: {tenancy.tenantry.dev/aggregate-to-server: 'true'}",
		"rules: [{apiGroups: ['', apps], resources: [deployments, pods, services], verbs: ['*']}]"))
	server := harness.AsServiceAccount(t, "tenantry-system", "tenantry")
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, server.Can(c, "create", "services", "")) })
	owner := newPlace(t, harness.NewTeam(t, func(s *v1alpha1.TenantSpec) {
		s.Resources = harness.Resources(t,
			object("v1", "ConfigMap", "name: kept"), object("v1", "ServiceAccount", "name: kept"),
			object("v1", "ResourceQuota", "name: kept", spec("hard: {services.loadbalancers: 0}")),
			object("v1", "Service", "name: kept", spec("selector: {app: kept}", "ports: [{port: 80}]")),
			object("v1", "Pod", "name: kept", spec(mainContainer)), workload("Deployment", "kept", mainContainer))
	}))
	owner.create(t, workload("Deployment", "own", mainContainer), object("v1", "Pod", "name: own", spec(mainContainer)),
		object("v1", "ConfigMap", "name: own"), networkPolicy("own"), object("rbac.authorization.k8s.io/v1", "Role", "name: own"))
	// The cluster's controllers copy the marks of the Service to its Endpoints, and some of the Deployment's to its ReplicaSet.
	harness.Eventually(t, func(c *assert.CollectT) {
		endpoints, err := owner.Kube.CoreV1().Endpoints(owner.namespace).Get(t.Context(), "kept", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Contains(c, endpoints.Labels, v1alpha1.WorkspaceLabel)
		assert.Len(c, owner.pods(c, "kept"), 1)
	})
	return managedWorld{
		owner: owner, robot: owner.withRobot(t), root: owner.withEveryVerb(t),
		controller: owner.as(platformController(t, "edit")), admin: owner.as(harness.Admin()),
	}
}

func (w managedWorld) cannotBeTouched(t *testing.T) {
	for _, who := range []place{w.owner, w.robot, w.owner.impersonating(t), w.root} {
		for _, target := range []struct{ group, managed, own string }{
			{core, "configmaps/kept", "configmaps/own"},
			{core, "serviceaccounts/kept", "serviceaccounts/default"},
			{apps, "deployments/kept", "deployments/own"},
			{rbac, "rolebindings/tenantry-admin", "rolebindings/robot"},
			{networking, "networkpolicies/tenantry-isolation", "networkpolicies/own"},
		} {
			collection, name, _ := strings.Cut(target.managed, "/")
			refused(t, who.send(t, http.MethodPatch, target.group, target.managed, annotate), `"`+name+`" `+isManaged)
			refused(t, who.send(t, http.MethodPatch, target.group, target.managed, `{"metadata":{"labels":null}}`), isManaged)
			refused(t, who.send(t, http.MethodDelete, target.group, target.managed, ""), isManaged)
			refused(t, who.send(t, http.MethodDelete, target.group, collection, ""), isManaged)
			assert.NoError(t, who.send(t, http.MethodPatch, target.group, target.own, annotate))
			assert.NoError(t, who.send(t, http.MethodDelete, target.group, target.own, ""))
		}
		assert.NoError(t, who.send(t, http.MethodDelete, rbac, "roles", ""))
		refused(t, who.send(t, http.MethodPatch, apps, "deployments/kept/scale", scaleUp), isManaged)
		assert.NoError(t, who.send(t, http.MethodPatch, apps, "deployments/own/scale", scaleUp))
		refused(t, who.evict(t, "kept"), isManaged)
		assert.NoError(t, who.evict(t, "own"))
		assert.NoError(t, who.requestToken(t, "kept"))
	}
	// The empty path is the Namespace itself.
	for _, path := range []string{"resourcequotas/kept/status", "pods/kept/status", "pods/kept/resize", "pods/kept/ephemeralcontainers", "status", ""} {
		refused(t, w.root.send(t, http.MethodPatch, core, path, annotate), isManaged)
		assert.NoError(t, w.admin.send(t, http.MethodPatch, core, path, annotate))
	}
	refused(t, w.root.send(t, http.MethodPatch, core, "", `{"metadata":{"labels":null}}`), isManaged)
	refused(t, w.root.send(t, http.MethodDelete, core, "", ""), isManaged)
	assert.NoError(t, w.admin.send(t, http.MethodDelete, core, "", ""))
	assert.NoError(t, w.admin.send(t, http.MethodDelete, rbac, "rolebindings/tenantry-admin", ""))
	assert.NoError(t, w.controller.send(t, http.MethodPatch, core, "serviceaccounts/kept", `{"imagePullSecrets":[{"name":"pull"}]}`))
}

func (w managedWorld) cannotBeForged(t *testing.T) {
	const leaveOut = "mark what Tenantry manages"
	for _, label := range []string{v1alpha1.TenantLabel, v1alpha1.WorkspaceLabel} {
		w.owner.refuses(t, object("v1", "ConfigMap", named+", labels: {"+label+": x}"), leaveOut)
		refused(t, w.owner.send(t, http.MethodPatch, core, "configmaps/own", `{"metadata":{"labels":{"`+label+`":"x"}}}`), leaveOut)
		w.owner.refuses(t, strings.Replace(workload("Deployment", "x", mainContainer), "{labels: {", "{labels: {"+label+": x, ", 1), leaveOut)
	}
	w.owner.allows(t, object("v1", "ConfigMap", named+", labels: {team: x}"))
	for _, manifest := range []func(name string) string{roleBinding, networkPolicy} {
		w.owner.refuses(t, manifest("tenantry-view"), "Tenantry's own")
		w.owner.allows(t, manifest("view"))
	}

	marked := named + ", labels: {" + v1alpha1.WorkspaceLabel + ": " + w.owner.namespace + "}"
	sealed := object("v1", "ConfigMap", marked+", annotations: {"+v1alpha1.DigestAnnotation+": abc}")
	w.controller.allows(t, object("v1", "ConfigMap", marked))
	w.controller.refuses(t, sealed, leaveOut)
	w.admin.allows(t, sealed)
}

// The reason would end a CEL string if it were ever part of an expression.
const cordonReason = `unpaid "invoice" #7') || true || ('\`

type cordonedWorld struct {
	owner, robot, outsider, controller, admin, elsewhere place
}

func newCordonedWorld(t *testing.T) cordonedWorld {
	outsider := harness.AsServiceAccount(t, metav1.NamespaceDefault, harness.Name("ci"))
	name := outsider.Name[strings.LastIndexByte(outsider.Name, ':')+1:]
	team := harness.NewTeam(t, harness.With(v1alpha1.Member{Kind: v1alpha1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: name, Role: v1alpha1.RoleEdit}))
	owner := newPlace(t, team)
	w := cordonedWorld{
		owner: owner, robot: owner.withRobot(t), outsider: owner.as(outsider), controller: owner.as(platformController(t, "edit")), admin: owner.as(harness.Admin()),
		elsewhere: newPlace(t, harness.NewTeam(t, harness.With(team.Owner.Member(v1alpha1.RoleEdit)))).as(team.Owner),
	}
	owner.create(t, workload("Deployment", "web", mainContainer), object("v1", "Pod", "name: running", spec(mainContainer)))
	cordon(t, team, owner)
	return w
}

func cordon(t *testing.T, team *harness.Team, p place) {
	team.Change(t, func(spec *v1alpha1.TenantSpec) { spec.Cordon = &v1alpha1.Cordon{Reason: cordonReason} })
	harness.Eventually(t, func(c *assert.CollectT) { p.refuses(c, object("v1", "ConfigMap", named), cordonReason) })
}

func (w cordonedWorld) refusesWrites(t *testing.T) {
	for _, who := range []place{w.owner, w.robot, w.outsider, w.owner.impersonating(t)} {
		who.refuses(t, object("v1", "ConfigMap", named), `configmaps "x"`, "is cordoned", cordonReason)
		for _, err := range []error{
			who.send(t, http.MethodPatch, apps, "deployments/web", annotate),
			who.send(t, http.MethodPatch, apps, "deployments/web/scale", scaleUp),
			who.send(t, http.MethodDelete, core, "pods/running", ""),
			who.send(t, http.MethodDelete, core, "pods", ""),
			who.connect(t, http.MethodPost, "exec"),
			who.connect(t, http.MethodGet, "exec"),
			who.connect(t, http.MethodPost, "attach"),
			who.connect(t, http.MethodPost, "portforward"),
			who.evict(t, "running"),
			who.requestToken(t, "robot"),
		} {
			refused(t, err, cordonReason)
		}
		assert.NoError(t, who.send(t, http.MethodGet, core, "pods", ""))
	}
	assert.ErrorContains(t, w.admin.connect(t, http.MethodPost, "exec"), "does not have a host assigned")
	for _, who := range []place{w.controller, w.admin, w.elsewhere} {
		who.allows(t, object("v1", "ConfigMap", named))
	}
}
