package render

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOlderStampsAreRecognised(t *testing.T) {
	for _, test := range []struct {
		name, ours, theirs string
		older              bool
	}{
		{"the same", "t=2,w=1", "t=2,w=1", false},
		{"newer", "t=3,w=1", "t=2,w=1", false},
		{"older in one source though newer in another", "t=1,w=9", "t=2,w=1", true},
		{"sources that were made again", "t2=1,w2=1", "t=5,w=5", false},
		{"a template that is no longer used", "t=2,w=2", "t=2,w=1,x=7", false},
		{"before an expiry", "t=2,w=1", "t=2,t-expired=100,w=1", true},
		{"after a confirmed restore", "epoch=1,t=1,w=1", "t=5,w=5", false},
		{"before a confirmed restore", "t=5,w=5", "epoch=1,t=1,w=1", true},
		{"an epoch of a lost store", "t2=1,w2=1", "epoch=3,t=1,w=1", false},
		{"a damaged annotation", "t=1", "t=x,,=", false},
	} {
		assert.Equal(t, test.older, ParseStamp(test.ours).OlderThan(ParseStamp(test.theirs)), test.name)
		assert.Equal(t, test.ours, ParseStamp(test.ours).String())
	}
}
