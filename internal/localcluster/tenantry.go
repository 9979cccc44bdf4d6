package localcluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	// ServerNamespace is where the shipped manifests put Tenantry.
	ServerNamespace = "tenantry-system"
	// ServerUser is who Tenantry is to kube-apiserver.
	ServerUser = "system:serviceaccount:" + ServerNamespace + ":" + serverName

	serverName       = "tenantry"
	serverKubeconfig = "pki/tenantry.kubeconfig"
	apiServicePath   = "/apis/apiregistration.k8s.io/v1/apiservices/v1alpha1.tenancy.tenantry.dev"
	groupVersion     = "tenancy.tenantry.dev/v1alpha1"
	tenantsPath      = "/apis/" + groupVersion + "/tenants?limit=1"
)

// ports are those of an API listener, a relay, and the webhook listener behind it.
type ports struct{ api, webhook, relayed int }

func (c *ControlPlane) keptPorts(name string) (kept ports, err error) {
	if kept.api, err = keptPort(c.Dir(), name); err != nil {
		return kept, err
	}
	if kept.webhook, err = keptPort(c.Dir(), name+"-webhook"); err != nil {
		return kept, err
	}
	kept.relayed, err = keptPort(c.Dir(), name+"-relayed")
	return kept, err
}

// Tenantry is the checkout's bin/tenantry and its relay, as child processes behind a control plane's APIService.
type Tenantry struct {
	plane *ControlPlane
	// name is that of its log and its pid file.
	name      string
	namespace string
	// The built-in flags come after args and before flags.
	args, flags []string
	// service is where kube-apiserver calls: the server's own ports, or a balancer's.
	own, service   ports
	process, relay *process
	// ready is what a pod's readiness is to a Service.
	ready        atomic.Bool
	webhookCalls atomic.Int64
}

// StartTenantry applies the shipped manifests and starts the server under their ServiceAccount, with
// flags added on this and every later start. Stop the server before closing the control plane.
func (c *ControlPlane) StartTenantry(ctx context.Context, flags ...string) (*Tenantry, error) {
	service, err := c.prepareService(ctx)
	if err != nil {
		return nil, err
	}
	t := &Tenantry{plane: c, name: serverName, namespace: ServerNamespace, flags: flags, own: service, service: service}
	return t, t.Start(ctx)
}

// StartInstalled stands in for the pod of an installation that is already in the cluster, such as a Helm release.
// It applies nothing, but points the Service and the APIService at loopback. The server gets args, followed by
// the flags that set its kubeconfig, address, ports and data directory.
func (c *ControlPlane) StartInstalled(ctx context.Context, namespace, serviceAccount string, args ...string) (*Tenantry, error) {
	service, err := c.keptPorts(serverName)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.redirect(ctx, namespace, service.api), c.writeServerKubeconfig(ctx, namespace, serviceAccount)); err != nil {
		return nil, err
	}
	t := &Tenantry{plane: c, name: serverName, namespace: namespace, args: args, own: service, service: service}
	return t, t.Start(ctx)
}

// prepareService applies the shipped manifests, and returns the ports that they lead to.
func (c *ControlPlane) prepareService(ctx context.Context) (ports, error) {
	service, err := c.keptPorts(serverName)
	if err != nil {
		return service, err
	}
	if err := c.install(ctx, service.api); err != nil {
		return service, err
	}
	return service, c.writeServerKubeconfig(ctx, ServerNamespace, serverName)
}

func (c *ControlPlane) writeServerKubeconfig(ctx context.Context, namespace, serviceAccount string) error {
	config, err := c.ServiceAccountConfig(ctx, namespace, serviceAccount)
	if err != nil {
		return err
	}
	return WriteKubeconfig(c.path(serverKubeconfig), config)
}

// Start starts a stopped server, with extra flags for this run only, and waits until it is ready.
func (t *Tenantry) Start(ctx context.Context, extraFlags ...string) error {
	if err := t.Launch(extraFlags...); err != nil {
		return err
	}
	if err := t.WaitReady(ctx); err != nil {
		t.Kill()
		return err
	}
	return nil
}

// Launch is Start without the wait.
func (t *Tenantry) Launch(extraFlags ...string) error {
	if t.Running() {
		return errors.New(t.name + " is already running")
	}
	root, err := Root()
	if err != nil {
		return err
	}
	if !t.relay.running() {
		flags := []string{"--listen=" + t.WebhookAddress(), "--server=" + address(t.own.relayed)}
		if t.relay, err = startProcess(t.plane.Dir(), t.name+"-relay", filepath.Join(root, "bin", serverName+"-relay"), flags); err != nil {
			return err
		}
	}
	kubeconfig := t.plane.path(serverKubeconfig)
	flags := slices.Concat(t.args, []string{
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(t.own.api),
		"--webhook-port=" + strconv.Itoa(t.own.relayed),
		"--webhook-service-port=" + strconv.Itoa(t.service.webhook),
		"--data-dir=" + t.DataDir(),
	}, t.flags, extraFlags)
	t.ready.Store(false)
	t.process, err = startProcess(t.plane.Dir(), t.name, filepath.Join(root, "bin", serverName), flags)
	return err
}

