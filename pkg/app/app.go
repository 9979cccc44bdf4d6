// Package app assembles Tenantry's registries, controllers and webhooks on top of the API server.
package app

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tenantry/tenantry/pkg/apiserver"
)

// feature is a part of the product that builds on the core. Each has a file of its own in this package.
type feature interface {
	addFlags(flags *pflag.FlagSet)
	// install runs before anything is served or started.
	install(ctx context.Context, core *core) error
}

// Options configure the whole program.
type Options struct {
	server   *apiserver.Options
	features []feature
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	return &Options{server: apiserver.NewOptions(), features: []feature{
		&recoveryFeature{}, &guardrailsFeature{}, &quotaFeature{}, &identityFeature{}, &placementFeature{}, &metricsFeature{},
	}}
}

// AddFlags registers a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.server.AddFlags(flags)
	for _, feature := range o.features {
		feature.addFlags(flags)
	}
}

// Run serves until ctx ends.
func Run(ctx context.Context, o *Options) error {
	return apiserver.Run(ctx, o.server, func(ctx context.Context, env *apiserver.Environment) error {
		core, err := newCore(env)
		if err != nil {
			return err
		}
		for _, feature := range o.features {
			if err := feature.install(ctx, core); err != nil {
				return err
			}
		}
		core.serve()
		return nil
	})
}
