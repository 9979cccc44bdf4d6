package keystone

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/catalog"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
	"github.com/tenantry/tenantry/pkg/worker"
)

const (
	tenantWorkers = 4
	// retryDelay is long, since quick retries with a wrong password would lock the server's account.
	retryDelay    = 15 * time.Second
	holdDelay     = time.Second
	statusTimeout = 5 * time.Second
)

// Tenants keeps Keystone in step with each tenant's spec.keystone. Only its loop writes to Keystone.
type Tenants struct {
	// Client is nil while Keystone is not configured.
	Client   *Client
	Catalog  *catalog.Catalog
	Recorder record.EventRecorder
	// ProjectRole is the Keystone role that users get on the project.
	ProjectRole string
	// Resync is how often drift is looked for.
	Resync time.Duration

	Loop worker.Loop
	// verified holds, by user ID, a digest of the password that worked within the last period.
	verified *utilcache.Expiring
}

// Connect subscribes the controller to tenants.
func (c *Tenants) Connect() {
	c.verified = utilcache.NewExpiring()
	c.Loop.Name, c.Loop.Workers, c.Loop.All, c.Loop.Reconcile = "keystone", tenantWorkers, c.Catalog.Tenants.Names, c.reconcile
	c.Catalog.Tenants.OnChange(func(old, current *v1alpha1.Tenant) {
		// Starting a deletion raises the generation too.
		if concerned(current) && (old == nil || old.UID != current.UID || old.Generation != current.Generation) {
			c.Loop.Add(current.Name)
		}
	})
}

// WatchSecrets has a changed password or credential take effect at once. The caller runs the informer.
func (c *Tenants) WatchSecrets(client metadata.Interface, namespace string) (cache.SharedIndexInformer, error) {
	using := c.Catalog.Tenants.AddIndex(func(tenant *v1alpha1.Tenant) []string {
		if !concerned(tenant) {
			return nil
		}
		names := []string{c.Client.credentials}
		for _, user := range tenant.KeystoneUsers() {
			names = append(names, user.PasswordSecretRef.Name)
		}
		return names
	})
	informer := metadatainformer.NewFilteredMetadataInformer(client, corev1.SchemeGroupVersion.WithResource("secrets"), namespace, 0, cache.Indexers{}, nil).Informer()
	_, err := informer.AddEventHandler(worker.OnAnyChange(func(secret cache.ObjectName, _ bool) {
		if secret.Name == c.Client.credentials {
			c.Client.admin.SetToken("")
		}
		for _, tenant := range using(secret.Name) {
			c.Loop.Add(tenant.Name)
		}
	}))
	return informer, err
}

// Cleanup holds a deleted tenant until the loop has removed what it has in Keystone.
func (c *Tenants) Cleanup(_ context.Context, tenant *v1alpha1.Tenant) error {
	if tenant.Status.Keystone == nil {
		return nil
	}
	c.Loop.Add(tenant.Name)
	return status.Problemf(provision.ReasonTerminating, "waiting for its project and users to be deleted from Keystone; see the %s condition", v1alpha1.ConditionKeystoneReady)
}

func concerned(tenant *v1alpha1.Tenant) bool {
	return tenant != nil && (tenant.Spec.Keystone != nil || tenant.Status.Keystone != nil ||
		meta.FindStatusCondition(tenant.Status.Conditions, v1alpha1.ConditionKeystoneReady) != nil)
}

func (c *Tenants) reconcile(ctx context.Context, name string) (time.Duration, error) {
	if !concerned(c.Catalog.Tenants.Get(name)) {
		return 0, nil
	}
	if err := c.Catalog.DB.Sync(ctx); err != nil {
		return 0, err
	}
	if c.Catalog.Recovery.Hold(ctx) != nil {
		return holdDelay, nil
	}
	tenant := c.Catalog.Tenants.Get(name)
	// Its users may be needed to clear what holds up a workspace's deletion. Cleanup calls when the last is gone.
	if tenant == nil || tenant.DeletionTimestamp != nil && len(c.Catalog.WorkspacesOfTenant(name)) > 0 {
		return 0, nil
	}
	p := &pass{Tenants: c, tenant: tenant}
	problem := p.run(ctx)
	if errors.Is(problem, errOutdated) || errors.Is(ctx.Err(), context.Canceled) {
		return 0, nil
	}
	return nextPass(c.Resync, problem), c.report(ctx, p.tenant, problem)
}

// nextPass waits a whole period after an outcome that only an edit will change.
func nextPass(resync time.Duration, problem error) time.Duration {
	if problem != nil && !slices.Contains([]string{reasonNameTaken, reasonSecret, reasonNotConfigured}, status.Reason(problem)) {
		resync = min(resync, retryDelay)
	}
	return wait.Jitter(resync, 0.1)
}

func (c *Tenants) report(ctx context.Context, tenant *v1alpha1.Tenant, problem error) error {
	// A pass that ran out of time must still be able to say so.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	condition := status.Ready(problem, "the project and its users are in Keystone")
	condition.Type, condition.ObservedGeneration = v1alpha1.ConditionKeystoneReady, tenant.Generation
	_, err := status.Update(ctx, c.Catalog.Tenants, c.Recorder, tenant, func(latest *v1alpha1.Tenant) {
		if problem == nil && (tenant.Spec.Keystone == nil || tenant.DeletionTimestamp != nil) {
			meta.RemoveStatusCondition(&latest.Status.Conditions, condition.Type)
		} else {
			meta.SetStatusCondition(&latest.Status.Conditions, condition)
		}
	})
	return worker.IgnoreGone(err)
}
