package localcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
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

// Tenantry is the checkout's bin/tenantry, as a child process behind a control plane's APIService.
type Tenantry struct {
	plane             *ControlPlane
	program           string
	flags             []string
	port, webhookPort int
	process           *process
}

// StartTenantry applies the shipped manifests and starts the server under their ServiceAccount, with
// flags added on this and every later start. Stop the server before closing the control plane.
func (c *ControlPlane) StartTenantry(ctx context.Context, flags ...string) (*Tenantry, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	t := &Tenantry{plane: c, program: filepath.Join(root, "bin", serverName), flags: flags}
	if t.port, err = keptPort(c.Dir(), serverName); err != nil {
		return nil, err
	}
	if t.webhookPort, err = keptPort(c.Dir(), serverName+"-webhook"); err != nil {
		return nil, err
	}
	if err := c.install(ctx, filepath.Join(root, "artifacts", "deploy"), t.port); err != nil {
		return nil, err
	}
	config, err := c.ServiceAccountConfig(ctx, ServerNamespace, serverName)
	if err != nil {
		return nil, err
	}
	if err := WriteKubeconfig(c.path(serverKubeconfig), config); err != nil {
		return nil, err
	}
	if err := t.Start(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Start starts a stopped server, with extra flags for this run only, and waits until it is ready.
func (t *Tenantry) Start(ctx context.Context, extraFlags ...string) (err error) {
	if t.Running() {
		return errors.New("tenantry is already running")
	}
	kubeconfig := t.plane.path(serverKubeconfig)
	flags := slices.Concat([]string{
		"--kubeconfig=" + kubeconfig,
		"--authentication-kubeconfig=" + kubeconfig,
		"--authorization-kubeconfig=" + kubeconfig,
		"--bind-address=" + loopback,
		"--secure-port=" + strconv.Itoa(t.port),
		"--webhook-port=" + strconv.Itoa(t.webhookPort),
		"--webhook-service-port=" + strconv.Itoa(t.webhookPort),
		"--data-dir=" + t.DataDir(),
	}, t.flags, extraFlags)
	if t.process, err = startProcess(t.plane.Dir(), serverName, t.program, flags); err != nil {
		return err
	}
	if err := t.WaitReady(ctx); err != nil {
		t.Kill()
		return err
	}
	return nil
}

// WaitReady waits until tenants can be listed through kube-apiserver, and discovery shows them.
func (t *Tenantry) WaitReady(ctx context.Context) error {
	var nudged time.Time
	return t.process.await(ctx, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.Address())
		if err != nil {
			return err
		}
		_ = conn.Close()
		if err = t.plane.get(ctx, tenantsPath); err == nil {
			err = t.plane.discoversTenantry()
		}
		if err != nil && time.Since(nudged) > 500*time.Millisecond {
			nudged = time.Now()
			return errors.Join(err, t.nudgeAPIService(ctx))
		}
		return err
	})
}

// nudgeAPIService makes kube-apiserver probe the server now. In a real cluster the pod's readiness
// does that; without it, probes of a server that was down back off to half a minute.
func (t *Tenantry) nudgeAPIService(ctx context.Context) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"localcluster.tenantry.dev/probed":%q}}}`, time.Now().Format(time.RFC3339Nano))
	return t.plane.client.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath(apiServicePath).Body(patch).Do(ctx).Error()
}

// Stop sends SIGTERM and waits. It fails if the server does not exit cleanly; it is gone either way.
func (t *Tenantry) Stop() error {
	if err := t.process.stop(); err != nil {
		return fmt.Errorf("stop tenantry: %w", err)
	}
	return nil
}

// Kill sends SIGKILL and waits.
func (t *Tenantry) Kill() { t.process.kill() }

// Pause freezes the server: connections stay open and get no answer.
func (t *Tenantry) Pause() error { return t.process.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume undoes Pause. WaitReady tells when kube-apiserver has noticed.
func (t *Tenantry) Resume() error { return t.process.cmd.Process.Signal(syscall.SIGCONT) }

// Running reports whether the server's process exists, paused or not.
func (t *Tenantry) Running() bool { return t.process.running() }

// Exited is closed when the current process ends.
func (t *Tenantry) Exited() <-chan struct{} { return t.process.exited }

// PID is the current process's ID.
func (t *Tenantry) PID() int { return t.process.cmd.Process.Pid }

// DataDir is the folder of the server's embedded etcd.
func (t *Tenantry) DataDir() string { return t.plane.path("tenantry-data") }

// LogPath is the file with the output of all of the server's runs.
func (t *Tenantry) LogPath() string { return t.plane.path(serverName + ".log") }

// Address is the host and port of the server's API listener.
func (t *Tenantry) Address() string { return address(t.port) }

// WebhookAddress is the host and port of the server's webhook listener.
func (t *Tenantry) WebhookAddress() string { return address(t.webhookPort) }
