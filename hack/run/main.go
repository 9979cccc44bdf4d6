// Command run keeps a local cluster with Tenantry up until it is interrupted.
// Arguments after "--" are flags for the server. MEMBERS in the environment asks for that many member clusters.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/tenantry/tenantry/internal/localcluster"
)

// maxMembers catches a slip of the finger: each member takes about 400 MiB.
const maxMembers = 10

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
	members, err := strconv.Atoi(cmp.Or(os.Getenv("MEMBERS"), "0"))
	if err != nil || members < 0 || members > maxMembers {
		return fmt.Errorf("MEMBERS is %q, but must be a number from 0 to %d", os.Getenv("MEMBERS"), maxMembers)
	}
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
	defer server.Kill()
	for i := range members {
		name := fmt.Sprint("edge-", i+1)
		kubeconfig := filepath.Join(plane.Dir(), name+".kubeconfig")
		fmt.Printf("Starting member cluster %s, with its admin's kubeconfig in %s\n", name, kubeconfig)
		member, err := localcluster.StartControlPlane(ctx, localcluster.Options{Dir: filepath.Join(plane.Dir(), name)})
		if err != nil {
			return unlessInterrupted(ctx, err)
		}
		defer member.Close()
		if err := errors.Join(localcluster.WriteKubeconfig(kubeconfig, member.AdminConfig()), plane.RegisterMember(ctx, name, member)); err != nil {
			return unlessInterrupted(ctx, err)
		}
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
