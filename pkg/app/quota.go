package app

import (
	"context"

	"github.com/spf13/pflag"
)

type quotaFeature struct{}

func (*quotaFeature) addFlags(*pflag.FlagSet) {}

func (*quotaFeature) install(context.Context, *core) error { return nil }
