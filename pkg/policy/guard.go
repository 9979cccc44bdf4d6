package policy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/tenantry/tenantry/pkg/admission"
	"github.com/tenantry/tenantry/pkg/apis/tenancy/validation"
	"github.com/tenantry/tenantry/pkg/provision"
	"github.com/tenantry/tenantry/pkg/status"
)

// ReasonNotInForce is a workspace's reason while the cluster does not enforce the policies.
const ReasonNotInForce = "GuardrailsNotInForce"

const (
	component  = "guardrails"
	probeName  = "probe"
	probeLabel = keyPrefix + "probe"

	probeTimeout = 10 * time.Second
	// kube-apiserver takes up new policies once a second. For this long the gate waits, and then it fails at once.
	patience                       = 10 * time.Second
	eagerInterval, patientInterval = 100 * time.Millisecond, 2 * time.Second
)

// Guard puts the policies into one cluster, host or member, and holds back access until they are enforced.
type Guard struct {
	// Keeper writes the policies. Run it on the leader.
	Keeper *admission.Keeper

	client kubernetes.Interface
	server atomic.Pointer[string]
	// doubt is why the policies are not known to be in force, or nil once they are.
	doubt   atomic.Pointer[error]
	settled chan struct{}
}

// NewGuard returns a guard that also keeps the webhooks, if any. A member cluster has no way to call them.
func NewGuard(client kubernetes.Interface, webhooks func() []*registrationv1.MutatingWebhookConfiguration) *Guard {
	g := &Guard{client: client, settled: make(chan struct{})}
	g.doubt.Store(new(errors.New("they have not been tried yet")))
	g.Keeper = admission.NewKeeper(client, component, func(ctx context.Context) (admission.Objects, error) {
		objects, err := g.want(ctx)
		if webhooks != nil {
			objects.Webhooks = webhooks()
		}
		return objects, err
	})
	return g
}

// want ends with a probe that quotes the state of the other objects. kube-apiserver learns of policies, and of
// bindings, in the order of their writes, so once it enforces the probe it enforces that state.
func (g *Guard) want(ctx context.Context) (admission.Objects, error) {
	if g.server.Load() == nil {
		server, err := admission.UserName(ctx, g.client)
		if err != nil {
			return admission.Objects{}, err
		}
		g.server.Store(&server)
	}
	objects := Policies(*g.server.Load())
	state, err := g.state(ctx)
	definition{
		name: probeName, match: clusterScoped(onCreate, registrationv1.GroupName, "mutatingwebhookconfigurations"),
		bindings: []binding{{objects: &metav1.LabelSelector{MatchLabels: map[string]string{probeLabel: state}}}},
		admit:    "false", summary: probeAnswer(state),
	}.addTo(&objects)
	return objects, err
}

func probeAnswer(state string) string { return "the guardrails are in force as of " + state }

// state identifies the stored policies and bindings, but for the probe.
func (g *Guard) state(ctx context.Context) (string, error) {
	group, options := g.client.AdmissionregistrationV1(), metav1.ListOptions{LabelSelector: g.Keeper.Selector()}
	policies, policiesErr := group.ValidatingAdmissionPolicies().List(ctx, options)
	bindings, bindingsErr := group.ValidatingAdmissionPolicyBindings().List(ctx, options)
	if err := errors.Join(policiesErr, bindingsErr); err != nil {
		return "", err
	}
	var text []byte
	add := func(item runtime.Object) error {
		if obj := item.(metav1.Object); obj.GetName() != validation.ReservedNamePrefix+probeName {
			text = fmt.Appendln(text, obj.GetUID(), obj.GetGeneration())
		}
		return nil
	}
	err := errors.Join(meta.EachListItem(policies, add), meta.EachListItem(bindings, add))
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8]), err
}

// probe makes a dry run of a kind that no webhook can intercept, and expects the probe's refusal.
func (g *Guard) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	state, err := g.state(ctx)
	if err != nil {
		return err
	}
	bait := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{
		Name: validation.ReservedNamePrefix + probeName, Labels: map[string]string{probeLabel: state},
	}}
	_, err = g.client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, bait, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil:
		return errors.New("kube-apiserver admitted a request that they refuse; check that its ValidatingAdmissionPolicy plugin is on")
	case strings.Contains(err.Error(), probeAnswer(state)):
		return nil
	default:
		return err
	}
}

// Prove opens the gate once the cluster enforces the policies, and then returns. Run it once, on each replica.
func (g *Guard) Prove(ctx context.Context) error {
	proven := g.probeUntilProven(ctx, eagerInterval, time.After(patience))
	close(g.settled)
	if !proven {
		g.probeUntilProven(ctx, patientInterval, nil)
	}
	return nil
}

func (g *Guard) probeUntilProven(ctx context.Context, interval time.Duration, giveUp <-chan time.Time) bool {
	for ctx.Err() == nil {
		err := g.probe(ctx)
		if err == nil {
			g.doubt.Store(nil)
			return true
		}
		g.doubt.Store(&err)
		select {
		case <-time.After(interval):
		case <-giveUp:
			return false
		case <-ctx.Done():
		}
	}
	return false
}

// Gate is a provision.Gate. Once open, it stays open and makes no call.
func (g *Guard) Gate(ctx context.Context, _ provision.Target) error {
	select {
	case <-g.settled:
	case <-ctx.Done():
	}
	if doubt := g.doubt.Load(); doubt != nil {
		return status.Problemf(ReasonNotInForce, "waiting for the cluster to enforce Tenantry's admission policies: %v", *doubt)
	}
	return nil
}
