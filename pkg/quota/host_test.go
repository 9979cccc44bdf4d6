package quota

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenantry/tenantry/pkg/ledger"
)

func shareIn(text string) corev1.ResourceList {
	return ShareOf(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{ShareAnnotation: text}}})
}

func FuzzShareSurvivesWritingAndReading(f *testing.F) {
	for _, seed := range []string{"", "pods=5", "pods=5,requests.cpu=1500m,count/jobs.batch=0", "requests.memory=1.5Gi,,=,pods", "pods=1e-999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		share := shareIn(text)
		again := shareIn(formatShare(share))
		assert.True(t, ledger.Covers(share, again) && ledger.Covers(again, share), "%q became %q", formatShare(share), formatShare(again))
	})
}
