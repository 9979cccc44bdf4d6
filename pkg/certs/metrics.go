package certs

import (
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var expiry = metrics.NewGauge(&metrics.GaugeOpts{
	Name:           "tenantry_certificate_expiration_timestamp_seconds",
	Help:           "When the serving certificate in use expires, in Unix time.",
	StabilityLevel: metrics.ALPHA,
})

func init() { legacyregistry.MustRegister(expiry) }

func recordExpiry(cert []byte) error {
	chain, err := certutil.ParseCertsPEM(cert)
	if err != nil {
		return err
	}
	expiry.Set(float64(chain[0].NotAfter.Unix()))
	return nil
}
