package inspect

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stackstitch/stackstitch/annotate/render"
	"github.com/stackstitch/stackstitch/cmd/stackstitch/internal/subject"
)

var update = flag.Bool("update", false, "rewrite the expected output")

const (
	assemblies  = "../../../../testdata/assemblies/"
	elves       = "../../../../testdata/elf/"
	precompiled = assemblies + "r2r/Crasher.dll"
	composite   = assemblies + "composite/Crasher.r2r.dll"
)

type question struct {
	Image, Query string
	Format       render.Format
	Images       []string
}

func (q question) ask(w io.Writer) error {
	return Run(w, subject.Request{Image: q.Image, Format: q.Format, Images: q.Images}, q.Query)
}

func run(t *testing.T, request question) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, request.ask(&out))
	return out.String()
}

func refusal(t *testing.T, request question) string {
	t.Helper()
	var out strings.Builder
	err := request.ask(&out)
	require.Error(t, err)
	assert.Empty(t, out.String())
	return err.Error()
}

// copied returns the path of a changed copy of a file, alone in its folder.
func copied(t *testing.T, path string, change func(string) string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	path = filepath.Join(t.TempDir(), filepath.Base(path))
	require.NoError(t, os.WriteFile(path, []byte(change(string(data))), 0o600))
	return path
}

func TestOutput(t *testing.T) {
	for name, request := range map[string]question{
		"il.txt":        {Image: assemblies + "il/Crasher.dll"},
		"component.txt": {Image: assemblies + "composite/Crasher.dll"},
		"composite.txt": {Image: composite},
		"image.md":      {Image: precompiled, Format: "markdown"},
		"x64.txt":       {Image: precompiled, Query: "Funclet"},
		"x64.json":      {Image: precompiled, Query: "Funclet", Format: "json"},
		"arm.txt":       {Image: assemblies + "r2r-arm/Crasher.dll", Query: "Funclet"},
		"arm64.txt":     {Image: assemblies + "r2r-arm64/Crasher.dll", Query: "Settle<int>"},
		"elf.txt":       {Image: elves + "x64-stripped.elf"},
		"cfi.txt":       {Image: elves + "x64.elf", Query: "codec::hidden"},
		"cfi.json":      {Image: elves + "x86-fixed.elf", Query: "twice", Format: "json"},
		"no-cfi.txt":    {Image: elves + "x64.elf", Query: "bare"},
		"arm-elf.txt":   {Image: elves + "arm.elf", Query: "*decode"},
	} {
		got, path := run(t, request), filepath.Join("testdata", name)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got, name)
	}
}

type found struct {
	At      string `json:"at_offset"`
	Methods []struct {
		Name      string
		Functions []struct {
			RVA, Offset string
			Cold        bool
		} `json:"runtime_functions"`
	}
	Functions []struct{ Name, Address string }
}

func find(t *testing.T, image, query string, images ...string) (f found) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(run(t, question{Image: image, Query: query, Format: "json", Images: images})), &f))
	return f
}

func TestQueries(t *testing.T) {
	const funclet, add = "Shop.Scenarios.Funclet()", "Shop.Ledger<T>.Add(T)"
	for query, want := range map[string]string{
		funclet: funclet, "Shop.Scenarios.Funclet": funclet, "scenarios.funclet": funclet, "Shop.*.Func?et": funclet,
		"0x06000014": funclet, "06000014": funclet,
		"add": add, "Ledger.Add": add, "Ledger`1.Add": add, "Ledger<T>.Add": add, "Add(T)": add,
	} {
		for _, image := range []string{precompiled, composite} {
			methods := find(t, image, query).Methods
			require.Len(t, methods, 1, query)
			assert.Equal(t, want, methods[0].Name, query)
		}
	}
}

func TestAddresses(t *testing.T) {
	cold := 0
	for _, method := range find(t, precompiled, "Descend").Methods {
		for _, function := range method.Functions {
			at := find(t, precompiled, "Crasher.dll+"+function.RVA)
			assert.Equal(t, method.Name, at.Methods[0].Name)
			assert.Equal(t, function.Offset, at.At)
			if function.Cold {
				cold++
			}
		}
	}
	assert.Positive(t, cold)

	twice := find(t, elves+"x86-fixed.elf", "twice").Functions
	assert.Equal(t, twice, find(t, elves+"x86-fixed.elf", twice[0].Address).Functions)
}

func TestRefusals(t *testing.T) {
	for want, request := range map[string]question{
		`unknown format "xml"`:                       {Image: precompiled, Format: "xml"},
		"not a regular file":                         {Image: assemblies},
		"neither an assembly nor an ELF image":       {Image: assemblies + "README.md"},
		"is IL only":                                 {Image: assemblies + "il/Crasher.dll", Query: "Main"},
		"composite image Crasher.r2r.dll":            {Image: assemblies + "composite/Crasher.dll", Query: "Main"},
		"no runtime function covers the address":     {Image: precompiled, Query: "0x10"},
		"over the limit of 20; give a fuller name":   {Image: precompiled, Query: "*"},
		"Shop.Scenarios.Funclet()":                   {Image: precompiled, Query: "Funcl"},
		`no compiled method matches "0x06ffffff"`:    {Image: precompiled, Query: "0x06ffffff"},
		"0xffffff is in no function":                 {Image: elves + "x64.elf", Query: "0xffffff"},
		"the image is stripped, so give an address,": {Image: copied(t, elves+"x64-stripped.elf", strings.Clone), Query: "hidden"},
	} {
		assert.Contains(t, refusal(t, request), want)
	}
}

func TestCompanionsInOtherFolders(t *testing.T) {
	alone := copied(t, composite, strings.Clone)
	assert.Contains(t, refusal(t, question{Image: alone, Query: "Main"}), "the metadata of Crasher: its file was not found")
	assert.Len(t, find(t, alone, "Main", assemblies+"composite").Methods, 1)
	assert.Len(t, find(t, copied(t, elves+"x64-stripped.elf", strings.Clone), "hidden", elves+"x64.debug").Functions, 1)
}

func TestNamesAreInert(t *testing.T) {
	image := copied(t, precompiled, func(data string) string { return strings.ReplaceAll(data, "\x00Funclet\x00", "\x00\x1b[H\n```\x00") })
	assert.NotContains(t, refusal(t, question{Image: image, Query: "Scenarios.["}), "\x1b")
	assert.NotContains(t, refusal(t, question{Image: image, Query: "Shop.Scenarios*"}), "\x1b")
	markdown := run(t, question{Image: image, Query: "0x06000014", Format: "markdown"})
	assert.Contains(t, markdown, "[H")
	assert.NotContains(t, markdown, "\x1b")
	assert.NotContains(t, markdown, "\n```(")
}