// WaitReady waits until tenants can be listed through kube-apiserver, and discovery shows them.
func (t *Tenantry) WaitReady(ctx context.Context) error {
	return t.await(ctx, func(ctx context.Context) error {
		if err := t.plane.get(ctx, tenantsPath); err != nil {
			return err
		}
		return t.plane.discoversTenantry()
	})
}

// WaitDiscovered waits only for discovery, which needs no etcd.
func (t *Tenantry) WaitDiscovered(ctx context.Context) error {
	return t.await(ctx, func(ctx context.Context) error {
		if err := t.plane.get(ctx, "/apis/"+groupVersion); err != nil {
			return err
		}
		return t.plane.discoversTenantry()
	})
}

func (t *Tenantry) await(ctx context.Context, check func(context.Context) error) error {
	var nudged time.Time
	return t.process.await(ctx, func(ctx context.Context) error {
		if err := t.probe(ctx); err != nil {
			return err
		}
		t.ready.Store(true)
		err := check(ctx)
		if err != nil && time.Since(nudged) > 500*time.Millisecond {
			nudged = time.Now()
			return errors.Join(err, t.nudgeAPIService(ctx))
		}
		return err
	})
}

// probe asks a replica itself, since another one could answer through kube-apiserver.
func (t *Tenantry) probe(ctx context.Context) error {
	// The relay lets a handshake through once the server answers, and by then it listens on both of its ports.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", t.WebhookAddress())
	if err != nil {
		return err
	}
	if err := conn.Close(); err != nil || t.own == t.service {
		return err
	}
	_, err = t.Get(ctx, "/readyz")
	return err
}

// Direct returns config changed to reach this very process, past kube-apiserver and any balancer.
func (t *Tenantry) Direct(ctx context.Context, config *rest.Config) (*rest.Config, error) {
	raw, err := t.plane.client.CoreV1().RESTClient().Get().AbsPath(apiServicePath).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var apiService struct {
		Spec struct {
			CABundle []byte `json:"caBundle"`
		} `json:"spec"`
	}
	config = rest.CopyConfig(config)
	err = json.Unmarshal(raw, &apiService)
	config.Host, config.ServerName, config.CAData = "https://"+t.Address(), serverName+"."+t.namespace+".svc", apiService.Spec.CABundle
	return config, err
}

// Get reads a path such as /metrics or /healthz from this very process, as the admin. It returns the body of a refusal too.
func (t *Tenantry) Get(ctx context.Context, path string) (string, error) {
	config, err := t.Direct(ctx, t.plane.admin)
	if err != nil {
		return "", err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return "", err
	}
	body, err := client.CoreV1().RESTClient().Get().RequestURI(path).MaxRetries(0).DoRaw(ctx)
	return string(body), err
}

// nudgeAPIService makes kube-apiserver probe the server now. In a real cluster the pod's readiness
// does that; without it, probes of a server that was down back off to half a minute.
func (t *Tenantry) nudgeAPIService(ctx context.Context) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"localcluster.tenantry.dev/probed":%q}}}`, time.Now().Format(time.RFC3339Nano))
	return t.plane.patch(ctx, apiServicePath, patch)
}

// Stop sends SIGTERM and waits. It fails if the server does not exit cleanly; it is gone either way.
func (t *Tenantry) Stop() error {
	t.ready.Store(false)
	if err := errors.Join(t.process.stop(), t.relay.stop()); err != nil {
		return fmt.Errorf("stop tenantry: %w", err)
	}
	return nil
}

// Kill sends SIGKILL and waits.
func (t *Tenantry) Kill() {
	t.process.kill()
	t.relay.kill()
}

// Pause freezes the server, and not its relay: connections stay open and get no answer.
func (t *Tenantry) Pause() error { return t.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause. WaitReady tells when kube-apiserver has noticed.
func (t *Tenantry) Resume() error { return t.process.cmd.Process.Signal(syscall.SIGCONT) }

// Running reports whether the server's process exists, paused or not.
func (t *Tenantry) Running() bool { return t.process.running() }

// Exited is closed when the current process ends.
func (t *Tenantry) Exited() <-chan struct{} { return t.process.exited }

// PID is the current process's ID.
func (t *Tenantry) PID() int { return t.process.cmd.Process.Pid }

// RelayPID is the ID of the process in front of its webhooks.
func (t *Tenantry) RelayPID() int { return t.relay.cmd.Process.Pid }

// DataDir is the folder of the server's embedded etcd.
func (t *Tenantry) DataDir() string { return t.plane.path("tenantry-data") }

// LogPath is the file with the output of all of the server's runs.
func (t *Tenantry) LogPath() string { return t.plane.path(t.name + ".log") }

// Address is the host and port of the server's API listener.
func (t *Tenantry) Address() string { return address(t.own.api) }

// WebhookAddress is the host and port at which the relay takes webhook calls.
func (t *Tenantry) WebhookAddress() string { return address(t.own.webhook) }

// WebhookCalls counts the webhook calls that the balancer has sent to this replica.
func (t *Tenantry) WebhookCalls() int64 { return t.webhookCalls.Load() }
