package deps

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const sample = `{
  "runtimeTarget": {"name": "net8/linux-x64"},
  "targets": {
    "net8": {"Compiled/1.0": {"runtime": {"Compiled.dll": {}}}},
    "net8/linux-x64": {
      "Shop/1.0.0": {"dependencies": {"Sqlite/2.1"  : "2.1"}, "runtime": {"Shop.dll": {}}},
      "Sqlite/2.1": {
        "runtime": {"lib/net6.0/Sqlite.dll": {"fileVersion": "2.1"}},
        "runtimeTargets": {"runtimes/linux-x64/native/libsqlite.so": {"rid": "linux-x64", "assetType": "native"}}
      },
      "runtimepack.App/8.0.1": {"native": {"libclrjit.so": {}}}
    }
  },
  "libraries": {"Shop/1.0.0": {"type": "project"}, "Sqlite/2.1": {"type": "package"}, "runtimepack.App/8.0.1": {"type": "runtimepack"}}
}`

func TestRead(t *testing.T) {
	libraries, err := Read(strings.NewReader(sample))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"Shop.dll": "project", "Sqlite.dll": "package", "libsqlite.so": "package", "libclrjit.so": "runtimepack"}, libraries)
	_, err = Read(strings.NewReader(sample[:100]))
	assert.ErrorContains(t, err, "damaged")
}

func FuzzRead(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		first, _ := Read(strings.NewReader(text))
		second, _ := Read(strings.NewReader(text))
		require.Equal(t, first, second)
	})
}
