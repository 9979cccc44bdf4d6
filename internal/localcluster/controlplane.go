// Package localcluster runs a real Kubernetes control plane on loopback, bare or with Tenantry on top.
// It has no nodes, so pods are admitted and stored but never run.
//
// The methods that start and stop things are not safe for concurrent use on one value.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localcluster/programs"
)

// Options configure a control plane.
type Options struct {
	// Dir holds all state and logs. Starting again in the same folder brings the same cluster back.
	Dir string
	// NoFsync makes the cluster's etcd faster, and unsafe against a crash of the machine.
	NoFsync bool
	// AuditWrites records write requests, for ControlPlane.Writes.
	AuditWrites bool
	// APIServerFlags and ControllerManagerFlags come after the built-in flags.
	APIServerFlags, ControllerManagerFlags []string
}

// ControlPlane is etcd, kube-apiserver and kube-controller-manager.
type ControlPlane struct {
	options Options
	lock    *flock.Flock
	port    int
	ca      *authority
	admin   *rest.Config
	client  kubernetes.Interface

	etcd                         *Etcd
	apiServer, controllerManager *process
}

// StartControlPlane returns once the cluster is usable. ctx bounds the start only; Close ends the cluster.
func StartControlPlane(ctx context.Context, options Options) (_ *ControlPlane, err error) {
	if options.Dir == "" {
		return nil, errors.New("a local cluster needs a folder for its state")
	}
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	c := &ControlPlane{options: options, lock: flock.New(filepath.Join(options.Dir, "lock"))}
	if locked, err := c.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("a cluster is already running in %s; stop it, or use another folder", options.Dir)
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if c.port, err = keptPort(options.Dir, "kube-apiserver"); err != nil {
		return nil, err
	}
	if err := c.writeCredentials(); err != nil {
		return nil, err
	}
	if c.client, err = kubernetes.NewForConfig(c.admin); err != nil {
		return nil, err
	}
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// Dir is the absolute path of the folder with the cluster's state and logs.
func (c *ControlPlane) Dir() string { return c.options.Dir }

func (c *ControlPlane) path(name string) string { return filepath.Join(c.options.Dir, name) }

// Start starts whatever part of the control plane is not running, at its earlier address.
func (c *ControlPlane) Start(ctx context.Context) (err error) {
	if c.etcd == nil {
		if c.etcd, err = StartEtcd(ctx, c.Dir(), c.options.NoFsync); err != nil {
			return err
		}
	}
	if !c.apiServer.running() {
		if err := c.startAPIServer(ctx); err != nil {
			return err
		}
	}
	if !c.controllerManager.running() {
		if c.controllerManager, err = c.startProgram(ctx, "kube-controller-manager", c.controllerManagerFlags()); err != nil {
			return err
		}
	}
	return c.controllerManager.await(ctx, c.controllersHaveRun)
}

// StopAPIServer ends kube-apiserver alone, until Start.
func (c *ControlPlane) StopAPIServer() { c.apiServer.kill() }

// StopControllerManager ends kube-controller-manager alone, until Start.
func (c *ControlPlane) StopControllerManager() { c.controllerManager.kill() }

// Stop ends the whole control plane, until Start. The Kubernetes programs are killed: they hold
// no state, and kube-apiserver would wait a minute for open watches.
func (c *ControlPlane) Stop() {
	c.StopControllerManager()
	c.StopAPIServer()
	if c.etcd != nil {
		c.etcd.Stop()
		c.etcd = nil
	}
}

// Close stops the control plane for good and releases its folder.
func (c *ControlPlane) Close() {
	c.Stop()
	_ = c.lock.Close()
}

func (c *ControlPlane) startProgram(ctx context.Context, name string, flags []string) (*process, error) {
	program, err := programs.Kubernetes.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	return startProcess(c.Dir(), name, program, flags)
}

func (c *ControlPlane) startAPIServer(ctx context.Context) error {
	flags := c.apiServerFlags()
	if c.options.AuditWrites {
		auditFlags, err := c.prepareAudit()
		if err != nil {
			return err
		}
		flags = append(flags, auditFlags...)
	}
	var err error
	if c.apiServer, err = c.startProgram(ctx, "kube-apiserver", append(flags, c.options.APIServerFlags...)); err != nil {
		return err
	}
	return c.apiServer.await(ctx, func(ctx context.Context) error { return c.get(ctx, "/readyz") })
}

// get makes one attempt: the client's own retries would wait for whole seconds.
func (c *ControlPlane) get(ctx context.Context, path string) error {
	return c.client.CoreV1().RESTClient().Get().RequestURI(path).MaxRetries(0).Do(ctx).Error()
}

func (c *ControlPlane) apiServerFlags() []string {
	return []string{
		"--etcd-servers=" + c.etcd.URL,
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(c.port),
		// Endpoints may not hold a loopback address.
		"--advertise-address=" + loopback,
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--allow-privileged=true",
		"--authorization-mode=RBAC",
		"--tls-cert-file=" + c.path(servingPair+".crt"),
		"--tls-private-key-file=" + c.path(servingPair+".key"),
		"--client-ca-file=" + c.path(clusterCA+".crt"),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + c.path(tokenKey),
		"--service-account-signing-key-file=" + c.path(tokenKey),
		"--proxy-client-cert-file=" + c.path(frontProxyPair+".crt"),
		"--proxy-client-key-file=" + c.path(frontProxyPair+".key"),
		"--requestheader-client-ca-file=" + c.path(frontProxyCA+".crt"),
		"--requestheader-allowed-names=" + frontProxyUser,
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}
}

func (c *ControlPlane) controllerManagerFlags() []string {
	return append([]string{
		"--kubeconfig=" + c.path(controllerManagerKubeconfig),
		"--secure-port=0",
		"--leader-elect=false",
		"--use-service-account-credentials=true",
		"--service-account-private-key-file=" + c.path(tokenKey),
		"--root-ca-file=" + c.path(clusterCA+".crt"),
		"--cluster-signing-cert-file=" + c.path(clusterCA+".crt"),
		"--cluster-signing-key-file=" + c.path(clusterCA+".key"),
		// By default it creates a folder under /usr.
		"--flex-volume-plugin-dir=" + c.path("volume-plugins"),
	}, c.options.ControllerManagerFlags...)
}
