package memory

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stackstitch/stackstitch/backtrace"
)

func TestAReadCrossesBlocksAndEndsAtAHole(t *testing.T) {
	var m Sparse
	m.Write(blockSize-2, []byte("abcd"))
	m.Write(blockSize+3, []byte("f"))
	read := func(a backtrace.Address) string {
		p := make([]byte, 8)
		return string(p[:m.Read(a, p)])
	}
	assert.Equal(t, "abcd", read(blockSize-2))
	assert.Empty(t, read(blockSize+2))
	assert.Empty(t, read(9*blockSize))
}

func TestWrap(t *testing.T) {
	below := backtrace.Address(4).Add(-8)
	assert.Equal(t, backtrace.Address(0xfffffffc), Wrap(backtrace.ARM, below))
	assert.Equal(t, backtrace.Address(0xfffffffffffffffc), Wrap(backtrace.X64, below))
}

func TestTheRegionOfAnAddress(t *testing.T) {
	regions := []backtrace.Region{Region(0x10, 0x20, "r-xp"), Region(0x30, 0x40, "rw-p")}
	for a, want := range map[backtrace.Address]backtrace.Region{
		0x0f: {}, 0x20: {}, 0x40: {},
		0x10: {Range: backtrace.Range{Start: 0x10, End: 0x20}, Read: true, Execute: true},
		0x3f: {Range: backtrace.Range{Start: 0x30, End: 0x40}, Read: true, Write: true},
	} {
		got, found := backtrace.Find(regions, a)
		assert.Equal(t, want, got)
		assert.Equal(t, want.Read, found)
	}
}
