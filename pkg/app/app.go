// Package app assembles Tenantry's registries, controllers and webhooks on top of the API server.
package app

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tenantry/tenantry/pkg/apiserver"
)

// Options configure the whole program.
type Options struct {
	*apiserver.Options
}

// NewOptions returns the defaults.
func NewOptions() *Options {
	return &Options{Options: apiserver.NewOptions()}
}

// AddFlags registers a flag for each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.Options.AddFlags(flags)
}

// Run serves until ctx ends.
func Run(ctx context.Context, o *Options) error {
	return apiserver.Run(ctx, o.Options, o.install)
}

func (o *Options) install(context.Context, *apiserver.Environment) error {
	return nil
}
