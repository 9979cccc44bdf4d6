package plugin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAnExpiryIsASpanOrAFutureTime(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"": "", "90m": "2030-01-01T01:30:00Z", "30d": "2030-01-31T00:00:00Z", "2030-02-01T12:00:00+02:00": "2030-02-01T10:00:00Z",
	} {
		when, err := parseExpiry(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, timestamp(when))
	}
	for _, text := range []string{"d", "0d", "-1h", "7", "1.5d", "999999d", "2030-02-01", "2029-01-01T00:00:00Z"} {
		_, err := parseExpiry(text, now)
		assert.ErrorContains(t, err, text)
	}
}

func TestOnlyAFullQuotaHasAFullBar(t *testing.T) {
	for _, c := range []struct {
		used, limit string
		want        cell
	}{
		{"0", "10", cell{"░░░░░░░░░░░░░░░░░░░░   0%", green}},
		{"290m", "1", cell{"█████░░░░░░░░░░░░░░░  29%", green}},
		{"1023Mi", "1Gi", cell{"███████████████████░  99%", yellow}},
		{"0", "0", cell{"████████████████████ 100%", red}},
		{"3", "2", cell{"████████████████████ 150%", red}},
	} {
		assert.Equal(t, c.want, bar(resource.MustParse(c.used), resource.MustParse(c.limit)))
	}
}
