# What --version prints: the tag, or else the commit.
VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.0.0-g$$(git describe --always --dirty --exclude '*' 2>/dev/null || echo unknown))
# The default is what the chart in this checkout runs.
IMAGE ?= tenantry:dev
# Each further platform compiles everything again.
IMAGE_PLATFORMS ?= linux/$(shell go env GOARCH)
PLATFORMS ?= $(shell go env GOOS)/$(shell go env GOARCH)
DIST ?= dist

RELEASE = go -C hack/release run . -root "$(CURDIR)" -out "$(abspath $(DIST))" -version "$(VERSION)"

.PHONY: image push dist test-release

image:
	$(RELEASE) -platforms "$(IMAGE_PLATFORMS)" image "$(IMAGE)"

push:
	$(RELEASE) -platforms "$(IMAGE_PLATFORMS)" push "$(IMAGE)"

dist:
	go run ./hack/install .cache/helm
	.cache/helm package artifacts/chart --destination "$(DIST)" --version "$(VERSION:v%=%)" --app-version "$(VERSION)"
	$(RELEASE) -platforms "$(PLATFORMS)" dist "tenantry-$(VERSION:v%=%).tgz"

test-release:
	go -C hack/release test -count=1 $(TEST_ARGS) ./...
