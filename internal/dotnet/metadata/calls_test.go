package metadata

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

func crasherImage(t testing.TB) []byte {
	t.Helper()
	image, err := os.ReadFile("../../../testdata/assemblies/il/Crasher.dll")
	require.NoError(t, err)
	return image
}

func openImage(image []byte) (*Assembly, error) {
	file, err := pefile.Open(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	return FromPE(file)
}

func TestCallsAgreeWithNames(t *testing.T) {
	a, err := openImage(crasherImage(t))
	require.NoError(t, err)
	for _, table := range []Table{MethodDef, MethodSpec} {
		require.NotZero(t, a.Rows(table))
		for row := range a.Rows(table) {
			call, err := a.Call(table.Token(row + 1))
			require.NoError(t, err)
			name, err := a.Method(table.Token(row + 1))
			require.NoError(t, err)
			assert.Equal(t, name.Name, call.Name)
			assert.Len(t, name.ParameterTypes, call.Parameters, call.Name)
			assert.Equal(t, table == MethodSpec, call.Instantiated)
		}
	}
	callback, err := a.MethodsNamed(a.TypeNamed(TypeName{Namespace: "Shop", Name: "Scenarios"}), "Callback")
	require.NoError(t, err)
	require.Len(t, callback, 1)
	definition, err := a.Definition(callback[0])
	require.NoError(t, err)
	assert.True(t, definition.NeverInlined)
	overridable, err := a.IsOverridable(callback[0])
	require.NoError(t, err)
	assert.False(t, overridable)
}

func FuzzCalls(f *testing.F) {
	f.Add(crasherImage(f), uint32(MemberRef.Token(20)))
	f.Fuzz(func(t *testing.T, image []byte, token uint32) {
		a, err := openImage(image)
		if err != nil {
			return
		}
		call, _ := a.Call(Token(token))
		_, path, err := a.TypeReference(call.Owner)
		if err == nil && call.Owner.Table() == TypeRef {
			require.NotEmpty(t, path)
		}
		_, _ = a.IsOverridable(Token(token))
		a.TypeNamed(TypeName{Namespace: "Shop", Name: "Scenarios"})
		a.VirtualMethods()
	})
}
