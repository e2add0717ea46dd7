package r2r

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/internal/dotnet/fixture"
	"github.com/stackstitch/stackstitch/internal/dotnet/il"
	"github.com/stackstitch/stackstitch/internal/dotnet/metadata"
	"github.com/stackstitch/stackstitch/internal/dotnet/pefile"
)

// files supplies assemblies by their simple names.
type files func(simpleName string) ([]byte, error)

func (read files) Metadata(simpleName string) (*metadata.Assembly, error) {
	data, err := read(simpleName)
	if err != nil {
		return nil, err
	}
	f, err := pefile.Open(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return metadata.FromPE(f)
}

var errAbsent = errors.New("absent")

func crasherOnly(t testing.TB) files {
	data := fixture.Read(t, "composite/Crasher.dll")
	return func(name string) ([]byte, error) {
		if name != "Crasher" {
			return nil, errAbsent
		}
		return data, nil
	}
}

func mustOpen(t testing.TB, r io.ReaderAt, others Assemblies) *Image {
	t.Helper()
	f, err := pefile.Open(r)
	require.NoError(t, err)
	im, err := Open(f, others)
	require.NoError(t, err)
	return im
}

func openFixture(t *testing.T, name string) *Image {
	t.Helper()
	return mustOpen(t, bytes.NewReader(fixture.Read(t, name)), crasherOnly(t))
}

func byName(t *testing.T, im *Image) map[string]Method {
	t.Helper()
	methods := map[string]Method{}
	for m, err := range im.Methods() {
		require.NoError(t, err)
		methods[m.Name.Display()] = m
	}
	return methods
}

var builds = []string{"r2r/Crasher.dll", "r2r-arm/Crasher.dll", "r2r-arm64/Crasher.dll", "composite/Crasher.r2r.dll"}

// checkAttribution requires every runtime function to be part of a listed method, and the look-up of every
// stride-th method and of all with several parts to agree with the list.
func checkAttribution(t *testing.T, im *Image, stride int) (methods int) {
	t.Helper()
	owners := make([]int, im.FunctionCount())
	var sample []Method
	for m, err := range im.Methods() {
		if err != nil || !m.Name.HasSignature {
			t.Fatalf("method %v: %v", m.Token, err)
		}
		for _, part := range m.Parts {
			owners[part.Index]++
		}
		if methods++; methods%stride == 0 || len(m.Parts) > 1 || owners[m.Main().Index] > 1 {
			sample = append(sample, m)
		}
	}
	require.NotContains(t, owners, 0)
	for _, m := range sample {
		for _, part := range m.Parts {
			f, err := im.FunctionAt(part.End - 1)
			require.NoError(t, err)
			require.Equal(t, part.Function, f)
			found, err := im.MethodOf(f)
			require.NoError(t, err)
			if owners[part.Index] > 1 {
				require.Equal(t, sharedStubName, found.Name.Function())
				require.Zero(t, found.Token)
				continue
			}
			require.Equal(t, m.Body, found.Body)
			require.Equal(t, m.Name.Display(), found.Name.Display())
		}
	}
	return methods
}

func TestBuilds(t *testing.T) {
	for _, name := range builds {
		t.Run(name, func(t *testing.T) {
			im := openFixture(t, name)
			count, err := im.MethodCount()
			require.NoError(t, err)
			assert.Equal(t, []int{65, 65}, []int{count, checkAttribution(t, im, 1)})

			methods := byName(t, im)
			settle := methods["Shop.Ledger<T>.Settle<int>(Func<T, int>)"]
			assert.Equal(t, metadata.Token(0x0600000d), settle.Token)
			assert.Equal(t, "Crasher", settle.Assembly)

			guarded := methods["Shop.Scenarios.CatchErrors(int)"]
			require.Len(t, guarded.Parts, 4)
			assert.Equal(t, il.Filter, guarded.Clauses[0].Kind)
			assert.Equal(t, guarded.Parts[1].Offset, guarded.Clauses[0].FilterStart)
			assert.True(t, guarded.Parts[1].Funclet)

			_, err = im.FunctionAt(0)
			require.ErrorIs(t, err, ErrNoFunction)
			thunks := im.sections[thunkSection].RVA
			_, err = im.FunctionAt(thunks)
			require.ErrorIs(t, err, ErrNoFunction)
			assert.True(t, im.InThunks(thunks))
			assert.False(t, im.InThunks(settle.Main().Begin))
		})
	}
}

func TestColdCodeCountsFromTheEndOfTheHot(t *testing.T) {
	im := openFixture(t, "r2r/Crasher.dll")
	m := byName(t, im)["Shop.Scenarios.Threads()"]
	require.Len(t, m.Parts, 2)
	assert.True(t, m.Parts[1].Cold)
	offset, ok := m.OffsetOf(m.Parts[1].Begin + 2)
	assert.True(t, ok)
	assert.Equal(t, m.Clauses[0].HandlerStart+2, offset)
	_, ok = m.OffsetOf(m.Main().End)
	assert.False(t, ok)
}

func TestComposite(t *testing.T) {
	owner, err := openFixture(t, "composite/Crasher.dll").Owner()
	require.NoError(t, err)
	assert.Equal(t, "Crasher.r2r.dll", owner)

	absent := files(func(string) ([]byte, error) { return nil, errAbsent })
	im := mustOpen(t, bytes.NewReader(fixture.Read(t, "composite/"+owner)), absent)
	assert.True(t, im.IsComposite())
	for m, err := range im.Methods() {
		require.ErrorIs(t, err, errAbsent)
		assert.Equal(t, "Crasher", m.Assembly)
		assert.NotZero(t, m.Token)
	}
}

// holed is a file of which some bytes cannot be read.
type holed struct {
	data       []byte
	start, end int64
}

func (h holed) ReadAt(p []byte, offset int64) (int, error) {
	if offset >= h.end {
		return bytes.NewReader(h.data).ReadAt(p, offset)
	}
	return bytes.NewReader(h.data[:h.start]).ReadAt(p, offset)
}

func TestMissingTableGivesNoWrongName(t *testing.T) {
	data := fixture.Read(t, "r2r/Crasher.dll")
	whole := mustOpen(t, bytes.NewReader(data), nil)
	for kind, want := range map[sectionKind]int{instanceSection: 65, definitionSection: 8, exceptionSection: 65} {
		start, _ := whole.File.OffsetOf(whole.sections[kind].RVA)
		im := mustOpen(t, holed{data, start, start + int64(whole.sections[kind].Size)}, nil)
		named := 0
		for i := range im.FunctionCount() {
			f, err := im.Function(i)
			require.NoError(t, err)
			if m, err := im.MethodOf(f); err == nil {
				right, _ := whole.MethodOf(f)
				assert.Equal(t, right.Name, m.Name)
				named++
			}
		}
		assert.Equal(t, want, named, kind)
	}
}

func TestUnlistedCodeHasNoMethod(t *testing.T) {
	generic := byName(t, openFixture(t, "r2r/Crasher.dll"))["Shop.Ledger<T>.Add(T)"]
	im := openFixture(t, "r2r/Crasher.dll")
	delete(im.sections, instanceSection)
	_, err := im.MethodOf(generic.Main())
	assert.ErrorIs(t, err, ErrNoMethod)
}

func FuzzImage(f *testing.F) {
	for _, name := range builds {
		f.Add(fixture.Read(f, name))
	}
	others := crasherOnly(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := pefile.Open(bytes.NewReader(data))
		if err != nil {
			return
		}
		im, err := Open(file, others)
		if err != nil {
			return
		}
		_, _ = im.Owner()
		for i := range min(im.FunctionCount(), 80) {
			function, err := im.Function(i)
			if err != nil {
				continue
			}
			_, _ = im.FunctionAt(function.Begin)
			if m, err := im.MethodOf(function); err == nil {
				require.NotEmpty(t, m.Parts)
				_, _ = im.DebugInfo(m.Body)
			}
		}
		_, _ = im.MethodCount()
	})
}
