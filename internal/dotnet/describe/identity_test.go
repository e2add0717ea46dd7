package describe

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/backtrace"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

func identifyFixture(t *testing.T, name string) Identity {
	t.Helper()
	data, err := os.ReadFile("../../../testdata/assemblies/" + name)
	require.NoError(t, err)
	identity, err := Identify(bytes.NewReader(data))
	require.NoError(t, err)
	return identity
}

func TestIdentify(t *testing.T) {
	const mvid = "1e60b40cc9342648aea7ba77ff42edce"
	assert.Equal(t, Identity{
		ID: "BBA10C9E57e00", MVID: mvid, MVIDOffset: 21688, Arch: backtrace.X64,
		Sections: []pefile.Section{
			{RVA: 66048, VirtualSize: 22791, Offset: 512, FileSize: 23040}, {RVA: 220160, VirtualSize: 7830, Offset: 23552, FileSize: 8192, Writable: true},
			{RVA: 359424, VirtualSize: 372, Offset: 31744, FileSize: 512},
		},
		Directories: []pefile.Range{
			2: {RVA: 0x10200, Size: 0x4c4}, 3: {RVA: 0x36aec, Size: 0x36c}, 5: {RVA: 0x57c00, Size: 0x174}, 6: {RVA: 0x10838, Size: 0x54},
			14: {RVA: 0x106c8, Size: 0x48}, 15: {},
		},
	}, identifyFixture(t, "r2r/Crasher.dll"))

	il := identifyFixture(t, "il/Crasher.dll")
	assert.Equal(t, mvid, il.MVID)
	assert.Empty(t, il.Arch)
	assert.Empty(t, identifyFixture(t, "composite/Crasher.r2r.dll").MVID)
	assert.Equal(t, Identity{ID: "f6fa41ead3c7466ab53a9040d336615c"}, identifyFixture(t, "il/Crasher.pdb"))

	_, err := Identify(strings.NewReader("some other file"))
	assert.EqualError(t, err, "neither a PE file nor a Portable PDB")
}
