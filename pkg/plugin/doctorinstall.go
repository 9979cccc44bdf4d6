package plugin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

// What the server keeps in the cluster.
const (
	apiServiceName    = "v1alpha1." + v1alpha1.GroupName
	certificateSecret = "tenantry-tls"
	storeConfigMap    = "tenantry-store"
	defaultsWebhook   = "tenantry-defaults"
	quotaWebhook      = "tenantry-quota"
	probePolicy       = "tenantry-probe"
)

var ownAdmissionObjects = metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=tenantry"}

// apiService is the part of an APIService that doctor reads.
type apiService struct {
	Spec struct {
		Service struct {
			Namespace string `json:"namespace"`
		} `json:"service"`
		CABundle []byte `json:"caBundle"`
		Insecure bool   `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status v1alpha1.CommonStatus `json:"status"`
}

// doctor reads once what several checks need.
type doctor struct {
	*session
	stuckAfter     time.Duration
	registration   func() (*apiService, error)
	allNamespaces  func() (*corev1.NamespaceList, error)
	seenTenants    func() (*v1alpha1.TenantList, error)
	seenWorkspaces func() (*v1alpha1.WorkspaceList, error)
}

func newDoctor(ctx context.Context, s *session, stuckAfter time.Duration) *doctor {
	d, all := &doctor{session: s, stuckAfter: stuckAfter}, metav1.ListOptions{}
	d.registration = sync.OnceValues(func() (*apiService, error) {
		service := &apiService{}
		resource := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
		return service, decode(s.at("GET", resource, "").Name(apiServiceName).Do(ctx), service)
	})
	d.allNamespaces = sync.OnceValues(func() (*corev1.NamespaceList, error) { return s.kube.CoreV1().Namespaces().List(ctx, all) })
	d.seenTenants = sync.OnceValues(func() (*v1alpha1.TenantList, error) { return s.tenants.List(ctx, all) })
	d.seenWorkspaces = sync.OnceValues(func() (*v1alpha1.WorkspaceList, error) { return s.workspaces.List(ctx, all) })
	return d
}

func (d *doctor) installed() (*apiService, error) {
	service, err := d.registration()
	if apierrors.IsNotFound(err) {
		err = skip("Tenantry is not installed")
	}
	return service, err
}

func (d *doctor) serverNamespace() string {
	service, _ := d.registration()
	return cmp.Or(service.Spec.Service.Namespace, "tenantry-system")
}

func (d *doctor) readLogs() string {
	return fmt.Sprintf("kubectl -n %s logs -l app.kubernetes.io/name=tenantry", d.serverNamespace())
}

func (d *doctor) serverRepairs() string {
	return "a running server repairs this by itself, so see why it does not: " + d.readLogs()
}

func (d *doctor) checkAPIService(_ context.Context, found *findings) error {
	service, err := d.registration()
	if apierrors.IsNotFound(err) {
		found.addf(broken, "install Tenantry with its Helm chart", "APIService %s does not exist", apiServiceName)
		return nil
	} else if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if available := meta.FindStatusCondition(service.Status.Conditions, "Available"); available != nil && available.Status != metav1.ConditionTrue {
		found.addf(broken, fmt.Sprintf("start the server; see kubectl -n %s get pods, and %s", d.serverNamespace(), d.readLogs()),
			"it is not available, so no namespace in the cluster can finish its deletion: %s", available.Message)
		return nil
	}
	// Available can be true while every request fails.
	if _, err := d.seenTenants(); apierrors.IsForbidden(err) {
		found.addf(broken, "have a cluster admin bind you to the ClusterRole tenantry:gate", "you may not reach Tenantry: %v", err)
	} else if err != nil {
		found.addf(broken, "check its etcd and its certificate: "+d.readLogs(), "Tenantry does not answer: %v", err)
	}
	return nil
}

func (d *doctor) checkCertificates(ctx context.Context, found *findings) error {
	service, err := d.installed()
	if err != nil {
		return err
	}
	authorities, err := cert.ParseCertsPEM(service.Spec.CABundle)
	switch {
	case service.Spec.Insecure:
		found.addf(broken, "remove spec.insecureSkipTLSVerify from APIService "+apiServiceName, "kube-apiserver does not check the server's certificate")
		return nil
	case err != nil:
		found.addf(broken, d.serverRepairs(), "the APIService has no usable caBundle: %v", err)
		return nil
	}
	d.checkLifetime(found, "the CA", slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }), time.Now())

	secret, err := d.kube.CoreV1().Secrets(d.serverNamespace()).Get(ctx, certificateSecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !bytes.Equal(secret.Data["ca.crt"], service.Spec.CABundle) {
		return skip("the CA was checked, but not the serving certificate, which Secret " + certificateSecret + " does not hold under that CA")
	} else if err != nil {
		return err
	}
	if serving, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey]); err != nil {
		found.addf(broken, d.serverRepairs(), "Secret %s has no usable certificate: %v", certificateSecret, err)
	} else {
		d.checkLifetime(found, "the serving certificate", serving[0], time.Now())
	}
	return nil
}

// checkLifetime goes by the last tenth of the lifetime, since any issuer renews before that.
func (d *doctor) checkLifetime(found *findings, what string, certificate *x509.Certificate, now time.Time) {
	fix, end := "renew it if you supply it; otherwise "+d.serverRepairs(), certificate.NotAfter
	switch {
	case now.After(end):
		found.addf(broken, fix, "%s expired at %s", what, end.UTC().Format(time.RFC3339))
	case end.Sub(now) < end.Sub(certificate.NotBefore)/10:
		found.addf(doubted, fix, "%s expires at %s", what, end.UTC().Format(time.RFC3339))
	}
}

func (d *doctor) checkWebhooks(ctx context.Context, found *findings) error {
	service, err := d.installed()
	if err != nil {
		return err
	}
	list, err := d.kube.AdmissionregistrationV1().MutatingWebhookConfigurations().List(ctx, ownAdmissionObjects)
	if err != nil {
		return err
	}
	for _, expected := range []struct{ name, mustHave, otherwise string }{
		{quotaWebhook, "quota.", "tenants can exceed their totals"},
		{defaultsWebhook, "pods.", "no default classes or node selectors are filled in"},
	} {
		i := slices.IndexFunc(list.Items, func(item registrationv1.MutatingWebhookConfiguration) bool {
			return item.Name == expected.name && slices.ContainsFunc(item.Webhooks, func(webhook registrationv1.MutatingWebhook) bool {
				return strings.HasPrefix(webhook.Name, expected.mustHave)
			})
		})
		if i < 0 {
			found.addf(broken, d.serverRepairs(), "MutatingWebhookConfiguration %s is missing or incomplete, so %s", expected.name, expected.otherwise)
		} else if slices.ContainsFunc(list.Items[i].Webhooks, func(webhook registrationv1.MutatingWebhook) bool {
			return !bytes.Equal(webhook.ClientConfig.CABundle, service.Spec.CABundle)
		}) {
			found.addf(broken, d.serverRepairs(), "MutatingWebhookConfiguration %s has another caBundle than the APIService", expected.name)
		}
	}
	return nil
}

func (d *doctor) checkPolicies(ctx context.Context, found *findings) error {
	if _, err := d.installed(); err != nil {
		return err
	}
	group := d.kube.AdmissionregistrationV1()
	policies, err := group.ValidatingAdmissionPolicies().List(ctx, ownAdmissionObjects)
	if err != nil {
		return err
	}
	bindings, err := group.ValidatingAdmissionPolicyBindings().List(ctx, ownAdmissionObjects)
	if err != nil {
		return err
	}
	exists, denies := sets.New[string](), sets.New[string]()
	var bait map[string]string
	for i := range policies.Items {
		exists.Insert(policies.Items[i].Name)
	}
	for i := range bindings.Items {
		spec := &bindings.Items[i].Spec
		if slices.Contains(spec.ValidationActions, registrationv1.Deny) {
			denies.Insert(spec.PolicyName)
		}
		if spec.PolicyName == probePolicy && spec.MatchResources != nil && spec.MatchResources.ObjectSelector != nil {
			bait = spec.MatchResources.ObjectSelector.MatchLabels
		}
	}
	if idle := exists.Union(denies).Insert(probePolicy).Difference(exists.Intersection(denies)); len(idle) > 0 {
		found.addf(broken, d.serverRepairs(), "guardrails are off, since these lack their policy or a binding that denies: %s", status.Names(sets.List(idle)))
		return nil
	}
	// The server keeps a policy that refuses exactly this dry run.
	probe := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: probePolicy, Labels: bait}}
	_, err = group.MutatingWebhookConfigurations().Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		found.addf(broken, "turn on kube-apiserver's admission plugin ValidatingAdmissionPolicy", "kube-apiserver admitted a request that they refuse")
	} else if !strings.Contains(err.Error(), "ValidatingAdmissionPolicy '"+probePolicy+"'") {
		return err
	}
	return nil
}

func (d *doctor) checkStore(ctx context.Context, found *findings) error {
	if _, err := d.installed(); err != nil {
		return err
	}
	store, err := d.kube.CoreV1().ConfigMaps(d.serverNamespace()).Get(ctx, storeConfigMap, metav1.GetOptions{})
	if err == nil && store.Data["hold"] != "" {
		found.addf(broken, fmt.Sprintf("apply your current manifests, then: kubectl -n %s annotate configmap %s %s/confirm-restore=true", store.Namespace, store.Name, v1alpha1.GroupName),
			"the server changes nothing and serves only platform admins: %s", store.Data["hold"])
	}
	return worker.IgnoreGone(err)
}
