package app

import (
	"context"

	"github.com/spf13/pflag"
)

type guardrailsFeature struct{}

func (*guardrailsFeature) addFlags(*pflag.FlagSet) {}

func (*guardrailsFeature) install(context.Context, *core) error { return nil }
