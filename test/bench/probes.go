package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

// quietPeriod is longer than any delay with which Tenantry batches a write.
const quietPeriod = 3 * time.Second

// writers are everyone who writes because of a workspace.
var writers = []string{
	localcluster.AdminUser, localcluster.ServerUser,
	"system:serviceaccount:kube-system:service-account-controller",
	"system:serviceaccount:kube-system:root-ca-cert-publisher",
	"system:serviceaccount:kube-system:resourcequota-controller",
}

// writes counts the users' write requests to kube-apiserver, refused ones too, but for Leases and for those
// that only pass through to Tenantry.
func (c *cluster) writes(users ...string) (count int, err error) {
	for _, user := range users {
		events, err := c.plane.Writes(user)
		if err != nil {
			return 0, err
		}
		for _, event := range events {
			if ref := event.ObjectRef; ref != nil && ref.Resource != "leases" && ref.APIGroup != v1alpha1.GroupName {
				count++
			}
		}
	}
	return count, nil
}

func (c *cluster) writesOnceQuiet(ctx context.Context) (int, error) {
	return steady(ctx, func() (int, error) { return c.writes(writers...) })
}

// steady returns a count once it has stopped changing.
func steady(ctx context.Context, read func() (int, error)) (int, error) {
	last := -1
	err := wait.PollUntilContextCancel(ctx, quietPeriod, true, func(context.Context) (bool, error) {
		count, err := read()
		same := count == last
		last = count
		return same, err
	})
	return last, err
}

// memory sums a figure such as VmRSS over the server's process and its relay's, in MiB.
func (c *cluster) memory(figure string) (int, error) {
	sum := 0
	for _, pid := range []int{c.server.PID(), c.server.RelayPID()} {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return 0, err
		}
		_, after, _ := strings.Cut(string(content), figure+":")
		var kibibytes int
		if _, err = fmt.Sscan(after, &kibibytes); err != nil {
			return 0, err
		}
		sum += kibibytes
	}
	return sum / 1024, nil
}

// askServer reads a path, such as /metrics, from the server's own port.
func (c *cluster) askServer(ctx context.Context, path string, parameters ...string) ([]byte, error) {
	config := rest.CopyConfig(c.admin.config)
	config.Host, config.CAData, config.CAFile, config.Insecure = "https://"+c.server.Address(), nil, "", true
	direct, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	request := direct.CoreV1().RESTClient().Get().AbsPath(path)
	for pair := range slices.Chunk(parameters, 2) {
		request.Param(pair[0], pair[1])
	}
	return request.DoRaw(ctx)
}

// metric sums the server's series whose name and labels start with the prefix.
func (c *cluster) metric(ctx context.Context, prefix string) (int, error) {
	text, err := c.askServer(ctx, "/metrics")
	var sum float64
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) && err == nil {
			var value float64
			value, err = strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return int(sum), err
}

// kubectl runs stock kubectl as a client's user.
func (c *cluster) kubectl(ctx context.Context, who *client, stdin string, args ...string) error {
	root, err := localcluster.Root()
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(c.plane.Dir(), "bench.kubeconfig")
	if err := localcluster.WriteKubeconfig(kubeconfig, who.config); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, filepath.Join(root, "bin", "kubectl"), args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+filepath.Join(c.plane.Dir(), "kubectl-cache"),
		"PATH="+filepath.Join(root, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
	command.Stdin = strings.NewReader(stdin)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
