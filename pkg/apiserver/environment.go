package apiserver

import (
	"context"
	"fmt"
	"net/http"

	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	clientrest "k8s.io/client-go/rest"
)

// Environment is what the server offers to the code that it hosts. Its methods may be called only during installation.
type Environment struct {
	// Namespace is the server's own.
	Namespace string
	// HostConfig reaches the cluster, with no client-side rate limit.
	HostConfig *clientrest.Config
	// Host speaks protobuf.
	Host        kubernetes.Interface
	HostDynamic dynamic.Interface
	// HostInformers is started after installation. Its objects have no managedFields.
	HostInformers informers.SharedInformerFactory
	// Loopback reaches this server with every right.
	Loopback *clientrest.Config
	// Authorizer asks the cluster.
	Authorizer authorizer.Authorizer
	Scheme     *runtime.Scheme
	Codecs     serializer.CodecFactory
	Etcd       *etcdkubernetes.Client
	EtcdPrefix string
	// Webhooks is served on a listener of its own, without authentication.
	Webhooks           *http.ServeMux
	WebhookServicePort int32
	// WebhookCertificates are shown on that listener to callers that ask for their names.
	WebhookCertificates []dynamiccertificates.SNICertKeyContentProvider
	// CABundle verifies both listeners.
	CABundle dynamiccertificates.CAContentProvider

	storage      map[string]rest.Storage
	tasks        []task
	leaderTasks  []task
	healthChecks []healthz.HealthChecker
}

// Serve adds a resource, such as "tenants" or "tenants/status", to the API.
func (e *Environment) Serve(resource string, storage rest.Storage) {
	e.storage[resource] = storage
}

// Go runs a function on every replica, from when the server listens until its requests have drained.
// etcd stays open until the function returns. An error stops the server.
func (e *Environment) Go(name string, run func(ctx context.Context) error) {
	e.tasks = append(e.tasks, task{name, run})
}

// WhileLeading runs a function each time this replica becomes the leader, and cancels it when that ends.
// An error before the cancellation stops the server.
func (e *Environment) WhileLeading(name string, run func(ctx context.Context) error) {
	e.leaderTasks = append(e.leaderTasks, task{name, run})
}

// AddHealthCheck adds a check to /healthz. It stays out of /readyz and /livez, because an unready
// or restarting server holds up namespace deletion in the whole cluster.
func (e *Environment) AddHealthCheck(name string, check func() error) {
	e.healthChecks = append(e.healthChecks, healthz.NamedCheck(name, func(*http.Request) error { return check() }))
}

type task struct {
	name string
	run  func(ctx context.Context) error
}

// runTasks runs the tasks until ctx ends or one fails, and then waits for all of them.
func runTasks(ctx context.Context, tasks []task) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range tasks {
		group.Go(func() error {
			if err := task.run(ctx); err != nil && ctx.Err() == nil {
				return fmt.Errorf("%s: %w", task.name, err)
			}
			return nil
		})
	}
	<-ctx.Done()
	return group.Wait()
}
