package guardrails

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/tenantry/tenantry/test/harness"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Options{AuditWrites: true, APIServerFlags: []string{
		"--feature-gates=ImageVolume=true", "--enable-admission-plugins=ExtendedResourceToleration",
	}})
}

var dryRun = []string{metav1.DryRunAll}

// place is someone at work in a namespace.
type place struct {
	*harness.Identity
	namespace string
}

func (p place) as(who *harness.Identity) place { return place{who, p.namespace} }

func (p place) parse(t require.TestingT, manifest string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), obj), manifest)
	kind := obj.GroupVersionKind()
	resource := strings.ToLower(kind.Kind) + "s"
	if strings.HasSuffix(kind.Kind, "ss") {
		resource = strings.ToLower(kind.Kind) + "es"
	} else if stem, found := strings.CutSuffix(resource, "cys"); found {
		resource = stem + "cies"
	}
	return p.Dynamic.Resource(kind.GroupVersion().WithResource(resource)).Namespace(p.namespace), obj
}

// try is a create as a dry run, which passes through all of admission and can be repeated.
func (p place) try(t require.TestingT, manifest string) (*unstructured.Unstructured, error) {
	client, obj := p.parse(t, manifest)
	return client.Create(context.Background(), obj, metav1.CreateOptions{DryRun: dryRun})
}

func (p place) create(t require.TestingT, manifests ...string) {
	for _, manifest := range manifests {
		client, obj := p.parse(t, manifest)
		_, err := client.Create(context.Background(), obj, metav1.CreateOptions{})
		require.NoError(t, err, manifest)
	}
}

func (p place) allows(t require.TestingT, manifest string) *unstructured.Unstructured {
	obj, err := p.try(t, manifest)
	require.NoError(t, err, manifest)
	return obj
}

func (p place) refuses(t require.TestingT, manifest string, texts ...string) {
	_, err := p.try(t, manifest)
	refused(t, err, texts...)
}

// refused expects a 403 with the texts, which RBAC's or a broken expression's would not have.
func refused(t require.TestingT, err error, texts ...string) {
	if assert.Error(t, err, "expected a refusal with %q", texts) {
		assert.True(t, apierrors.IsForbidden(err), err.Error())
		for _, text := range texts {
			assert.ErrorContains(t, err, text)
		}
	}
}

func newPlace(t *testing.T, team *harness.Team) place {
	t.Helper()
	return place{team.Owner, team.Workspace(t, harness.Name("w"))}
}

// withEveryVerb returns someone whom an admin has given every verb on every resource, but only in the namespace.
func (p place) withEveryVerb(t *testing.T) place {
	t.Helper()
	who := harness.Person("root")
	_, err := harness.Admin().Kube.RbacV1().RoleBindings(p.namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "everything"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: who.Name}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, who.Can(c, "*", "*", p.namespace)) })
	return p.as(who)
}

// platformController returns a ServiceAccount outside any tenant that holds a ClusterRole in all namespaces.
func platformController(t *testing.T, role string) *harness.Identity {
	t.Helper()
	name := harness.Name("operator")
	who := harness.AsServiceAccount(t, metav1.NamespaceDefault, name)
	cluster().create(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: `+name+`},
		roleRef: {kind: ClusterRole, name: `+role+`}, subjects: [{kind: ServiceAccount, namespace: default, name: `+name+`}]}`)
	harness.Eventually(t, func(c *assert.CollectT) { assert.True(c, who.Can(c, "create", "configmaps", "")) })
	return who
}

func cluster() place { return place{Identity: harness.Admin()} }

// object joins the fields of a manifest. Each argument is YAML in flow style.
func object(apiVersion, kind, metadata string, fields ...string) string {
	return "{" + strings.Join(append([]string{"apiVersion: " + apiVersion, "kind: " + kind, "metadata: {" + metadata + "}"}, fields...), ", ") + "}"
}

func spec(fields ...string) string { return "spec: {" + strings.Join(fields, ", ") + "}" }

const (
	named     = "name: x"
	shopImage = "registry.example.com/shop/app"
)

func container(name, image string) string {
	return "{name: " + name + ", imagePullPolicy: Always, image: '" + image + "'}"
}

var mainContainer = "containers: [" + container("main", shopImage) + "]"

func pod(fields ...string) string { return object("v1", "Pod", named, spec(fields...)) }

func service(fields ...string) string {
	return object("v1", "Service", named, spec(append(fields, "ports: [{port: 80}]")...))
}

func ingress(metadata string, fields ...string) string {
	return object("networking.k8s.io/v1", "Ingress", metadata, spec(fields...))
}

func claim(metadata string, fields ...string) string {
	return object("v1", "PersistentVolumeClaim", metadata, spec(append(fields, claimSize)...))
}

const claimSize = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"

func workload(kind, name string, podFields ...string) string {
	template := func(fields ...string) string {
		return "template: {metadata: {labels: {app: " + name + "}}, " + spec(append(fields, podFields...)...) + "}"
	}
	switch metadata := "name: " + name; kind {
	case "Job":
		return object("batch/v1", kind, metadata, spec(template("restartPolicy: Never")))
	case "CronJob":
		return object("batch/v1", kind, metadata, spec("schedule: '@daily'", "jobTemplate: {"+spec(template("restartPolicy: Never"))+"}"))
	case "ReplicationController":
		return object("v1", kind, metadata, spec(template()))
	default:
		return object("apps/v1", kind, metadata, spec("selector: {matchLabels: {app: "+name+"}}", template()))
	}
}

var workloadKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController"}
