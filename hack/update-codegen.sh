#!/usr/bin/env bash
# Regenerates deep copies, defaults, OpenAPI and the clients from the API types.
set -euo pipefail
cd "$(dirname "$0")/.."

module=github.com/tenantry/tenantry
api=$module/pkg/apis/tenancy/v1alpha1
out=pkg/generated

generate() {
	local tool=$1
	shift
	go tool "$tool" --go-header-file /dev/null "$@"
}

rm -rf $out pkg/apis/tenancy/v1alpha1/zz_generated.*

generate deepcopy-gen --output-file zz_generated.deepcopy.go $api
generate defaulter-gen --output-file zz_generated.defaults.go $api

libraries=(
	k8s.io/apimachinery/pkg/apis/meta/v1
	k8s.io/apimachinery/pkg/api/resource
	k8s.io/apimachinery/pkg/runtime
	k8s.io/apimachinery/pkg/version
	k8s.io/api/rbac/v1
)
generate openapi-gen --output-dir $out/openapi --output-pkg $module/$out/openapi \
	--output-file zz_generated.openapi.go --output-model-name-file zz_generated.model_name.go \
	--report-filename /dev/null "${libraries[@]/#/--readonly-pkg=}" "${libraries[@]}" $api

generate applyconfiguration-gen --output-dir $out/applyconfiguration --output-pkg $module/$out/applyconfiguration $api
generate client-gen --output-dir $out/clientset --output-pkg $module/$out/clientset --clientset-name versioned \
	--apply-configuration-package $module/$out/applyconfiguration --input-base $module/pkg/apis --input tenancy/v1alpha1
generate lister-gen --output-dir $out/listers --output-pkg $module/$out/listers $api
generate informer-gen --output-dir $out/informers --output-pkg $module/$out/informers \
	--versioned-clientset-package $module/$out/clientset/versioned --listers-package $module/$out/listers $api
