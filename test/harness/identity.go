package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/tenantry/tenantry/internal/localcluster"
	"github.com/tenantry/tenantry/pkg/generated/clientset/versioned"
)

// Identity is someone with their own credentials, and unthrottled clients that use them.
type Identity struct {
	// Name is the user name that kube-apiserver sees.
	Name       string
	Config     *rest.Config
	Kubeconfig string
	Kube       kubernetes.Interface
	Dynamic    dynamic.Interface
	Tenantry   versioned.Interface
}

// Admin is the shared cluster's admin.
func Admin() *Identity { return shared.admin }

// As returns a user with a client certificate, who has no rights until someone grants them.
// It panics if the machine cannot make a key or write a file.
func As(user string, groups ...string) *Identity {
	config, err := shared.plane.UserConfig(user, groups...)
	if err != nil {
		panic(err)
	}
	identity, err := newIdentity(user, config)
	if err != nil {
		panic(err)
	}
	return identity
}

// AsServiceAccount returns a ServiceAccount with a token. It creates the account, but not its namespace, if need be.
func AsServiceAccount(t testing.TB, namespace, name string) *Identity {
	t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := Admin().Kube.CoreV1().ServiceAccounts(namespace).Create(t.Context(), account, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	config, err := shared.plane.ServiceAccountConfig(t.Context(), namespace, name)
	require.NoError(t, err)
	return For(t, "system:serviceaccount:"+namespace+":"+name, config)
}

// For returns an identity for any credentials, such as the AdminConfig of a BarePlane.
func For(t testing.TB, name string, config *rest.Config) *Identity {
	t.Helper()
	identity, err := newIdentity(name, config)
	require.NoError(t, err)
	return identity
}

func newIdentity(name string, config *rest.Config) (*Identity, error) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	i := &Identity{Name: name, Config: config, Kubeconfig: filepath.Join(shared.plane.Dir(), "pki", Name("user")+".kubeconfig")}
	if i.Kube, err = kubernetes.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if i.Dynamic, err = dynamic.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	if i.Tenantry, err = versioned.NewForConfigAndClient(config, client); err != nil {
		return nil, err
	}
	return i, localcluster.WriteKubeconfig(i.Kubeconfig, config)
}

// Command prepares a program to run as this identity, with the checkout's bin folder first on its PATH.
func (i *Identity) Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(),
		"KUBECONFIG="+i.Kubeconfig,
		"KUBECACHEDIR="+filepath.Join(shared.plane.Dir(), "kubectl-cache"),
		"KUBERC=off",
		"PATH="+Path("bin")+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	return cmd
}

// Kubectl runs stock kubectl as this identity, and returns its standard output and error together.
// An error includes that text too. It may be used in a test's clean-up.
func (i *Identity) Kubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*Timeout)
	defer cancel()
	cmd := i.Command(ctx, Path("bin/kubectl"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// MustKubectl is Kubectl for a command that has to succeed.
func (i *Identity) MustKubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	output, err := i.Kubectl(t, stdin, args...)
	require.NoError(t, err)
	return output
}
