package recovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/apis/tenancy/v1alpha1"
)

const (
	// ConfigMapName is the object in the server's namespace that mirrors the store's position.
	ConfigMapName = "tenantry-store"
	// HoldEntry is in that ConfigMap's data during a hold, and says why.
	HoldEntry = "hold"
	// ConfirmAnnotation, set to "true" on that ConfigMap, accepts the store as it is.
	ConfirmAnnotation = v1alpha1.GroupName + "/confirm-restore"
	// StateKey is where the position is kept under the etcd prefix.
	StateKey = "recovery"

	positionEntry = "position"
	contentsEntry = "contents"
)

// errOvertaken means that another replica, an admin or a restore got in between, and the check should be repeated.
var errOvertaken = errors.New("overtaken by a concurrent change")

// position places a store in the history of one installation.
type position struct {
	Identity string `json:"identity"`
	// Changes counts checkpoints. Unlike etcd's revision, it travels with a snapshot and stands still during a hold.
	Changes int64 `json:"changes"`
	Epoch   int64 `json:"epoch"`
}

// reaching returns p, moved up to other wherever that is ahead.
func (p position) reaching(other position) position {
	return position{Identity: cmp.Or(other.Identity, p.Identity), Changes: max(p.Changes, other.Changes), Epoch: max(p.Epoch, other.Epoch)}
}

// state is what the store says of itself.
type state struct {
	position
	// Used is false until the first checkpoint.
	Used bool `json:"used,omitempty"`
	Held bool `json:"held,omitempty"`

	revision int64
}

// mark is what the cluster says of the store. It is written after the state, and so is never ahead of a current store.
type mark struct {
	position
	// contents is the digest of the store at the checkpoint.
	contents  string
	hold      string
	confirmed bool

	meta metav1.ObjectMeta
}

func (g *Guard) readState(ctx context.Context) (read state, err error) {
	response, err := g.Etcd.Get(ctx, g.Prefix+StateKey)
	if err != nil {
		return read, fmt.Errorf("reading from etcd: %w", err)
	}
	if len(response.Kvs) == 0 {
		return read, nil
	}
	read.revision = response.Kvs[0].ModRevision
	return read, json.Unmarshal(response.Kvs[0].Value, &read)
}

func (g *Guard) writeState(ctx context.Context, next state) error {
	if next == g.state {
		return nil
	}
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	key := g.Prefix + StateKey
	response, err := g.Etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", g.state.revision)).Then(clientv3.OpPut(key, string(value))).Commit()
	if err != nil {
		return fmt.Errorf("writing to etcd: %w", err)
	}
	if !response.Succeeded {
		return errOvertaken
	}
	next.revision = response.Header.Revision
	g.state = next
	return nil
}

func (g *Guard) readMark(ctx context.Context) (mark, error) {
	object, err := g.Host.CoreV1().ConfigMaps(g.Namespace).Get(ctx, ConfigMapName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return mark{meta: metav1.ObjectMeta{Namespace: g.Namespace, Name: ConfigMapName}}, nil
	} else if err != nil {
		return mark{}, fmt.Errorf("reading ConfigMap %s: %w", ConfigMapName, err)
	}
	read := mark{
		contents: object.Data[contentsEntry], hold: object.Data[HoldEntry],
		confirmed: object.Annotations[ConfirmAnnotation] == "true", meta: object.ObjectMeta,
	}
	if err := json.Unmarshal([]byte(object.Data[positionEntry]), &read.position); err != nil {
		return read, fmt.Errorf("ConfigMap %s/%s is damaged; delete it if the store is current: %w", g.Namespace, ConfigMapName, err)
	}
	return read, nil
}

// writeMark also uses up any confirmation, so that one given in advance cannot end a later hold.
func (g *Guard) writeMark(ctx context.Context, at position, contents, hold string) error {
	encoded, err := json.Marshal(at)
	if err != nil {
		return err
	}
	object := &corev1.ConfigMap{ObjectMeta: *g.mark.meta.DeepCopy(), Data: map[string]string{positionEntry: string(encoded), contentsEntry: contents}}
	delete(object.Annotations, ConfirmAnnotation)
	if hold != "" {
		object.Data[HoldEntry] = hold
	}
	if client := g.Host.CoreV1().ConfigMaps(g.Namespace); object.ResourceVersion == "" {
		object, err = client.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = client.Update(ctx, object, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errOvertaken
	} else if err != nil {
		return fmt.Errorf("writing ConfigMap %s: %w", ConfigMapName, err)
	}
	g.mark = mark{position: at, contents: contents, hold: hold, meta: object.ObjectMeta}
	return nil
}
