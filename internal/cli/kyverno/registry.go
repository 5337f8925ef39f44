package kyverno

import (
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/signature"
)

const registryUsage = "Let policies contact image registries, with the credentials of the Docker configuration"

func registries(online bool) policy.Registries {
	return signature.New(signature.Options{Online: online, CacheTTL: signature.DefaultCacheTTL})
}
