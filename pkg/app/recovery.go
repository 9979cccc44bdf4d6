package app

import (
	"context"

	"github.com/spf13/pflag"
)

type recoveryFeature struct{}

func (*recoveryFeature) addFlags(*pflag.FlagSet) {}

func (*recoveryFeature) install(context.Context, *core) error { return nil }
