package app

import (
	"context"

	"github.com/spf13/pflag"
)

type identityFeature struct{}

func (*identityFeature) addFlags(*pflag.FlagSet) {}

func (*identityFeature) install(context.Context, *core) error { return nil }
