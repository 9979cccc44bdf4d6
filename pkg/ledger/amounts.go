package ledger

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Amounts holds a quantity of each resource. A missing one is zero. Once shared, it is never changed.
type Amounts = corev1.ResourceList

// Totals holds amounts by pool.
type Totals = map[string]Amounts

type quantity = resource.Quantity

// maxSteps keeps a headroom within an integer, however large the total.
const maxSteps = 1 << 30

var (
	countStep = resource.MustParse("1")
	cpuStep   = resource.MustParse("100m")
	byteStep  = resource.MustParse("128Mi")
)

// step is the smallest headroom that is of any use.
func step(name corev1.ResourceName) quantity {
	switch base := strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits."); {
	case base == "cpu":
		return cpuStep
	case base == "memory", base == "storage", base == "ephemeral-storage",
		strings.HasPrefix(base, corev1.ResourceHugePagesPrefix), strings.HasSuffix(base, "/requests.storage"):
		return byteStep
	default:
		return countStep
	}
}

func plus(a, b quantity) quantity {
	a = a.DeepCopy()
	a.Add(b)
	return a
}

func minus(a, b quantity) quantity {
	a = a.DeepCopy()
	a.Sub(b)
	return a
}

func times(a quantity, factor int64) quantity {
	a = a.DeepCopy()
	a.Mul(factor)
	return a
}

func less(a, b quantity) bool { return a.Cmp(b) < 0 }

func positive(a quantity) bool { return a.Sign() > 0 }

func most(a quantity, others ...quantity) quantity {
	for _, other := range others {
		if less(a, other) {
			a = other
		}
	}
	return a
}

func least(a, b quantity) quantity {
	if less(b, a) {
		return b
	}
	return a
}

// highest returns the largest amount of each resource, without zeros.
func highest(lists ...Amounts) Amounts {
	result := Amounts{}
	for _, list := range lists {
		for name, amount := range list {
			if less(result[name], amount) {
				result[name] = amount
			}
		}
	}
	return result
}

// Covers reports whether have is at least want in every resource.
func Covers(have, want Amounts) bool {
	for name, amount := range want {
		if less(have[name], amount) {
			return false
		}
	}
	return true
}

func sortedKeys[M ~map[K]V, K ~string, V comparable](m M) []K { return slices.Sorted(maps.Keys(m)) }

func poolsOf(totals Totals) []string { return slices.Sorted(maps.Keys(totals)) }

// Same reports whether two lists are equal, where a missing amount is zero.
func Same(a, b Amounts) bool { return Covers(a, b) && Covers(b, a) }
