package render

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	epochKey  = "epoch"
	keyLength = 8
)

// Stamp holds the generations that a plan came from. They are keyed by UID, so that a source that was deleted and
// made again starts afresh.
type Stamp map[string]int64

func sourceKey(source metav1.Object) string {
	uid := string(source.GetUID())
	return uid[:min(len(uid), keyLength)]
}

func (s Stamp) add(source metav1.Object, expiredThrough *metav1.Time) {
	s[sourceKey(source)] = source.GetGeneration()
	if expiredThrough != nil {
		s[sourceKey(source)+expiredSuffix] = expiredThrough.Unix()
	}
}

// An expiry changes who has access with no new generation.
const expiredSuffix = "-expired"

// ParseStamp reads the text of a stamp, and skips what it cannot read.
func ParseStamp(text string) Stamp {
	stamp := Stamp{}
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		if generation, err := strconv.ParseInt(value, 10, 64); err == nil {
			stamp[key] = generation
		}
	}
	return stamp
}

func (s Stamp) String() string {
	entries := make([]string, 0, len(s))
	for _, key := range slices.Sorted(maps.Keys(s)) {
		entries = append(entries, key+"="+strconv.FormatInt(s[key], 10))
	}
	return strings.Join(entries, ",")
}

// Has reports whether the stamp came from the source's current generation or a later one.
func (s Stamp) Has(source metav1.Object) bool { return s[sourceKey(source)] >= source.GetGeneration() }

// OlderThan reports whether other has seen a later state of any source that both came from.
func (s Stamp) OlderThan(other Stamp) bool {
	if s[epochKey] != other[epochKey] {
		// An epoch belongs to one store. After that store is lost, the two share no source.
		return s[epochKey] < other[epochKey] && s.sharesSourceWith(other)
	}
	for key, generation := range other {
		if _, shared := s[strings.TrimSuffix(key, expiredSuffix)]; shared && s[key] < generation {
			return true
		}
	}
	return false
}

func (s Stamp) sharesSourceWith(other Stamp) bool {
	for key := range s {
		if _, shared := other[key]; shared && key != epochKey {
			return true
		}
	}
	return false
}
