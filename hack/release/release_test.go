package main

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	checkout    = "../.."
	testVersion = "v0.9.8-test"
)

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s %s\n%s", program, args, out)
	return string(out)
}

func makeArgs(target, dist string, variables ...string) []string {
	return append([]string{"-C", checkout, target, "DIST=" + dist, "VERSION=" + testVersion,
		"PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH, "IMAGE_PLATFORMS=linux/" + runtime.GOARCH}, variables...)
}

func TestImageRunsTheServerAsNonRoot(t *testing.T) {
	dist, root := t.TempDir(), t.TempDir()
	output(t, "make", makeArgs("image", dist)...)
	tag, err := name.NewTag("tenantry:dev")
	require.NoError(t, err)
	image, err := tarball.ImageFromPath(filepath.Join(dist, "tenantry-image_"+runtime.GOARCH+".tar"), &tag)
	require.NoError(t, err)
	require.NoError(t, validate.Image(image))
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "65532:65532", config.Config.User)

	unpack := exec.CommandContext(t.Context(), "tar", "-x", "-C", root)
	unpack.Stdin = mutate.Extract(image)
	require.NoError(t, unpack.Run())
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	require.NoError(t, err)
	assert.True(t, x509.NewCertPool().AppendCertsFromPEM(roots))
	if runtime.GOOS == "linux" {
		assert.Contains(t, output(t, filepath.Join(root, config.Config.Entrypoint[0]), "--version"), testVersion)
		onPath := filepath.Join(root, strings.TrimPrefix(config.Config.Env[0], "PATH="), "tenantry-relay")
		assert.Contains(t, output(t, onPath, "--version"), testVersion)
	}
}

func TestPushNeedsANamedRegistry(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/platform/tenantry:dev")
	require.NoError(t, err)
	printed := output(t, "make", makeArgs("push", t.TempDir(), "IMAGE="+tag.String())...)
	pushed, err := remote.Get(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	require.NoError(t, err)
	assert.Contains(t, printed, pushed.Digest.String())
	image, err := pushed.Image()
	require.NoError(t, err)
	assert.NoError(t, validate.Image(image, validate.Fast))

	// With no platform and an ended context, nothing could be built or sent even if the name were taken.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorContains(t, release{}.pushImages(ctx, "tenantry:dev"), "must name a registry")
}

func TestDistHasVersionedProgramsAndChecksums(t *testing.T) {
	dist, unpacked := t.TempDir(), t.TempDir()
	output(t, "make", makeArgs("dist", dist)...)
	archive := fmt.Sprintf("tenantry_%s_%s_%s.tar.gz", testVersion, runtime.GOOS, runtime.GOARCH)
	chart := "tenantry-" + testVersion[1:] + ".tgz"
	var want string
	for _, file := range []string{chart, archive} {
		content, err := os.ReadFile(filepath.Join(dist, file))
		require.NoError(t, err)
		want += fmt.Sprintf("%x  %s\n", sha256.Sum256(content), file)
	}
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	require.NoError(t, err)
	assert.Equal(t, want, string(checksums))

	output(t, "tar", "-xzf", filepath.Join(dist, archive), "-C", unpacked)
	assert.FileExists(t, filepath.Join(unpacked, "LICENSE"))
	assertProgramsReportVersion(t, unpacked)
	assert.Contains(t, output(t, checkout+"/.cache/helm", "template", filepath.Join(dist, chart)), `image: "tenantry:`+testVersion)
}

func assertProgramsReportVersion(t *testing.T, folder string) {
	t.Helper()
	commands, err := os.ReadDir(checkout + "/cmd")
	require.NoError(t, err)
	for _, command := range commands {
		assert.Contains(t, output(t, filepath.Join(folder, command.Name()), "--version"), testVersion)
	}
}

// The go command clones a tagged copy of the checkout, which git is told to find under the project's URL.
func TestGoInstallFromAGitURL(t *testing.T) {
	const module = "github.com/tenantry/tenantry"
	repository, bin := t.TempDir(), t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	output(t, "git", "init", "--quiet", "--bare", repository)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message=release"}, {"tag", testVersion}} {
		output(t, "git", append([]string{"-C", checkout, "--git-dir", repository, "--work-tree", ".",
			"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	goEnv := func(key string) string { return strings.TrimSpace(output(t, "go", "env", key)) }
	for key, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + module,
		"GIT_ALLOW_PROTOCOL": "file", "GOPRIVATE": module, "GOBIN": bin,
		// A cache of its own keeps the made-up version out of the user's, which still supplies the verified dependencies.
		"GOMODCACHE": t.TempDir(), "GOFLAGS": goEnv("GOFLAGS") + " -modcacherw", "GOSUMDB": "off",
		"GOPROXY": "file://" + goEnv("GOMODCACHE") + "/cache/download," + goEnv("GOPROXY"),
	} {
		t.Setenv(key, value)
	}
	output(t, "go", "install", "-ldflags=-s -w", module+"/cmd/...@"+testVersion)
	assertProgramsReportVersion(t, bin)
}
