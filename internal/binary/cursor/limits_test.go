package cursor

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACountPastItsLimitFailsTheRecord(t *testing.T) {
	c := Over([]byte{3, 4})
	count, err := Result(c, "table", AtMost(c, c.ULEB(), 3, "the number of rows"))
	require.NoError(t, err)
	assert.EqualValues(t, 3, count)

	assert.Zero(t, AtMost(c, c.ULEB(), 3, "the number of rows"))
	count, err = Result(c, "table", count)
	require.EqualError(t, err, "table: at offset 0x2: the number of rows is 4, over the limit of 3")
	assert.Zero(t, count)
}

func TestSearchFindsEachPlaceOnceWhateverTheStep(t *testing.T) {
	const text = "abab..aba.ababa"
	for step := int64(1); step < 20; step++ {
		assert.Equal(t, []int64{0, 6, 10, 12}, slices.Collect(Search(strings.NewReader(text), 0, 99, step, "aba")), "step %d", step)
		assert.Equal(t, []int64{6, 10}, slices.Collect(Search(strings.NewReader(text), 1, 14, step, "aba")), "step %d", step)
	}
}
