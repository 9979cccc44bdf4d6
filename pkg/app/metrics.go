package app

import (
	"context"

	"github.com/spf13/pflag"
)

type metricsFeature struct{}

func (*metricsFeature) addFlags(*pflag.FlagSet) {}

func (*metricsFeature) install(context.Context, *core) error { return nil }
