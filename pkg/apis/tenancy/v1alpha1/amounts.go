package v1alpha1

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Amounts holds a quantity of each resource, as in a ResourceQuota.
type Amounts corev1.ResourceList

// plainAmount rules out the digits and exponents that would take minutes to compute with, such as 1e-999999999.
var plainAmount = regexp.MustCompile(`^[-+]?[0-9.]{1,40}([a-zA-Z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

// ParseAmount reads a quantity that anyone may have written.
func ParseAmount(text string) (resource.Quantity, error) {
	if !plainAmount.MatchString(text) {
		return resource.Quantity{}, errors.New("must be a quantity such as 50, 500m or 8Gi, of at most 40 digits and an exponent of at most two")
	}
	return resource.ParseQuantity(text)
}

// MaxAmount is above any real total.
const MaxAmount = 1e18

// Storable caps what a cluster reports, where a pod may ask for any amount, so that Amounts can read it again.
func Storable(amount resource.Quantity) resource.Quantity {
	if amount.AsApproximateFloat64() > MaxAmount {
		return *resource.NewQuantity(MaxAmount, resource.DecimalSI)
	}
	return amount
}

// UnmarshalJSON takes strings and numbers, as a ResourceList does.
func (a *Amounts) UnmarshalJSON(data []byte) error {
	var texts map[corev1.ResourceName]json.RawMessage
	if err := json.Unmarshal(data, &texts); err != nil || texts == nil {
		return err
	}
	*a = make(Amounts, len(texts))
	for name, text := range texts {
		amount, err := ParseAmount(strings.Trim(string(text), `" `))
		if err != nil {
			return fmt.Errorf("the amount of %.100q: %w", name, err)
		}
		(*a)[name] = amount
	}
	return nil
}

// List returns the same map as the type that Kubernetes' libraries take.
func (a Amounts) List() corev1.ResourceList { return corev1.ResourceList(a) }
