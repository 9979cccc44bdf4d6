package app

import (
	"context"

	"github.com/spf13/pflag"
)

type placementFeature struct{}

func (*placementFeature) addFlags(*pflag.FlagSet) {}

func (*placementFeature) install(context.Context, *core) error { return nil }
