package english

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCount(t *testing.T) {
	assert.Equal(t, "0 frames", Count(0, "frame"))
	assert.Equal(t, "1 crash", Count(1, "crash"))
	assert.Equal(t, "2 crashes", Count(2, "crash"))
	assert.Equal(t, "1,000,042 more calls", Count(1_000_042, "more call"))
}

func TestList(t *testing.T) {
	assert.Empty(t, List(nil))
	assert.Equal(t, "a", List([]string{"a"}))
	assert.Equal(t, "a, b and c", List([]string{"a", "b", "c"}))
}
