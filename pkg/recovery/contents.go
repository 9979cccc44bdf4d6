package recovery

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenantry/tenantry/pkg/store"
)

// edition is one version of an object's spec. A write to status makes no new one.
type edition struct {
	uid        types.UID
	generation int64
	deleting   bool
}

func editionOf(obj store.Object) edition {
	if obj == nil {
		return edition{}
	}
	return edition{uid: obj.GetUID(), generation: obj.GetGeneration(), deleting: obj.GetDeletionTimestamp() != nil}
}

// digester sums up what a store asks for. It lets a snapshot that was saved just before a checkpoint pass as current.
type digester struct {
	// hashes hold for one load of the mirror: after a restore, an edition can come again with another spec.
	loads  int64
	hashes map[edition][sha256.Size]byte
}

// digest returns "" for an empty store.
func (d *digester) digest(objects []store.Object, loads int64) (string, error) {
	if len(objects) == 0 {
		return "", nil
	}
	var sum [sha256.Size]byte
	hashes := make(map[edition][sha256.Size]byte, len(objects))
	for _, obj := range objects {
		key := editionOf(obj)
		hash, known := d.hashes[key]
		if !known || loads != d.loads {
			spec, err := json.Marshal(reflect.ValueOf(obj).Elem().FieldByName("Spec").Interface())
			if err != nil {
				return "", err
			}
			hash = sha256.Sum256(fmt.Appendln(spec, key))
		}
		hashes[key] = hash
		subtle.XORBytes(sum[:], sum[:], hash[:])
	}
	d.loads, d.hashes = loads, hashes
	return hex.EncodeToString(sum[:]), nil
}
