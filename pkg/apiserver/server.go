// Package apiserver runs the aggregated API server: serving, delegated authentication and authorization,
// admission, storage, certificates and leader election. What it serves is installed by the caller.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	genericapiserver "k8s.io/apiserver/pkg/server"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/klog/v2"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
	"github.com/tenantry/tenantry/pkg/etcd"
	"github.com/tenantry/tenantry/pkg/version"
)

// Shutdown must fit in five seconds. Watches end and the lease is released while requests drain; webhooks drain after that.
const (
	requestDrainTimeout = 3 * time.Second
	watchDrainTimeout   = time.Second
	leaseReleaseTimeout = time.Second
	webhookDrainTimeout = time.Second
)

// Run serves until ctx ends or a background function fails. It calls install once, before it answers any request.
func Run(ctx context.Context, o *Options, install func(ctx context.Context, env *Environment) error) error {
	o.complete()
	if err := errors.Join(o.validate(), logsapi.ValidateAndApply(o.Logging, nil)); err != nil {
		return err
	}
	klog.InfoS("Starting Tenantry", "version", version.String())
	store, closeStore, err := etcd.Open(ctx, o.Etcd)
	if err != nil {
		return err
	}
	defer closeStore()

	env, config, err := o.configure(ctx, store)
	if err != nil {
		return err
	}
	serveWebhooks, err := o.listenForWebhooks(ctx, config.SecureServing, env)
	if err != nil {
		return err
	}
	env.Go("webhooks", serveWebhooks)
	if err := install(ctx, env); err != nil {
		return err
	}
	leader, err := newCandidate(env, o.Etcd)
	if err != nil {
		return err
	}
	server, err := newServer(env, config)
	if err != nil {
		return err
	}
	return serve(ctx, server, env, leader)
}

func newServer(env *Environment, config *genericapiserver.Config) (*genericapiserver.GenericAPIServer, error) {
	config.AddHealthzChecks(env.healthChecks...)
	server, err := config.Complete(env.HostInformers).New("tenantry", genericapiserver.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	server.ShutdownTimeout = requestDrainTimeout

	group := genericapiserver.NewDefaultAPIGroupInfo(v1alpha1.SchemeGroupVersion.Group, env.Scheme, metav1.ParameterCodec, env.Codecs)
	group.NegotiatedSerializer = withoutProtobuf{group.NegotiatedSerializer}
	group.VersionedResourcesStorageMap[v1alpha1.SchemeGroupVersion.Version] = env.storage
	if err := server.InstallAPIGroup(&group); err != nil {
		return nil, fmt.Errorf("installing the API: %w", err)
	}
	return server, nil
}

// serve runs the server with its background work. The leader's tasks stop first, so that another replica
// can take over; the other tasks stop last, because requests in flight may depend on them.
func serve(ctx context.Context, server *genericapiserver.GenericAPIServer, env *Environment, leader *candidate) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	tasksCtx, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer stopTasks()

	listening := make(chan struct{})
	err := server.AddPostStartHook("start-tenantry", func(hook genericapiserver.PostStartHookContext) error {
		env.HostInformers.Start(hook.Done())
		close(listening)
		return nil
	})
	if err != nil {
		return err
	}
	var background sync.WaitGroup
	onceListening := func(run func()) {
		background.Go(func() {
			defer stop()
			select {
			case <-listening:
				run()
			case <-ctx.Done():
			}
		})
	}
	var tasksErr, leaderErr error
	onceListening(func() { tasksErr = runTasks(tasksCtx, env.tasks) })
	onceListening(func() { leaderErr = leader.run(ctx) })

	serverErr := runUntilDrained(ctx, server)
	stop()
	stopTasks()
	background.Wait()
	return errors.Join(tasksErr, leaderErr, serverErr)
}

// runUntilDrained limits the wait for requests in flight: one that is stuck on an unreachable etcd would take a minute.
func runUntilDrained(ctx context.Context, server *genericapiserver.GenericAPIServer) error {
	prepared := server.PrepareRun()
	stopped := make(chan error, 1)
	go func() { stopped <- prepared.RunWithContext(ctx) }()
	select {
	case err := <-stopped:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-stopped:
		return err
	case <-time.After(requestDrainTimeout):
		klog.InfoS("Stopping with requests still in flight", "waited", requestDrainTimeout)
		return nil
	}
}
