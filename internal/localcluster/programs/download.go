package programs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
)

const kubernetesReleaseURL = "https://dl.k8s.io/release/v" + kubernetesVersion + "/bin/" + runtime.GOOS + "/" + runtime.GOARCH

// release is the URL of a folder that has, beside each program, its checksum in <program>.sha256.
type release string

func (r release) download(ctx context.Context, bin string, programs []string) error {
	for _, program := range programs {
		url := string(r) + "/" + program
		published, err := get(ctx, url+".sha256")
		if err != nil {
			return err
		}
		content, err := get(ctx, url)
		if err != nil {
			return err
		}
		sum := sha256.Sum256(content)
		if got, want := hex.EncodeToString(sum[:]), string(bytes.TrimSpace(published)); got != want {
			return fmt.Errorf("%s has checksum %s, but %q is published", url, got, want)
		}
		if err := os.WriteFile(filepath.Join(bin, program), content, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
