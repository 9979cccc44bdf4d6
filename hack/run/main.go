// Command run keeps a local cluster with Tenantry up until it is interrupted.
// Arguments after "--" are flags for the server.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/tenantry/tenantry/internal/localcluster"
)

func main() {
	dir := flag.String("dir", ".run", "folder for the cluster's state and logs")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *dir, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, dir string, serverFlags []string) error {
	root, err := localcluster.Root()
	if err != nil {
		return err
	}
	fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager")
	plane, err := localcluster.StartControlPlane(ctx, localcluster.Options{Dir: dir})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	defer plane.Close()

	fmt.Println("Starting Tenantry")
	server, err := plane.StartTenantry(ctx, serverFlags...)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	fmt.Printf(`
Tenantry is ready. In another terminal:

  export KUBECONFIG=%s
  export PATH=%s:"$PATH"
  kubectl apply -f %s
  kubectl get tenants,workspaces

State and logs are in %s. Ctrl-C stops everything and keeps them.
`, shellQuote(plane.KubeconfigPath()), shellQuote(filepath.Join(root, "bin")),
		shellQuote(filepath.Join(root, "artifacts", "examples")), plane.Dir())

	select {
	case <-server.Exited():
		fmt.Printf("Tenantry has stopped; see %s.\nThe cluster stays up. Ctrl-C and `make run` bring both back.\n", server.LogPath())
		<-ctx.Done()
	case <-ctx.Done():
	}
	fmt.Println("Stopping")
	return server.Stop()
}

func unlessInterrupted(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// shellQuote makes a path safe to paste into a shell, and leaves a plain one as it is.
func shellQuote(path string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	if strings.Trim(path, plain) == "" {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
